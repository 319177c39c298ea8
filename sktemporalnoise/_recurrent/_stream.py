"""Incremental prediction with the GRU classifiers."""

import numpy as np

from .._base import PredictionStream, SequenceClassifier
from .._noise_model import compute_softmax
from ..nn._scoring import CompiledEnsemble


class RecurrentStream(PredictionStream):
    """Reproduces the sliding windows of `predict_proba`.

    Windows start every half window, so two overlap at any step. Each of the two lanes holds the
    state of every second window, and a step's prediction comes from the older one.
    """

    def __init__(self, estimator: SequenceClassifier) -> None:
        super().__init__(estimator)
        self._ensemble = CompiledEnsemble(estimator.net_.module_)
        self._states = self._ensemble.make_states(n_sequences=2)

    def _advance_state(self, X: np.ndarray) -> np.ndarray:
        X, start, pieces = self._estimator._scale_features(X), self.n_steps_seen_, []
        window_size = self._estimator._window_size
        stride = (window_size + 1) // 2
        while len(X):
            window, offset = divmod(start, stride)
            if offset == 0:
                self._states[:, :, window % 2] = 0
            # The piece ends where a window starts, or where the previous one ends.
            overlap = window_size - stride if window else 0
            in_overlap = offset < overlap
            n_steps = (overlap if in_overlap else stride) - offset
            packed = X[:n_steps].repeat(2, axis=0)
            offsets = np.arange(0, len(packed) + 1, 2)
            logits = self._ensemble.advance_states(packed, offsets, self._states)
            pieces.append(logits[(window - in_overlap) % 2 :: 2])
            X, start = X[n_steps:], start + n_steps
        return compute_softmax(np.concatenate(pieces) * self._estimator._score_scale)
