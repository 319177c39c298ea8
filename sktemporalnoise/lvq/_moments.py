"""Standardise the features of a stream, robustly and in constant memory."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._data import ClippingScaler
from .._utils import compile_kernel

# Running moments cannot identify outliers until they are accurate, so the first rows are buffered.
_WARMUP_ROWS = 1000
_OUTLIER_DISTANCE = 5.0  # in standard deviations; larger values are compressed logarithmically
# An outlier enters the moments at this many standard deviations. The scale then follows a sustained
# shift, but stays bounded while under 1 / 2**2 of the values are outliers.
_OUTLIER_INFLUENCE = 2.0


@dataclass(eq=False)
class Moments:
    """The running mean and variance of each feature, with a bound on the influence of outliers."""

    origin: np.ndarray  # subtracted first, so that a constant feature is exactly 0
    mean: np.ndarray
    variance: np.ndarray
    count: int
    warmup_rows: np.ndarray | None = None  # every row so far, while a stream is short
    outlier_distance: float = _OUTLIER_DISTANCE

    @classmethod
    def from_rows(cls, X: np.ndarray, *, streaming: bool) -> Self:
        """Estimate the moments of the inliers of X."""
        scaler = ClippingScaler().fit(X)
        variance = np.where(np.isinf(scaler.scale_), 0, scaler.scale_**2)
        warmup_rows = X.copy() if streaming and len(X) < _WARMUP_ROWS else None
        return cls(scaler.mean_, np.zeros(X.shape[1]), variance, len(X), warmup_rows)

    @property
    def scale(self) -> np.ndarray:
        """The standard deviations; 0 for features that vary only by rounding."""
        deviation = np.sqrt(self.variance)
        return np.where(deviation > 1e-14 * np.abs(self.origin), deviation, 0)

    def add_rows(self, X: np.ndarray) -> Moments:
        """Return the moments that include the rows of X."""
        if self.warmup_rows is not None:
            return self.from_rows(np.concatenate([self.warmup_rows, X]), streaming=True)
        shift, squares = _compute_batch_moments(
            X, self.origin, self.mean, self.scale, self.outlier_distance
        )
        count = self.count + len(X)
        share = len(X) / count
        variance = (1 - share) * (self.variance + share * shift**2) + squares / count
        mean = self.mean + share * shift
        return Moments(self.origin, mean, variance, count, None, self.outlier_distance)

    def standardize_rows(self, X: np.ndarray) -> np.ndarray:
        """Centre and scale X, and compress its outliers."""
        scale = self.scale
        factor = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
        return _standardize_with_log_tails(
            X, self.origin + self.mean, factor, self.outlier_distance
        )

    def restore_units(self, Z: np.ndarray) -> np.ndarray:
        """Invert `standardize_rows`."""
        clipped = Z.clip(-self.outlier_distance, self.outlier_distance)
        expanded = clipped + np.sign(Z) * np.expm1(np.abs(Z - clipped))
        return np.asarray(self.origin + self.mean + expanded * self.scale)


@compile_kernel
def _compute_batch_moments(
    X: np.ndarray, origin: np.ndarray, mean: np.ndarray, scale: np.ndarray, outlier_distance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of `X - origin - mean` and its summed squared deviations, by Welford."""
    shift, squares = np.zeros(X.shape[1]), np.zeros(X.shape[1])
    for i in range(len(X)):
        share = 1 / (i + 1)
        for k in range(X.shape[1]):
            value = X[i, k] - origin[k] - mean[k]
            if scale[k] > 0 and abs(value) > outlier_distance * scale[k]:
                value = np.copysign(_OUTLIER_INFLUENCE * scale[k], value)
            deviation = value - shift[k]
            shift[k] += share * deviation
            squares[k] += (1 - share) * deviation**2
    return shift, squares


@compile_kernel
def _standardize_with_log_tails(
    X: np.ndarray, center: np.ndarray, factor: np.ndarray, limit: float
) -> np.ndarray:
    """Return `(X - center) * factor`, with any excess over `limit` replaced by its `log1p`."""
    Z = np.empty(X.shape)
    for i in range(len(X)):
        for k in range(X.shape[1]):
            z = (X[i, k] - center[k]) * factor[k]
            Z[i, k] = z if abs(z) <= limit else np.copysign(limit + np.log1p(abs(z) - limit), z)
    return Z
