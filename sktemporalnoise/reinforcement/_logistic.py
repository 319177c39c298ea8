"""Logistic regression with reinforcements."""

from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from .._base import TabularClassifier
from .._data import MISSING, validate_table
from .._utils import Interval, _fit_context
from ._base import BaseReinforced
from ._likelihoods import ClassifierLikelihood
from ._outlyingness import estimate_center_and_scale

# In standard deviations. A farther sample would stall the solver, so its norm is reduced.
_MAX_DEVIATIONS = 1000


@dataclass(kw_only=True, eq=False, repr=False)
class ReinforcedLogisticRegression(TabularClassifier, BaseReinforced):
    """Logistic regression that ignores samples far on the wrong side of the boundary.

    It also takes the parameters of :class:`ReinforcedEstimator` from `penalty` on, and has its
    attributes from `sample_weight_` on.

    Parameters
    ----------
    C : float, default=1.0
        The inverse strength of the ridge penalty. It acts on robustly standardised features, so
        that their units don't matter.
    missing_label : int, float or str, default=None
        A value that marks a missing label, besides NaN, None and masked entries. Such samples get
        a weight of 0.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The coefficients, in the features' own units.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercepts.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from sktemporalnoise.reinforcement import ReinforcedLogisticRegression
    >>> X, y = make_blobs(200, centers=[[-2, 0], [2, 0]], random_state=0)
    >>> X[:20], y[:20] = [30, 0], 0
    >>> model = ReinforcedLogisticRegression().fit(X, y)
    >>> model.predict([[-2, 0], [2, 0]])
    array([0, 1])
    >>> print(model.sample_weight_[:20].max().round(3))
    0.0
    """

    C: float = 1.0
    missing_label: object = None

    _parameter_constraints = {
        **BaseReinforced._parameter_constraints,
        "C": [Interval(Real, 0, None, closed="neither")],
        "missing_label": "no_validation",
    }

    @_fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to X of shape (n_samples, n_features) and y of shape (n_samples,)."""
        X, self.classes_, labels = validate_table(self, X, y, missing_label=self.missing_label)
        labelled = labels != MISSING
        solver = LogisticRegression(alpha=1 / self.C, max_iter=1000)
        model = ClassifierLikelihood(solver, X[labelled], labels[labelled])
        center, scale = estimate_center_and_scale(model.X[model.distance == 1])
        Z = (model.X - center) / scale
        model.X = Z / (np.abs(Z).max(axis=1, keepdims=True) / _MAX_DEVIATIONS).clip(min=1)
        self._fit_reinforced(model)
        self.coef_ = model.fitted.coef_ / scale
        self.intercept_ = model.fitted.intercept_ - self.coef_ @ center
        weights = np.zeros(len(X))
        weights[labelled] = self.sample_weight_
        self.sample_weight_ = weights
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return the logits, of shape (n_samples, n_classes), or (n_samples,) for two classes."""
        logits = self._validate_features(X) @ self.coef_.T + self.intercept_
        return np.asarray(logits[:, 0] if len(self.classes_) == 2 else logits)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the probability of each class, with shape (n_samples, n_classes)."""
        logits = self.decision_function(X)
        if logits.ndim == 1:
            logits = logits[:, None] * [0, 1]
        return np.asarray(softmax(logits, axis=1))
