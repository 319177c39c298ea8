"""Objects that a migration inserts into scikit-learn's estimators to keep their saved behaviour."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats.distributions import rv_frozen
from sklearn.base import BaseEstimator, ClassifierMixin


@dataclass(frozen=True)
class ReciprocalDistribution:
    """The distribution of 1 / x. For the same seed, it draws the reciprocals of the same values."""

    distribution: rv_frozen

    def rvs(self, random_state: np.random.RandomState | None = None) -> float:
        """Draw one value."""
        return 1 / float(self.distribution.rvs(random_state=random_state))


@dataclass(eq=False, repr=False)
class CalibrationInput(ClassifierMixin, BaseEstimator):
    """A fitted classifier, reduced to the scores on which scikit-learn 1.9 fitted its calibrators.

    CalibratedClassifierCV used `decision_function`, or else raw probabilities. Since 1.10 it
    prefers the logits of `predict_proba`, so this class has no such method.
    """

    estimator: BaseEstimator
    method: str

    @property
    def classes_(self) -> np.ndarray:
        return np.asarray(self.estimator.classes_)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return the input of the calibrators."""
        if hasattr(self.estimator, "decision_function"):
            return np.asarray(self.estimator.decision_function(X))
        proba = np.asarray(self.estimator.predict_proba(X))
        return proba[:, 1] if proba.shape[1] == 2 and self.method != "temperature" else proba
