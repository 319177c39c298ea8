"""Combine several annotators and a classifier in a log-linear pool.

A step's logits are a weighted sum of the classifier's log-probabilities and of each of its labels'
features: the label's own posterior, its indicator, and the indicator's moving averages. The weights
are fitted to predict each label from the other labels of its step. Errors that annotators share, or
that persist in time, are therefore not counted as independent votes, and moving averages get weight
only where real label boundaries are imprecise. The prior keeps the pool close to a vote.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from .._data import sample_rows
from ._scored_labels import ScoredLabels, compute_softmax
from ._statistics import estimate_dispersion, sum_by_index
from ._tracks import LabelTracks, average_neighbors

_LABEL_WIDTHS, _PROBA_WIDTHS = (1.5, 6.0, 24.0), (2.0, 8.0)
_MAX_TARGET_ENTRIES = 2**16
# The steps that get a second label are often the disputed ones, so they say nothing about the rest.
# A sample of undisputed labels therefore counts as this many verified ones.
_PRIOR_TARGETS, _MAX_PRIOR_TARGETS = 100, 2000
# Added before taking logs, since neither a posterior nor a classifier is reliable at longer odds.
_PROBA_FLOOR = 0.005
# A target label is a draw from the pool or, at this prior log-odds, a uniformly random class.
_SLIP_LOG_ODDS = -3.5


@dataclass(frozen=True, eq=False)
class LabelPool:
    """The pool's weights. Those of the annotators end with a row of zeros, for unknown ones."""

    label_weights: np.ndarray  # (n_label_features,)
    proba_weights: np.ndarray  # (n_proba_features,)
    class_weights: np.ndarray  # (n_classes,): added to the weight of a label of that class
    bias: np.ndarray  # (n_classes,)
    annotator_weights: np.ndarray  # (n_annotators + 1,): logs of factors on `label_weights`
    annotator_biases: np.ndarray  # (n_annotators + 1, n_classes)

    def compute_posterior(
        self, tracks: LabelTracks, posterior: np.ndarray, scored: ScoredLabels, proba: np.ndarray
    ) -> np.ndarray:
        """Pool each label's `posterior` with each step's `proba`, ignoring trusted labels."""
        votes = _sum_weighted(self.label_weights, _iter_label_features(tracks, posterior))
        votes = self._weight_votes(votes, tracks.indicators, tracks.annotators)
        logits = _sum_weighted(self.proba_weights, _iter_proba_features(scored, proba))
        voters = _normalize_voters(_make_incidence(tracks, len(scored)))
        return compute_softmax(logits + self.bias + voters @ votes)

    def _weight_votes(
        self, votes: np.ndarray, indicators: np.ndarray, annotators: np.ndarray
    ) -> np.ndarray:
        weighted = votes * np.exp(self.annotator_weights)[annotators, None]
        return np.asarray(
            weighted + indicators * self.class_weights + self.annotator_biases[annotators]
        )


def fit_pool(
    tracks: LabelTracks,
    repaired: np.ndarray,
    posterior: np.ndarray,
    scored: ScoredLabels,
    proba: np.ndarray,
    n_annotators: int,
) -> LabelPool | None:
    """Fit the pool, or return None if no label can be predicted from another.

    The targets are `repaired`, the labels without their identified errors, so that the pool does
    not learn to restore an error that annotators share.
    """
    entries, n_classes = tracks.scored, scored.n_classes
    incidence = _make_incidence(tracks, len(scored))
    n_votes = incidence.sum(axis=1)[tracks.steps]
    checked = np.flatnonzero(n_votes > ~entries.trusted)
    if len(checked) == 0:
        return None
    is_undisputed = (n_votes == 1) & (proba.argmax(axis=1)[tracks.steps] == entries.labels)
    undisputed = np.flatnonzero(is_undisputed & ~scored.trusted[tracks.steps])
    checked = checked[:: -(-len(checked) * n_classes // _MAX_TARGET_ENTRIES)]
    targets = np.concatenate([checked, sample_rows(undisputed, _MAX_PRIOR_TARGETS)])
    is_checked = np.arange(len(targets)) < len(checked)
    voters = incidence[tracks.steps[targets]]
    excluded = np.where(is_checked, targets, -1).repeat(np.diff(voters.indptr))
    voters.data[voters.indices == excluded] = 0
    inputs = np.unique(voters.indices)
    voters = _normalize_voters(voters[:, inputs])
    label_features = np.array([f[inputs] for f in _iter_label_features(tracks, posterior)])
    proba_features = np.array(
        [f[tracks.steps[targets]] for f in _iter_proba_features(scored, proba)]
    )
    input_indicators, target_proba = tracks.indicators[inputs], repaired[targets]
    input_annotators, target_annotators = tracks.annotators[inputs], tracks.annotators[targets]
    is_noisy, size = is_checked & ~entries.trusted[targets], n_annotators + 1

    # Each of the pool's fields, and then the slip rates: (prior mean, prior standard deviation).
    priors = [
        (np.eye(len(label_features))[0] * -np.log(_PROBA_FLOOR) * 0.6, 1.5),
        (np.zeros(len(proba_features)), 0.4),
        (np.zeros(n_classes), 0.7),
        (np.zeros(n_classes), 0.3),
        (np.zeros(size), 0.3),
        (np.zeros(size * n_classes), 0.3),
        (np.full(size, _SLIP_LOG_ODDS), 1.0),
    ]
    splits = np.cumsum([len(mean) for mean, _ in priors])[:-1]
    means = np.concatenate([mean for mean, _ in priors])
    deviations = np.concatenate([np.full(len(mean), deviation) for mean, deviation in priors])

    def unpack_parameters(z: np.ndarray) -> tuple[LabelPool, np.ndarray]:
        *fields, slips = np.split(means + deviations * z, splits)
        pool = LabelPool(*fields)
        return replace(pool, annotator_biases=pool.annotator_biases.reshape(size, -1)), expit(slips)

    def predict_targets(pool: LabelPool) -> tuple[np.ndarray, np.ndarray]:
        votes = np.einsum("f,flc->lc", pool.label_weights, label_features)
        logits = np.einsum("f,ftc->tc", pool.proba_weights, proba_features) + pool.bias
        logits += voters @ pool._weight_votes(votes, input_indicators, input_annotators)
        # An annotator's bias corrects their habit, so predicting their label takes its negative.
        logits -= is_noisy[:, None] * pool.annotator_biases[target_annotators]
        return compute_softmax(logits), votes

    def compute_loss(z: np.ndarray, weighted_targets: np.ndarray) -> tuple[float, np.ndarray]:
        pool, slips = unpack_parameters(z)
        (predicted, votes), slip = (
            predict_targets(pool),
            (is_noisy * slips[target_annotators])[:, None],
        )
        likelihood = (1 - slip) * predicted + slip / n_classes + 1e-12
        explained = weighted_targets * (1 - slip) * predicted / likelihood
        d_logits = predicted * explained.sum(axis=1, keepdims=True) - explained
        d_votes = voters.T @ d_logits
        d_scaled = d_votes * np.exp(pool.annotator_weights)[input_annotators, None]
        d_biases = sum_by_index(d_votes, input_annotators, size)
        d_biases -= sum_by_index(is_noisy[:, None] * d_logits, target_annotators, size)
        d_slips = np.vecdot(
            weighted_targets / likelihood, (predicted - 1 / n_classes) * slip * (1 - slip)
        )
        gradient = [
            np.einsum("flc,lc->f", label_features, d_scaled),
            np.einsum("ftc,tc->f", proba_features, d_logits),
            np.einsum("lc,lc->c", input_indicators, d_votes),
            d_logits.sum(axis=0),
            np.bincount(input_annotators, np.einsum("lc,lc->l", d_scaled, votes), size),
            d_biases.ravel(),
            np.bincount(target_annotators, d_slips, size),
        ]
        loss = z @ z / 2 - (weighted_targets * np.log(likelihood)).sum()
        return loss, z + deviations * np.concatenate(gradient)

    start = np.zeros(len(means))
    errors = 1 - (predict_targets(unpack_parameters(start)[0])[0] * target_proba).sum(axis=1)
    dispersion = estimate_dispersion(errors[is_checked] - errors[is_checked].mean())
    prior_weight = _PRIOR_TARGETS / _MAX_PRIOR_TARGETS
    weighted = target_proba * np.where(is_checked, 1 / dispersion, prior_weight)[:, None]
    options = {"maxiter": 100, "ftol": 1e-6}
    result = minimize(compute_loss, start, (weighted,), "L-BFGS-B", jac=True, options=options)
    return unpack_parameters(result.x)[0]


def _iter_label_features(tracks: LabelTracks, posterior: np.ndarray) -> Iterator[np.ndarray]:
    yield np.log(posterior + _PROBA_FLOOR) / -np.log(_PROBA_FLOOR)
    yield (indicators := tracks.indicators)
    for width in _LABEL_WIDTHS:
        yield from average_neighbors(indicators, tracks.steps, tracks.scored.first, width)


def _iter_proba_features(scored: ScoredLabels, proba: np.ndarray) -> Iterator[np.ndarray]:
    yield np.log(proba + _PROBA_FLOOR)
    yield proba
    for width in _PROBA_WIDTHS:
        averages = average_neighbors(proba, np.arange(len(proba)), scored.first, width)
        yield np.log(np.mean(averages, axis=0) + _PROBA_FLOOR)


def _sum_weighted(weights: np.ndarray, features: Iterator[np.ndarray]) -> np.ndarray:
    return np.asarray(sum(map(np.multiply, weights, features, strict=True)))


def _make_incidence(tracks: LabelTracks, n_steps: int) -> sparse.csr_array:
    """Return a 1 for each step and each of its labels that is not trusted."""
    entries = np.flatnonzero(~tracks.scored.trusted)
    indices = tracks.steps[entries], entries
    return sparse.csr_array((np.ones(len(entries)), indices), (n_steps, len(tracks.steps)))


def _normalize_voters(voters: sparse.csr_array) -> sparse.csr_array:
    """Give `n` labels the weight of `sqrt(n)`: between one shared opinion and independent ones."""
    return sparse.diags_array(voters.sum(axis=1).clip(min=1) ** -0.5) @ voters
