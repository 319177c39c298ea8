"""Filtering: the posterior of each state given the steps so far."""

import numpy as np

from .._base import PredictionStream, SequenceClassifier
from .._utils import compile_kernel
from ._emissions import impute_invalid_values
from ._model import Model

# As in forward-backward, an outlier must not rule out every reachable state.
_MIN_LOG_EMISSION = -300.0


class FilteringStream(PredictionStream):
    """The prediction stream of a hidden Markov model."""

    def __init__(self, estimator: SequenceClassifier, model: Model, limits: np.ndarray) -> None:
        super().__init__(estimator)
        self._model, self._feature_limits = model, limits
        self._prior = model.start.copy()

    def _advance_state(self, X: np.ndarray) -> np.ndarray:
        model = self._model
        density = model.mixtures.compute_density(*impute_invalid_values(X, self._feature_limits))
        proba: np.ndarray = model.prediction_weight * density.log_density
        _filter_states(proba, self._prior, model.transitions)
        return proba


@compile_kernel
def _filter_states(values: np.ndarray, prior: np.ndarray, transitions: np.ndarray) -> None:
    """Replace log-emissions by filtered probabilities, and advance `prior`, both in place."""
    n_steps, n_states = values.shape
    for t in range(n_steps):
        peak, total = values[t].max(), 0.0
        for i in range(n_states):
            values[t, i] = prior[i] * np.exp(max(values[t, i] - peak, _MIN_LOG_EMISSION))
            total += values[t, i]
        prior[:] = 0.0
        for i in range(n_states):
            values[t, i] = min(values[t, i] / total, 1.0)
            for j in range(n_states):
                prior[j] += values[t, i] * transitions[i, j]
