"""Infer the true labels from a classifier's scores and the labels of one or more annotators.

Each annotator's labels first pass through the label chain on their own, at that annotator's flip
rate. Their habits then add the errors that the chain can't identify. Last, where labels can be
checked against each other or against trusted ones, a pool combines them.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._data import MISSING, Annotations, LabelledSteps
from ._anchors import find_anchors
from ._chain_fit import fit_chain_and_noise, restrict_chain
from ._function import NoiseFunction
from ._grid import TimeGrid
from ._habits import AnnotatorHabits, fit_habits
from ._identification import MIN_SKILL, assess_classes
from ._label_chain import LabelChain
from ._pool import LabelPool, fit_pool
from ._scored_labels import ScoredLabels, compute_softmax
from ._smoothing import join_noise, split_noise
from ._statistics import estimate_random_effects, sum_by_index
from ._stepwise import fit_scale
from ._tracks import LabelTracks, average_neighbors, get_annotations
from ._trusted import propagate_trusted

_MAX_RATE = 0.9
# A classifier's mistakes come in runs too, so under bursts the chain overstates the odds of an
# error. Their logarithm is reduced by this multiple of the persistence.
_BURST_TEMPERING = 0.45


@dataclass(frozen=True, eq=False)
class AnnotatorModel:
    """The fitted stages. Arrays over annotators end with an entry for unknown ones."""

    names: np.ndarray
    chain: LabelChain
    noise: NoiseFunction
    score_scale: float
    rate_factors: np.ndarray  # an annotator's flip rates are the shared ones times this ...
    rate_shifts: np.ndarray  # ... plus this
    habits: AnnotatorHabits | None = None
    pool: LabelPool | None = None

    @property
    def identified_rate(self) -> float:
        """The mean flip rate that the chain attributes to the labels."""
        return float(np.mean(self.noise.flip_rate() * self.chain.identified_share))

    def compute_posterior(self, scores: np.ndarray, data: LabelledSteps) -> np.ndarray:
        """Return the probability of each true class at each step."""
        annotations, index_of = get_annotations(data), {n: k for k, n in enumerate(self.names)}
        indices = np.array([index_of.get(name, len(self.names)) for name in annotations.names])
        if data.annotations is not None:
            annotations = replace(annotations, annotators=indices[annotations.annotators])
        else:
            annotations = replace(annotations, annotators=annotations.annotators + len(self.names))
        scored = ScoredLabels.from_steps(scores, data, self.noise._grid)
        tracks, proba = (
            LabelTracks.from_annotations(annotations, scored),
            self.chain.predict_proba(scored),
        )
        if len(tracks.steps) == 0:
            return proba
        posterior = self._infer_tracks(tracks)
        blended = _blend_proba(proba, scored)
        if self.habits is not None:
            posterior = self.habits.update_posterior(tracks, posterior, blended[tracks.steps])
        return self._combine_tracks(tracks, posterior, scored, blended)

    def _infer_tracks(self, tracks: LabelTracks) -> np.ndarray:
        """Return each label's posterior under the chain."""
        rates, destinations = split_noise(self.noise._evaluate_at(self.noise._grid.knots))
        posterior = np.empty(tracks.scored.scores.shape)
        for annotator, entries in tracks.iter_annotators():
            chain, own_rates = self.chain, rates * self.rate_factors[annotator]
            if self.rate_shifts[annotator] > 0:
                own_rates = own_rates * chain.identified_share + self.rate_shifts[annotator]
                chain = replace(chain, identified_share=1.0)
            own = tracks.scored.take_steps(entries, tracks.scored.first[entries])
            Q = join_noise(own_rates.clip(max=_MAX_RATE), destinations)
            posterior[entries] = chain.compute_posterior(own, Q, self.score_scale)
        given = np.arange(len(posterior)), tracks.scored.labels
        ratios = (posterior[given] + 1e-12) / posterior.max(axis=1)
        exponent = 1 - _BURST_TEMPERING * self.chain.persistence
        posterior[given] = posterior.max(axis=1) * ratios**exponent
        return np.asarray(posterior / posterior.sum(axis=1, keepdims=True))

    def _combine_tracks(
        self, tracks: LabelTracks, posterior: np.ndarray, scored: ScoredLabels, proba: np.ndarray
    ) -> np.ndarray:
        """Return each step's posterior, given each label's."""
        if self.pool is None:
            combined = sum_by_index(posterior, tracks.steps, len(scored))
        else:
            combined = self.pool.compute_posterior(tracks, posterior, scored, proba)
        combined = propagate_trusted(combined, tracks, scored)[scored.labels != MISSING]
        return self.chain.fill_unlabelled(scored, combined / combined.sum(axis=1, keepdims=True))


@dataclass(frozen=True, eq=False)
class AnnotatorFit:
    """A fitted model, and what it infers about its training data."""

    model: AnnotatorModel
    posterior: np.ndarray  # (n_steps, n_classes)
    proba: np.ndarray  # the same, given the scores alone
    is_assessable: np.ndarray  # (n_classes,): whether the scores or the chain can check that label


def fit_annotator_model(
    scores: np.ndarray, data: LabelledSteps, initial_noise: NoiseFunction | None = None
) -> AnnotatorFit:
    """Fit every stage to a classifier's held-out scores."""
    annotations, grid = get_annotations(data), TimeGrid.from_steps(data)
    scored, n_annotators = ScoredLabels.from_steps(scores, data, grid), len(annotations.names)
    tracks = LabelTracks.from_annotations(annotations, scored)
    initial_Q = None if initial_noise is None else initial_noise._evaluate_at(grid.knots)
    chain, Q = fit_chain_and_noise(tracks.scored, initial_Q, grid)
    is_skilled = assess_classes(tracks.scored, chain, Q).skill > MIN_SKILL
    chain = restrict_chain(tracks.scored, chain, Q, grid)

    recordings = data.layout.get_sequence_indices() if data.groups is None else data.groups
    units = np.unique(
        tracks.annotators * len(scored) + recordings[tracks.steps], return_inverse=True
    )[1]
    factors, shifts = _estimate_rate_effects(tracks, is_skilled, units, annotations)
    noise, scale = NoiseFunction._from_grid(Q, grid, data.classes), fit_scale(tracks.scored, Q)
    model = AnnotatorModel(annotations.names, chain, noise, scale, factors, shifts)
    repaired, proba = model._infer_tracks(tracks), chain.predict_proba(scored)

    blended = _blend_proba(proba, scored)
    label_proba = blended[tracks.steps]
    rates, destinations = split_noise(Q.mean(axis=0))
    observed_proba = proba[tracks.steps] @ join_noise(rates * chain.identified_share, destinations)
    habits = fit_habits(tracks, repaired, label_proba, observed_proba, units, n_annotators)
    posterior = habits.update_posterior(tracks, repaired, label_proba)
    model = replace(
        model,
        habits=habits,
        pool=fit_pool(tracks, repaired, posterior, scored, blended, n_annotators),
    )
    is_assessable = is_skilled | np.greater(chain.identified_share, 0.5)
    return AnnotatorFit(
        model, model._combine_tracks(tracks, posterior, scored, blended), proba, is_assessable
    )


def _blend_proba(proba: np.ndarray, scored: ScoredLabels) -> np.ndarray:
    """Average the chain's `proba` with the classifier's, which is less certain of boundaries."""
    steps = np.arange(len(scored))
    past, future = average_neighbors(compute_softmax(scored.scores), steps, scored.first, 1.0)
    return np.asarray(proba / 2 + (past + future) / 4)


def _estimate_rate_effects(
    tracks: LabelTracks, is_skilled: np.ndarray, units: np.ndarray, annotations: Annotations
) -> tuple[np.ndarray, np.ndarray]:
    """Return the factors and shifts of the flip rates, from each annotator's anchors.

    The classifier's mistakes fall on all annotators alike, so an excess over the others is
    identified even if the shared rate is not.
    """
    entries, size = tracks.scored, len(annotations.names) + 1
    is_anchor = find_anchors(entries, tracks.indicators.sum(axis=0) * is_skilled)
    anchors, classes = np.nonzero(is_anchor & ~entries.trusted[:, None])
    if len(anchors) == 0:
        return np.ones(size), np.zeros(size)
    is_wrong = entries.labels[anchors] != classes
    _, first, units = np.unique(units[anchors], return_index=True, return_inverse=True)
    counts = np.bincount(units, is_wrong)[:, None], np.bincount(units)[:, None]
    effects = estimate_random_effects(*counts, tracks.annotators[anchors[first]], size)[:, 0]
    return 1 + effects.clip(max=0) / (is_wrong.mean() + 1 / len(anchors)), effects.clip(min=0)
