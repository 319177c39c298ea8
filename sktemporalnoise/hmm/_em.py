"""Expectation-maximisation for a chain of true states that emits features and labels."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from sklearn.cluster import KMeans

from .._data import MISSING, estimate_median_and_spread
from .._noise_model import (
    NoiseFunction,
    compute_destination_weights,
    count_labels,
    estimate_flip_matrix,
    make_flip_matrix,
    smooth_noise,
)
from ._emissions import Mixtures, fit_mixtures
from ._model import Inference, Model, Observations

# A flip rate of 0 is a fixed point of EM.
_INITIAL_RATE = 0.2
# From a low start, EM takes each burst of errors for a true segment.
_INITIAL_PERSISTENCE = 0.9
# Errors that outlast a hundred labels are indistinguishable from misleading features.
_MAX_PERSISTENCE = 0.99
# An event that training never shows keeps the probability of this many occurrences.
_MIN_COUNT = 0.1
# The variance of rounding to a unit grid. A component would otherwise collapse onto the most
# frequent value of a binary or sparse feature.
_SPARSE_MIN_VARIANCE = 1 / 12
_KMEANS_STEPS = 2000
# The M-step is not exact for Student-t components, so a weighted refit repeats it.
_REFIT_ITERATIONS = 10
# A class with fewer labels than this has no estimable flip rate. The count is clipped to the
# following fractions of the mean count, for very large and very small training sets.
_MIN_CLASS_LABELS = 20
_MIN_CLASS_FRACTIONS = np.array([0.01, 0.2])


class EMState(NamedTuple):
    """The result of an iteration of EM."""

    model: Model
    inference: Inference  # under `model`
    log_likelihoods: tuple[float, ...] = ()  # per step, after each iteration so far
    converged: bool = False


@dataclass(frozen=True, eq=False)
class Trainer:
    """EM on one training set. A `persistence` of None is learned."""

    data: Observations
    classes: np.ndarray
    noise: str | NoiseFunction  # the form to fit, or the known noise
    allowed: np.ndarray  # (n_states, n_states)
    n_components: int
    diagonal: bool
    min_variance: float
    max_iter: int
    tol: float
    seed: int
    feature_weight: float = 1.0
    persistence: float | None = 0.0
    may_flip: np.ndarray | bool = True  # for each class

    @cached_property
    def label_counts(self) -> np.ndarray:
        """The number of labels of each class."""
        labels = self.data.labels
        return np.bincount(labels[labels != MISSING], minlength=len(self.classes))

    @cached_property
    def is_common(self) -> np.ndarray:
        """Whether each class has enough labels for an estimate of its error rates."""
        bounds = _MIN_CLASS_FRACTIONS * self.label_counts.mean()
        return np.asarray(self.label_counts >= np.clip(_MIN_CLASS_LABELS, *bounds))

    def take_steps(self, steps: np.ndarray) -> Self:
        """Return the trainer of some sorted steps."""
        return replace(self, data=self.data.take_steps(steps))

    def run_em(self) -> EMState:
        """Iterate from the initial model until convergence or `max_iter`."""
        state = self.make_state(self.initialize_model())
        while not state.converged and len(state.log_likelihoods) < self.max_iter:
            state = self.run_iteration(state)
        return state

    def make_state(self, model: Model) -> EMState:
        """Run the first E-step."""
        return EMState(model, model.infer_states(self.data))

    def run_iteration(self, state: EMState) -> EMState:
        """Run an M-step and an E-step."""
        model, inference, history, _ = state
        persistence = self.persistence
        if persistence is None:
            n_linked = max(len(self.data.find_successors(self.data.noisy)), 1)
            persistence = min(float(inference.reused.sum()) / n_linked, _MAX_PERSISTENCE)
        candidate = self._fit_classifier(model, inference)._replace(
            noise=self.fit_noise(inference, persistence), persistence=persistence
        )
        outcome = candidate.infer_states(self.data)
        gain = (outcome.log_likelihoods - inference.log_likelihoods).sum() / len(self.data)
        if gain >= 0:  # The priors on Q can lower the likelihood near the maximum.
            model, inference = candidate, outcome
        history = (*history, inference.log_likelihoods.sum() / len(self.data))
        return EMState(model, inference, history, converged=bool(gain < self.tol))

    def initialize_model(self) -> Model:
        """Return the supervised fit or, for mixtures, split the result of EM with one component."""
        labels, n_states = self.data.labels, len(self.classes)
        if self.n_components > 1:
            # On the observed labels, the additional components would fit the mislabelled steps.
            model, inference, *_ = replace(self, n_components=1).run_em()
            membership = self._cluster_states(inference.states)
            return model._replace(mixtures=self._fit_initial_mixtures(membership))
        steps = self.data.find_successors(labels)
        pairs = np.bincount(labels[steps - 1] * n_states + labels[steps], minlength=n_states**2)
        membership = (labels == np.arange(n_states)[:, None, None]) * self.data.valid_share
        # The extra count lets EM find transitions that the labelled steps do not show.
        chain = self._fit_chain(self.label_counts, pairs.reshape(n_states, -1) + 1)
        # Components fitted tightly to a few labelled steps would exclude the unlabelled ones.
        n_values = n_states * len(self.data.features)
        mixtures = self._fit_initial_mixtures(membership, n_values / (n_values + membership.sum()))
        noise = self.noise
        if isinstance(noise, str):
            weights = compute_destination_weights(self.label_counts)
            noise = self.make_noise(make_flip_matrix(_INITIAL_RATE, n_states, weights))
        persistence = _INITIAL_PERSISTENCE if self.persistence is None else self.persistence
        return Model(*chain, mixtures, self.feature_weight, self.feature_weight, noise, persistence)

    def _fit_classifier(self, model: Model, inference: Inference) -> Model:
        """Return `model` with the M-step's chain and mixtures."""
        states, (_, shares, distances) = inference.states, inference.density
        starts = states[self.data.offsets[:-1]].sum(axis=0)
        start, transitions = self._fit_chain(starts, inference.transitions)
        membership = shares * (states.T * self.data.valid_share)[:, None]
        mixtures = self._fit_mixtures(membership, distances)
        return model._replace(start=start, transitions=transitions, mixtures=mixtures)

    def refit_with_weights(self, state: EMState, sample_weight: np.ndarray) -> Model:
        """Refit the chain and the mixtures to the weighted posterior, keeping the noise."""
        model, inference, data = state.model, state.inference, self.data
        weights, states = sample_weight[data.indices], inference.states
        weighted = states * (weights / weights.mean())[:, None]
        # Scale each transition's expected count by the mean weight of the steps that it enters.
        steps = data.find_successors(data.indices)
        previous = states[steps - 1].T
        mean_weights = previous @ weighted[steps] / np.maximum(previous @ states[steps], 1e-300)
        inference = inference._replace(
            states=weighted, transitions=inference.transitions * mean_weights
        )
        for _ in range(_REFIT_ITERATIONS):
            density = model.mixtures.compute_density(data.features, data.valid_share)
            model = self._fit_classifier(model, inference._replace(density=density))
        return model

    def fit_noise(self, inference: Inference, persistence: float) -> NoiseFunction:
        """Return the noise that best explains the labels that may be wrong."""
        if not isinstance(self.noise, str):
            return self.noise
        data, dispersion = self.data, (1 + persistence) / (1 - persistence)
        counts = count_labels(inference.states, data.noisy, data.knots, len(data.grid))
        if self.noise == "smooth":
            return self.make_noise(smooth_noise(counts, data.grid, dispersion))
        drawn = np.maximum(counts.sum(axis=0) - inference.reused, 0)
        drawn += 1e-50 * np.eye(len(drawn))  # A state with no labels has shown no errors.
        min_rate = _MIN_COUNT / (len(data) + len(drawn))
        if self.noise == "matrix":
            return self.make_noise(normalize_counts(drawn, min_rate))
        return self.make_noise(estimate_flip_matrix(drawn, min_rate=min_rate))

    def make_noise(self, Q: np.ndarray) -> NoiseFunction:
        """Wrap Q, without flips from or to the classes that are rare or may not flip."""
        may_flip = self.is_common & self.may_flip
        flips = Q * ~np.eye(len(may_flip), dtype=bool)
        kept = flips * np.outer(may_flip, may_flip)
        kept *= flips.sum(axis=-1, keepdims=True) / kept.sum(axis=-1, keepdims=True).clip(1e-300)
        Q = kept + np.eye(len(may_flip)) * (1 - kept.sum(axis=-1, keepdims=True))
        return NoiseFunction._from_grid(Q, self.data.grid, self.classes)

    def _fit_chain(self, starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (
            normalize_counts(starts, _MIN_COUNT / (len(self.data.offsets) + len(starts))),
            normalize_counts(counts, _MIN_COUNT / (len(self.data) + len(starts)), self.allowed),
        )

    def _fit_mixtures(
        self, membership: np.ndarray, distances: np.ndarray, min_variance: float = 0.0
    ) -> Mixtures:
        _, spread, min_variances = self._scaling
        min_scale = spread * np.sqrt(np.maximum(min_variances, min_variance))
        return fit_mixtures(self.data.features, membership, distances, min_scale, self.diagonal)

    def _fit_initial_mixtures(self, membership: np.ndarray, min_variance: float = 0.0) -> Mixtures:
        """Fit mixtures to fixed memberships, starting from the distances to the median."""
        squared_norms = (self._standardize_features() ** 2).sum(axis=0)
        distances = np.broadcast_to(squared_norms, membership.shape)
        return self._fit_mixtures(membership, distances, min_variance)

    def _cluster_states(self, states: np.ndarray) -> np.ndarray:
        """Divide each state's posterior among its components by k-means."""
        rng, X = np.random.default_rng(self.seed), self._standardize_features().T
        membership = np.zeros((states.shape[1], self.n_components, len(states)))
        for state, posterior in enumerate(states.T):
            weights = posterior + 1e-100
            sample = rng.choice(len(states), _KMEANS_STEPS, p=weights / weights.sum())
            points, repeats = np.unique(X[sample], axis=0, return_counts=True)
            kmeans = KMeans(min(self.n_components, len(points)), random_state=rng.integers(2**31))
            nearest = kmeans.fit(points, sample_weight=repeats).predict(X)
            membership[state, nearest, np.arange(len(states))] = posterior
        return membership

    def _standardize_features(self) -> np.ndarray:
        median, spread, _ = self._scaling
        return np.asarray((self.data.features - median[:, None]) / spread[:, None])

    @cached_property
    def _scaling(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each feature's median, spread and minimum variance relative to that spread."""
        X = self.data.features.T
        median, spread = estimate_median_and_spread(X)
        is_sparse = (median == X).mean(axis=0) > 0.5
        min_variances = np.maximum(self.min_variance, _SPARSE_MIN_VARIANCE * is_sparse)
        # The spread of a constant must exceed its rounding errors.
        return median, np.where(spread > 0, spread, 1 + abs(median)), min_variances


def normalize_counts(
    counts: np.ndarray, min_proba: float, allowed: np.ndarray | bool = True
) -> np.ndarray:
    """Return the maximum-likelihood distributions over the last axis, bounded by `min_proba`.

    Outcomes that are not `allowed` get 0. Unlike a pseudo-count, a bound leaves the likelihood as
    the objective of EM.
    """
    counts = (counts + 1e-100) * allowed  # A row with no counts becomes uniform.
    at_bound = np.zeros(counts.shape, dtype=bool)
    while True:
        free = np.where(at_bound, 0.0, counts)
        remainder = 1 - min_proba * at_bound.sum(axis=-1, keepdims=True)
        proba = np.where(at_bound, min_proba, remainder * free / free.sum(axis=-1, keepdims=True))
        too_small = (proba < min_proba) & allowed
        if not too_small.any():
            return proba
        at_bound |= too_small
