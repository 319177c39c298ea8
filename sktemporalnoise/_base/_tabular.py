"""The base class of the classifiers of independent rows."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_consistent_length

from .._data import MISSING, check_comparable, read_row_labels
from .._noise_model import ScoredLabels, warn_if_uninformative


class TabularClassifier(ClassifierMixin, BaseEstimator):
    """Base of the classifiers of rows, which have `missing_label` and `predict_proba`."""

    classes_: np.ndarray
    missing_label: object

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the most probable true class of each row, with shape (n_samples,)."""
        indices = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[indices])

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy over the rows that have a label, with no noise correction of y.

        X has shape (n_samples, n_features); y and `sample_weight` have shape (n_samples,).
        """
        predicted = self.predict(X)
        classes, labels = read_row_labels(y, self.missing_label)
        check_consistent_length(predicted, labels, sample_weight)
        check_comparable(classes, self.classes_)
        labelled = labels != MISSING
        weights = None if sample_weight is None else np.asarray(sample_weight)[labelled]
        return float(np.average(predicted[labelled] == classes[labels[labelled]], weights=weights))

    def _check_held_out_scores(self, logits: np.ndarray, labels: np.ndarray) -> None:
        """Warn if the logits predict the labels no better than the class shares do."""
        # Shuffled, because the test treats any order in the rows as serial dependence.
        rows = np.random.default_rng(0).permutation(len(labels))
        zeros = np.zeros(len(rows), dtype=np.intp)
        scored = ScoredLabels(logits[rows], labels[rows], zeros > 0, zeros, first=rows == rows[0])
        warn_if_uninformative(type(self).__name__, scored)
