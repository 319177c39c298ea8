"""Corrupt labels at a rate that depends on where the sample lies."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from sklearn.base import BaseEstimator
from sklearn.covariance import ledoit_wolf
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._data import MISSING, validate_table
from .._utils import Interval, Seed, StepsArray, StrOptions, _fit_context, make_generator
from ._base import RateLike, read_rates, replace_labels
from ._quadrants import Quadrants

_ALONG_AXIS = {"truncated", "exponential", "boundary"}
# Brackets the root search: every pattern has saturated at this log-strength.
_MAX_LOG_STRENGTH = 50
# A positive divisor for coincident class means and for zero strength.
_MIN_DIVISOR = 1e-100
_RATE_TOLERANCE = 1e-12
# Keeps the covariance of standardised features invertible.
_RIDGE = 1e-9


@dataclass(eq=False, repr=False)
class NonUniformLabelNoise(BaseEstimator):
    """Corrupt labels at a rate that depends on the features.

    Three of the patterns follow the axis of linear discriminant analysis, from the mean of a
    sample's class to that of the nearest other class. Along it, in standard
    deviations, t is the distance from the own mean and z the distance past the midpoint.

    Parameters
    ----------
    pattern : {"random", "truncated", "exponential", "boundary", "quadrant"}, default="boundary"
        The probability of a flip, in terms of a strength k that `fit` finds from `rate`.

        - "random": k, everywhere.
        - "truncated": k where ``t > cutoff``, and 0 elsewhere.
        - "exponential": ``1 - exp(-k * t**2 / 2)`` where ``t > 0``, and 0 elsewhere.
        - "boundary": ``exp(-(z / k)**2 / 2) / 2``, which is 1/2 on the boundary.
        - "quadrant": k times the weight of the sample's quadrant, up to 1.

        With "random" and "quadrant", a wrong label is equally likely to be any other class. With
        the others, it is the nearest other class.
    rate : float, array-like of shape (n_classes,) or dict, default=0.2
        The expected fraction of the labels given to `fit` that are flipped: overall, or for each
        class, in the order of `classes_` or by label.
    cutoff : float, default=0.0
        Where "truncated" noise starts.
    features : pair of int or str, default=(0, 1)
        The two columns, by position or name, whose medians divide the quadrants.
    quadrant_weights : array-like of shape (4,), default=(4, 3, 2, 1)
        The relative flip rates, anticlockwise from the quadrant in which both features are high.
    missing_label : int, float or str, default=None
        A value that marks a missing label, besides NaN, None and masked entries. Missing labels
        stay as they are.
    random_state : int, RandomState instance or None, default=None
        Pass an int for the same draws at every call.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    strength_ : ndarray of shape (n_classes,)
        The k of each class.
    means_ : ndarray of shape (n_classes, n_features)
        The class means, for the patterns that follow the axis.
    coef_ : ndarray of shape (n_classes, n_features)
        The discriminant coefficients, for the same patterns.
    quadrants_ : Quadrants
        The two `columns` and their `medians`, for "quadrant".
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if X had string column names.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from sktemporalnoise.noise import NonUniformLabelNoise
    >>> X, y = make_blobs(10_000, centers=[[-2], [2]], random_state=0)
    >>> noise = NonUniformLabelNoise("boundary", rate=0.1, random_state=0)
    >>> _, y_noisy = noise.fit_resample(X, y)
    >>> print((y_noisy != y).mean().round(2))
    0.1
    >>> noise.flip_probability([[0], [4]], [1, 1]).round(2)
    array([0.5, 0. ])
    """

    pattern: str = "boundary"
    _: KW_ONLY
    rate: RateLike = 0.2
    cutoff: float = 0.0
    features: Sequence[int | str] = (0, 1)
    quadrant_weights: ArrayLike = (4, 3, 2, 1)
    missing_label: object = None
    random_state: Seed = None

    _parameter_constraints = {
        "pattern": [StrOptions({"random", "quadrant", *_ALONG_AXIS})],
        "rate": [Interval(Real, 0, 1, closed="both"), "array-like", dict],
        "cutoff": [Interval(Real, None, None, closed="neither")],
        "features": ["array-like"],
        "quadrant_weights": ["array-like"],
        "missing_label": "no_validation",
        "random_state": ["random_state"],
    }

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Find the strength on X, (n_samples, n_features), and its clean labels y, (n_samples,)."""
        self._fit(X, y)
        return self

    def fit_resample(self, X: ArrayLike, y: ArrayLike) -> tuple[ArrayLike, StepsArray]:
        """Fit, and return X as given and a corrupted copy of y with the same dtype."""
        rows, labels, covariate, nearest = self._fit(X, y)
        rng, n_classes = make_generator(self.random_state, "non-uniform noise"), len(self.classes_)
        probability = self._compute_probability(covariate, self.strength_[labels])
        flipped = rng.random(len(rows)) < probability
        if nearest is None:
            nearest = (labels + rng.integers(1, n_classes, len(rows))) % n_classes
        return X, replace_labels(y, rows[flipped], self.classes_[nearest[flipped]])

    def flip_probability(self, X: ArrayLike, y: ArrayLike) -> np.ndarray:
        """Return the flip probability of each label in y, (n_samples,), or 0 if it is missing."""
        check_is_fitted(self, "strength_")
        X, _, labels = validate_table(
            self, X, y, missing_label=self.missing_label, classes=self.classes_, reset=False
        )
        covariate, _ = self._compute_covariate(X, labels)
        probability = self._compute_probability(covariate, self.strength_[labels])
        return np.where(labels == MISSING, 0, probability)

    @_fit_context(prefer_skip_nested_validation=True)
    def _fit(
        self, X: ArrayLike, y: ArrayLike
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]:
        """Fit, and return the labelled rows, their labels, and `_compute_covariate` of them."""
        X, self.classes_, labels = validate_table(self, X, y, missing_label=self.missing_label)
        rows = np.flatnonzero(labels != MISSING)
        X, labels = X[rows], labels[rows].astype(np.intp)
        if self.pattern in _ALONG_AXIS:
            self.means_, self.coef_ = _fit_discriminant(X, labels)
        elif self.pattern == "quadrant":
            self.quadrants_ = Quadrants.from_features(self, X, self.features)
        covariate, nearest = self._compute_covariate(X, labels)
        rates = read_rates(self.rate, self.classes_)
        if rates.ndim == 0:
            strength = [self._solve_strength(covariate, float(rates))] * len(self.classes_)
        else:
            by_class = (covariate[labels == k] for k in range(len(rates)))
            strength = list(map(self._solve_strength, by_class, rates, strict=True))
        self.strength_ = np.array(strength)
        return rows, labels, covariate, nearest

    def _compute_covariate(
        self, X: np.ndarray, labels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the covariate of each sample's flip rate, and any nearest other class."""
        if self.pattern == "random":
            return np.ones(len(X)), None
        if self.pattern == "quadrant":
            weights = np.asarray(self.quadrant_weights, dtype=float)
            if weights.shape != (4,) or not (np.isfinite(weights) & (weights >= 0)).all():
                raise ValueError(
                    "quadrant_weights needs four numbers, none negative, but it is "
                    f"{self.quadrant_weights!r}."
                )
            return weights[self.quadrants_(X)], None

        center, rows = self.means_.mean(axis=0), np.arange(len(X))
        products = (self.means_ - center) @ self.coef_.T
        scores = (X - center) @ self.coef_.T - np.diag(products) / 2
        own_score = scores[rows, labels]
        scores[rows, labels] = -np.inf
        nearest = scores.argmax(axis=1)
        squares = np.diag(products) + np.diag(products)[:, None] - 2 * products
        gap = np.sqrt(squares[labels, nearest].clip(min=_MIN_DIVISOR))  # between the two means
        z = (scores[rows, nearest] - own_score) / gap
        if self.pattern == "boundary":
            return z, nearest
        t = z + gap / 2
        return (t > self.cutoff if self.pattern == "truncated" else t.clip(min=0)), nearest

    def _compute_probability(self, covariate: np.ndarray, strength: np.ndarray) -> np.ndarray:
        if self.pattern == "exponential":
            probability = -np.expm1(-strength * covariate**2 / 2)
        elif self.pattern == "boundary":
            distance = covariate / np.maximum(strength, _MIN_DIVISOR)
            probability = (strength > 0) * np.exp(-(distance**2) / 2) / 2
        else:
            probability = np.minimum(strength * covariate, 1)
        return np.asarray(probability)

    def _solve_strength(self, covariate: np.ndarray, rate: float) -> float:
        """Return the strength at which the mean probability of a flip is `rate`."""
        if rate == 0:
            return 0.0

        def compute_mean_rate(log_strength: float) -> float:
            return float(self._compute_probability(covariate, np.exp(log_strength)).mean())

        bounds = -_MAX_LOG_STRENGTH, _MAX_LOG_STRENGTH
        min_rate, max_rate = map(compute_mean_rate, bounds)
        if not min_rate - _RATE_TOLERANCE <= rate <= max_rate:
            raise ValueError(
                f"On these samples, {self.pattern!r} noise can flip from {min_rate:.1%} to "
                f"{max_rate:.1%} of the labels, but rate={rate:g}. Change rate or pattern."
            )
        if rate == max_rate and self.pattern in ("random", "truncated"):
            return 1.0
        rate = max(rate, min_rate)
        return float(np.exp(brentq(lambda value: compute_mean_rate(value) - rate, *bounds)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _fit_discriminant(X: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the class means and the discriminant coefficients, whatever the covariance's rank."""
    means = np.array([X[labels == k].mean(axis=0) for k in range(labels.max() + 1)])
    scale = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
    within = (X - means[labels]) / scale
    # Shrinkage keeps the classes from collapsing onto their means where features are many.
    covariance = ledoit_wolf(within, assume_centered=True)[0] + _RIDGE * np.eye(len(scale))
    return means, np.linalg.solve(covariance, ((means - means.mean(axis=0)) / scale).T).T / scale
