"""Least squares with reinforcements."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms

from .._utils import _fit_context
from ._base import BaseReinforced
from ._likelihoods import GaussianResiduals
from ._outlyingness import estimate_center_and_scale

_BLOCK_ROWS = 2048  # samples at a time, which stay in the processor's cache


class _LeastSquares(GaussianResiduals):
    def __init__(self, X: np.ndarray, y: np.ndarray, fit_intercept: bool) -> None:
        super().__init__(X, y)
        self.center = estimate_center_and_scale(X)[0] * fit_intercept
        self.design = np.vstack([(X - self.center).T, np.full(len(X), fit_intercept)]).copy("C")
        self.blocks = list(gen_batches(len(X), _BLOCK_ROWS))

    def fit_residuals(self, weights: np.ndarray) -> np.ndarray:
        design, roots = self.design, np.sqrt(weights)
        gram = sum((part := design[:, rows] * roots[rows]) @ part.T for rows in self.blocks)
        norms = np.sqrt(np.diag(gram)).clip(min=1e-100)
        values, vectors = np.linalg.eigh(gram / np.outer(norms, norms))
        identified = values > 1e-14 * max(values[-1], 1)
        whiten = (vectors[:, identified] / np.sqrt(values[identified])).T / norms
        # The normal equations lose half the digits; solving once more for the rest restores them.
        self.coef, residuals = np.zeros(len(design)), self.y
        for _ in range(2):
            self.coef += whiten @ (design @ (weights * residuals)) @ whiten
            residuals = self.y - self.coef @ design
        # A sample of weight 0 has a prediction error, and the others a smaller training error.
        # Studentising puts both on one scale, so that an excluded inlier can regain its weight.
        leverage = np.concatenate([row_norms((whiten @ design[:, r]).T, True) for r in self.blocks])
        residual_share = (1 - weights * leverage).clip(min=1e-6)
        return np.asarray(residuals / np.sqrt(residual_share * (residual_share + leverage)))


@dataclass(kw_only=True, eq=False, repr=False)
class ReinforcedLinearRegression(RegressorMixin, BaseReinforced):
    """Linear regression that ignores outliers, in the targets or in the features.

    It also takes the parameters of :class:`ReinforcedEstimator` from `penalty` on, and has its
    attributes from `sample_weight_` on.

    Parameters
    ----------
    fit_intercept : bool, default=True
        Whether the model has an intercept.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients: those of least squares with `sample_weight_`.
    intercept_ : float
        The intercept.
    scale_ : float
        The standard deviation of the clean samples' noise.

    Examples
    --------
    >>> from sktemporalnoise.reinforcement import ReinforcedLinearRegression
    >>> X = [[0], [1], [2], [3], [4], [5], [6], [70]]
    >>> y = [0.1, 1.9, 4.0, 6.1, 7.9, 10.1, 12.0, 14.0]
    >>> model = ReinforcedLinearRegression().fit(X, y)
    >>> model.coef_.round(1)
    array([2.])
    >>> model.sample_weight_.round(1)
    array([1., 1., 1., 1., 1., 1., 1., 0.])
    """

    fit_intercept: bool = True

    _parameter_constraints = {
        **BaseReinforced._parameter_constraints,
        "fit_intercept": ["boolean"],
    }

    @_fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to X of shape (n_samples, n_features) and y of shape (n_samples,)."""
        X, y = self._validate_training_data(X, y)
        model = _LeastSquares(X, y, self.fit_intercept)
        self._fit_reinforced(model)
        self.coef_ = model.coef[:-1]
        self.intercept_ = float(model.coef[-1] - model.center @ self.coef_)
        self.scale_ = model.scale.item()
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the predicted targets, with shape (n_samples,)."""
        return np.asarray(self._validate_features(X) @ self.coef_ + self.intercept_)
