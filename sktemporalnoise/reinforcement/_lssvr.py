"""Least-squares support vector regression with reinforcements."""

from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cho_solve, cholesky
from scipy.linalg.lapack import dtrtri
from scipy.spatial.distance import cdist
from sklearn.base import RegressorMixin
from sklearn.utils import gen_batches

from .._data import sample_rows
from .._utils import Interval, _fit_context
from ._base import BaseReinforced
from ._likelihoods import GaussianResiduals
from ._outlyingness import estimate_center_and_scale, suppress_far_weights

MAX_SAMPLES = 10_000
_MAX_TUNING_SAMPLES = 400
_MAX_TUNING_ROUNDS = 3
_MIN_TUNING_WEIGHT = 0.01  # relative to the largest weight
_MAX_EXPONENT = 50  # keeps products of kernel entries from becoming slow subnormal numbers
_PREDICTION_BATCH_ROWS = 1024
_GAMMAS = 2.0 ** np.arange(-7, 8)  # over the number of features
_CS = 10.0 ** np.arange(-2, 6.1, 0.5)


class _KernelRidge(GaussianResiduals):
    """Minimises |f|^2 + C sum(weights * (y - f - intercept)^2)."""

    # Where samples are sparse, the residuals include the model's error as well as the noise.
    threshold_offset = 3.0

    def select_hyperparameters(
        self, rows: np.ndarray, C: float | None, gamma: float | None
    ) -> tuple[float, float]:
        """Return the C and gamma of highest marginal likelihood, keeping those that are given."""
        X, y = self.X[rows], self.y[rows] - self.y[rows].mean()
        Cs = _CS if C is None else np.array([C])
        gammas = _GAMMAS / X.shape[1] if gamma is None else np.array([gamma])
        losses = []
        for candidate in gammas:
            values, vectors = np.linalg.eigh(_compute_kernel(X, X, candidate))
            variances = 1 + Cs[:, None] * values.clip(min=0)
            misfit = ((y @ vectors) ** 2 / variances).mean(axis=1).clip(min=1e-300)
            losses.append(np.log(misfit) + np.log(variances).mean(axis=1))
        row, column = np.unravel_index(np.argmin(losses), (len(gammas), len(Cs)))
        return float(Cs[column]), float(gammas[row])

    def set_hyperparameters(self, C: float, gamma: float) -> None:
        self.C, self.kernel = C, _compute_kernel(self.X, self.X, gamma)

    def compute_leverage(self) -> np.ndarray:
        return np.ones(len(self.X))  # The kernel gives a far sample no influence.

    def fit_residuals(self, weights: np.ndarray) -> np.ndarray:
        # The usual system, K + diag(1 / (C weights)), scaled so that a weight may be 0.
        weights = weights.clip(min=1e-100)
        precision = self.C * weights
        root = np.sqrt(precision)
        system = self.kernel * root * root[:, None]
        system.flat[:: len(root) + 1] += 1
        factor = cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)
        right_sides = np.column_stack([root, root * self.y])
        for_ones, for_y = root * cho_solve((factor, True), right_sides, check_finite=False).T
        self.intercept = for_y.sum() / for_ones.sum()
        self.dual_coef = for_y - self.intercept * for_ones

        # The model can interpolate an isolated sample, so use the leave-one-out error, divided by
        # its standard deviation in the equivalent Gaussian process.
        excess = precision - _sum_off_diagonal_squares(factor.T)  # the squared diagonal, less 1
        inverse = dtrtri(factor, lower=True, overwrite_c=True)[0]
        leverage = (excess / (1 + excess) - _sum_off_diagonal_squares(inverse)).clip(0, 1 - 1e-12)
        residual_share = (1 - leverage - for_ones**2 / for_ones.sum() / precision).clip(min=1e-12)
        errors = self.dual_coef / (precision * residual_share)
        return np.asarray(errors / np.sqrt(1 + leverage / (1 - leverage) / weights))


def _sum_off_diagonal_squares(matrix: np.ndarray) -> np.ndarray:
    """Sum each column's squares but the diagonal's, which would absorb those of tiny weights."""
    diagonal = matrix.diagonal().copy()
    np.fill_diagonal(matrix, 0)
    sums: np.ndarray = np.einsum("ij,ij->j", matrix, matrix)
    np.fill_diagonal(matrix, diagonal)
    return sums


def _compute_kernel(A: np.ndarray, B: np.ndarray, gamma: float) -> np.ndarray:
    return np.asarray(np.exp(-(gamma * cdist(A, B, "sqeuclidean")).clip(max=_MAX_EXPONENT)))


@dataclass(kw_only=True, eq=False, repr=False)
class ReinforcedLSSVR(RegressorMixin, BaseReinforced):
    """Least-squares support vector regression, with a Gaussian kernel, that ignores outliers.

    The features are standardised robustly, so that their units don't matter. Time grows with the
    cube of the number of samples, and more than 10,000 are refused.

    It also takes the parameters of :class:`ReinforcedEstimator` from `penalty` on, and has its
    attributes from `sample_weight_` on.

    Parameters
    ----------
    C : float, default=None
        The inverse strength of the smoothing. By default, the value that maximises the
        marginal likelihood of the inliers.
    gamma : float, default=None
        The kernel is ``exp(-gamma * distance**2)`` on the standardised features. By default it is
        chosen as `C` is.

    Attributes
    ----------
    C_ : float
        The `C` that was used.
    gamma_ : float
        The `gamma` that was used.
    support_vectors_ : ndarray of shape (n_samples, n_features)
        The training samples, divided by `feature_scale_`.
    dual_coef_ : ndarray of shape (n_samples,)
        The coefficient of the kernel at each of them.
    intercept_ : float
        The intercept.
    feature_scale_ : ndarray of shape (n_features,)
        What each feature is divided by.
    scale_ : float
        The standard deviation of the clean samples' noise.

    Examples
    --------
    >>> import numpy as np
    >>> from sktemporalnoise.reinforcement import ReinforcedLSSVR
    >>> x = np.linspace(0, 10, 100)
    >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.05, 100)
    >>> y[::7] += 10
    >>> ReinforcedLSSVR().fit(x[:, None], y).predict([[np.pi / 2]]).round(1)
    array([1.])
    """

    C: float | None = None
    gamma: float | None = None

    _parameter_constraints = {
        **BaseReinforced._parameter_constraints,
        "C": [Interval(Real, 0, 1e10, closed="right"), None],
        "gamma": [Interval(Real, 0, None, closed="neither"), None],
    }

    @_fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to X of shape (n_samples, n_features) and y of shape (n_samples,)."""
        X, y = self._validate_training_data(X, y)
        if len(X) > MAX_SAMPLES:
            raise ValueError(
                f"X has {len(X)} samples, and the limit is {MAX_SAMPLES}, since the kernel matrix "
                "grows with their square. Use make_pipeline(Nystroem(), "
                "ReinforcedEstimator(Ridge())) instead."
            )
        self.feature_scale_ = estimate_center_and_scale(X)[1]
        self.support_vectors_ = X / self.feature_scale_
        model = _KernelRidge(self.support_vectors_, y)
        # Outliers bias the tuning, and poor tuning hides outliers, so the two alternate.
        weights, tuned = suppress_far_weights(model.distance), None
        rows = np.arange(0)
        for _ in range(_MAX_TUNING_ROUNDS):
            inliers = np.flatnonzero(weights >= _MIN_TUNING_WEIGHT * weights.max())
            previous_rows, rows = rows, sample_rows(inliers, _MAX_TUNING_SAMPLES)
            if np.array_equal(rows, previous_rows):
                break
            previous, tuned = tuned, model.select_hyperparameters(rows, self.C, self.gamma)
            if tuned == previous:
                break
            self.C_, self.gamma_ = tuned
            model.set_hyperparameters(*tuned)
            run = self._select_best_run(model)
            weights = run.weights
        self._store_run(model, run)
        self.dual_coef_, self.intercept_ = model.dual_coef, float(model.intercept)
        self.scale_ = model.scale.item()
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the predicted targets, with shape (n_samples,)."""
        X = self._validate_features(X) / self.feature_scale_
        parts = [
            _compute_kernel(X[rows], self.support_vectors_, self.gamma_) @ self.dual_coef_
            for rows in gen_batches(len(X), _PREDICTION_BATCH_ROWS)
        ]
        return np.asarray(np.concatenate(parts) + self.intercept_)
