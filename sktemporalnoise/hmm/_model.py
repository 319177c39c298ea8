"""The model's parameters, and inference of the true states from features and labels.

A label is drawn from the row of Q(t) for its true state. With probability `persistence`, it reuses
the random draw of the previous label (see `compute_reuse_ratios`), so errors occur in bursts.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from .._data import MISSING, LabelledSequences
from .._markov import ChainPosterior, run_forward_backward
from .._noise_model import NoiseFunction, ScoredLabels, TimeGrid, compute_reuse_ratios, split_noise
from ._emissions import Density, Mixtures, impute_invalid_values


@dataclass(frozen=True, eq=False)
class Observations:
    """The features, label and time of each step of concatenated sequences."""

    features: np.ndarray  # (n_features, n_steps)
    valid_share: np.ndarray  # of each step's features
    labels: np.ndarray  # class indices, or MISSING
    trusted: np.ndarray
    positions: np.ndarray
    indices: np.ndarray  # of the steps in the validated input
    grid: TimeGrid  # spans the positions
    offsets: np.ndarray  # of the sequences that have steps

    @classmethod
    def from_data(cls, data: LabelledSequences, feature_limits: np.ndarray) -> Self:
        """Convert validated input."""
        features = impute_invalid_values(data.X.to_array(), feature_limits)
        grid = TimeGrid.from_steps(data)
        labels, offsets = data.labels.astype(np.intp), np.unique(data.offsets)
        indices = np.arange(len(labels))
        return cls(*features, labels, data.trusted, data.positions, indices, grid, offsets)

    def __len__(self) -> int:
        return len(self.labels)

    def select_labels(self, mask: np.ndarray) -> Self:
        """Make the labels missing where `mask` is false."""
        labels = np.where(mask, self.labels, MISSING)
        return replace(self, labels=labels, trusted=self.trusted & mask)

    def take_steps(self, steps: np.ndarray) -> Observations:
        """Keep some sorted steps, starting a new sequence after each gap."""
        is_first = np.isin(steps, self.offsets) | (np.diff(steps, prepend=-2) > 1)
        return Observations(
            self.features.take(steps, axis=1),
            self.valid_share[steps],
            self.labels[steps],
            self.trusted[steps],
            self.positions[steps],
            self.indices[steps],
            self.grid,
            np.append(np.flatnonzero(is_first), len(steps)),
        )

    @cached_property
    def knots(self) -> np.ndarray:
        """The knot of `grid` that is nearest to each step."""
        return self.grid.find_nearest_knots(self.positions)

    @cached_property
    def noisy(self) -> np.ndarray:
        """The labels that may be wrong, with the trusted ones missing."""
        return np.where(self.trusted, MISSING, self.labels)

    def find_successors(self, labels: np.ndarray) -> np.ndarray:
        """Return the steps at which `labels` is present, as it is at the previous step."""
        is_successor = (labels != MISSING) & (np.roll(labels, 1) != MISSING)
        is_successor[self.offsets[:-1]] = False
        return np.flatnonzero(is_successor)

    def attach_scores(self, scores: np.ndarray, knots: np.ndarray) -> ScoredLabels:
        """Return the labels beside class scores."""
        is_first = np.isin(np.arange(len(self)), self.offsets)
        return ScoredLabels(scores, self.labels, self.trusted, knots, is_first)

    @cached_property
    def pair_tables(self) -> list[ScoredLabels]:
        """The labels without scores, for a Q that varies and for a constant one."""
        scores = np.empty((0, self.labels.max() + 1))
        return [self.attach_scores(scores, knots) for knots in (self.knots, 0 * self.knots)]


class Inference(NamedTuple):
    """The posterior of the true states, and the expected counts that EM needs."""

    log_likelihoods: np.ndarray  # (n_sequences,)
    states: np.ndarray  # (n_steps, n_states)
    transitions: np.ndarray  # (n_states, n_states)
    reused: np.ndarray  # (n_states, n_states): the steps that reused a draw, by state and label
    density: Density


class Model(NamedTuple):
    """The parameters of the hidden Markov model."""

    start: np.ndarray
    transitions: np.ndarray
    mixtures: Mixtures
    feature_weight: float  # beside labels
    prediction_weight: float  # without labels
    noise: NoiseFunction
    persistence: float

    @property
    def noise_is_zero(self) -> bool:
        """Whether every label is taken as correct."""
        return bool((self.noise._matrices == np.eye(len(self.start))).all())

    def predict_states(self, log_density: np.ndarray, offsets: np.ndarray) -> ChainPosterior:
        """Infer the true states from the mixtures' log-density of the features alone."""
        log_emissions = self.prediction_weight * log_density
        return run_forward_backward(log_emissions, self.start, self.transitions, offsets)

    def infer_states(self, data: Observations) -> Inference:
        """Infer the true states from the features and the labels."""
        transitions, matrix_index = self.transitions, None
        reused, identity = np.zeros(transitions.shape), np.eye(len(transitions))
        if self.noise_is_zero:
            # Labels that are taken as correct may contain forbidden transitions.
            transitions = np.maximum(transitions, 1e-100)
        positions, is_constant = data.positions, len(self.noise._matrices) == 1
        if self.persistence > 0:
            # A reused draw depends on two states, so its likelihood ratio scales the transitions.
            pairs, matrix_index = data.pair_tables[is_constant].pairs
            Q, positions = self.noise._evaluate_at(data.grid.knots), data.grid.knots[data.knots]
            reuse_ratios = self.persistence * compute_reuse_ratios(pairs, *split_noise(Q))
            ratios = reuse_ratios + (1 - self.persistence)
            transitions = transitions * ratios
        with np.errstate(divide="ignore"):
            if is_constant:  # MISSING selects the last row.
                rows = np.log(np.vstack([self.noise._matrices[0].T, np.ones(len(identity))]))
                log_emissions = rows.take(data.labels, axis=0)
            else:
                log_emissions = np.log(self.noise._compute_likelihood(positions, data.labels))
            log_emissions[data.trusted] = np.log(identity)[data.labels[data.trusted]]
        density = self.mixtures.compute_density(data.features, data.valid_share)
        log_emissions += self.feature_weight * density.log_density

        log_likelihood, states, counts, *_ = run_forward_backward(
            log_emissions, self.start, transitions, data.offsets, matrix_index
        )
        if len(impossible := np.flatnonzero(np.isneginf(log_likelihood))):
            raise ValueError(
                f"No path of states can explain the labels of {len(impossible)} sequences. Labels "
                "that are trusted, or certain under a known noise_model, need a transition that "
                "allowed_transitions forbids; or noise_model gives some label probability 0."
            )
        if self.persistence > 0:
            is_linked = (pairs[:, 1:] != MISSING).all(axis=1)
            reuse_counts = (counts * reuse_ratios / ratios).sum(axis=1)
            np.add.at(reused.T, pairs[is_linked, 2], reuse_counts[is_linked])
            counts = counts.sum(axis=0)
        return Inference(log_likelihood, states, counts, reused, density)
