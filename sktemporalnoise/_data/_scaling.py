"""Estimate each feature's location and scale in the presence of outliers and sentinel values."""

from typing import Self

import numpy as np
from scipy.special import ndtri
from sklearn.base import BaseEstimator, TransformerMixin

# Estimates a standard deviation to about 1%.
_SAMPLE_SIZE = 4096
# Up to 10% of the values may be outliers. A larger mode, such as a minority class, sets the scale.
_INLIER_SHARE = 0.9
# In standard deviations: no Gaussian sample reaches it, so clean data is standardised as usual.
_OUTLIER_DISTANCE = 8.0
# Relative to the location, a smaller spread is floating-point rounding.
_ROUNDING_ERROR = 1e-14


def sample_rows(X: np.ndarray, max_rows: int = _SAMPLE_SIZE) -> np.ndarray:
    """Return at most `max_rows` rows, deterministically, without aliasing any period of X."""
    if len(X) <= max_rows:
        return X
    return X[np.random.default_rng(0).choice(len(X), max_rows, replace=False, shuffle=False)]


def estimate_median_and_spread(
    X: np.ndarray, inlier_share: float = _INLIER_SHARE
) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's median and a quantile estimate of its standard deviation.

    The estimate is the `inlier_share` quantile of the absolute deviations, scaled for a Gaussian.
    In a sparse column it is at least the typical nonzero deviation, so it is 0 only for a constant.
    """
    sample = sample_rows(X).astype(float)
    median = np.median(sample, axis=0)
    deviations = np.abs(sample - median)
    rank = int(inlier_share * len(sample))
    spread = np.partition(deviations, rank, axis=0)[rank] / ndtri((1 + inlier_share) / 2)
    for column in np.flatnonzero((deviations == 0).mean(axis=0) > 0.5):
        # Distinct values, so that a sentinel counts once however often it occurs. The first is 0.
        distinct = np.unique(np.abs(X[:, column] - median[column]))
        spread[column] = max(spread[column], distinct[len(distinct) // 2])
    return median, np.where(spread > _ROUNDING_ERROR * np.abs(median), spread, 0)


class ClippingScaler(TransformerMixin, BaseEstimator):
    """Standardise validated features by the moments of their inliers, and clip the outliers.

    `limit` is the largest absolute value that `transform` returns. `mean_` and `scale_` have one
    entry for each feature. A constant feature has an infinite `scale_`, and is mapped to 0.
    """

    def __init__(self, limit: float = _OUTLIER_DISTANCE) -> None:
        self.limit = limit

    def fit(self, X: np.ndarray, y: object = None) -> Self:
        """Estimate the moments from finite X of shape (n_rows, n_features)."""
        X = np.asarray(X)
        median, spread = estimate_median_and_spread(X)
        deviations = sample_rows(X) - median
        inliers = np.abs(deviations) <= _OUTLIER_DISTANCE * spread
        deviations = np.where(inliers, deviations, 0)
        inlier_counts = inliers.sum(axis=0).clip(min=1)
        offset = deviations.sum(axis=0) / inlier_counts
        variance = ((deviations - offset) ** 2 * inliers).sum(axis=0) / inlier_counts
        self.mean_ = median + offset
        # The lower bound scales a rare indicator like a balanced one, and does not magnify it.
        self.scale_ = np.where(spread > 0, np.maximum(np.sqrt(variance), spread / 2), np.inf)
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        """Return the standardised features as float64. They are on the last axis of X."""
        standardized: np.ndarray = np.asarray(X) - self.mean_
        standardized /= self.scale_
        return standardized.clip(-self.limit, self.limit, out=standardized)


class LogTailScaler(ClippingScaler):
    """Append, for each feature with outliers, the signed `log1p` of the part that was clipped.

    A linear model can then ignore sentinel values, and still separate small, distant classes.
    """

    def fit(self, X: np.ndarray, y: object = None) -> Self:
        """Estimate the moments, and record the features with outliers in `tail_columns_`."""
        super().fit(X)
        is_outlier = np.abs(np.asarray(X) - self.mean_) > self.limit * self.scale_
        self.tail_columns_ = np.flatnonzero(is_outlier.any(axis=0))
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        """Return the clipped features, followed by one column for each of `tail_columns_`."""
        clipped, columns = super().transform(X), self.tail_columns_
        standardized = (np.asarray(X)[:, columns] - self.mean_[columns]) / self.scale_[columns]
        excess = standardized - clipped[:, columns]
        return np.hstack([clipped, np.sign(excess) * np.log1p(np.abs(excess))])
