"""Prediction on one sequence whose steps arrive incrementally."""

import copy

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._data import read_features
from ._sequence import SequenceClassifier


class PredictionStream:
    """The state of a fitted classifier on one sequence, as returned by `create_stream`.

    Its memory is constant. It can be pickled, and refitting the classifier does not change it.

    Parameters
    ----------
    estimator : estimator
        The fitted sequence classifier.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes, in the order of the columns of `predict_proba`.
    n_steps_seen_ : int
        The number of steps consumed so far.
    """

    def __init__(self, estimator: SequenceClassifier) -> None:
        check_is_fitted(estimator, "noise_function_")
        self._estimator = copy.copy(estimator)
        self.classes_ = estimator.classes_
        self.n_steps_seen_ = 0

    def predict_proba(self, steps: ArrayLike) -> np.ndarray:
        """Consume the next steps, and return the probability of each true class at each.

        Parameters
        ----------
        steps : array-like or data frame of shape (n_steps, n_features)
            The steps that follow those already consumed. Invalid input leaves the state unchanged.

        Returns
        -------
        proba : ndarray of shape (n_steps, n_classes)
            The probabilities, given these steps and all earlier ones.
        """
        X = self._validate_steps(steps)
        if len(X) == 0:
            return np.empty((0, len(self.classes_)))
        proba = self._advance_state(X)
        self.n_steps_seen_ += len(X)
        return self._estimator._apply_class_weights(proba)

    def predict(self, steps: ArrayLike) -> np.ndarray:
        """Consume the next steps, and return the most probable class at each.

        Parameters
        ----------
        steps : array-like or data frame of shape (n_steps, n_features)
            The steps that follow those already consumed.

        Returns
        -------
        y : ndarray of shape (n_steps,)
            The predicted labels.
        """
        return self.classes_.take(self.predict_proba(steps).argmax(axis=1))

    def _advance_state(self, X: np.ndarray) -> np.ndarray:
        """Consume finite, nonempty X, and return its probabilities without class weights."""
        raise NotImplementedError

    def _validate_steps(self, steps: ArrayLike) -> np.ndarray:
        shape, n_features = np.shape(steps), self._estimator.n_features_in_
        if len(shape) != 2 or shape[1] != n_features:
            raise ValueError(
                f"steps must have shape (n_steps, {n_features}), but has shape {shape}. "
                "For a single step, pass step[None]."
            )
        # Full validation takes longer than the prediction, so plain numeric arrays skip it.
        if type(steps) is np.ndarray and steps.dtype.kind in "biuf" and np.isfinite(steps).all():
            return steps
        X = read_features([steps], self._estimator).to_array() if shape[0] else np.empty(shape)
        if len(X) < shape[0]:
            raise ValueError(f"steps contains NaN in row {len(X)}. A stream has no padding.")
        return X
