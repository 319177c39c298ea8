"""Standardise and decorrelate the network's input, whatever its units and outliers."""

import numpy as np

from .._data import ClippingScaler, Sequences, sample_rows
from .._utils import compile_kernel
from ..nn._product import add_product

# In standard deviations. Beyond it, values are compressed logarithmically instead of clipped: a
# sentinel of -9999 maps to -15, and small classes far from the rest remain distinguishable.
_LINEAR_RANGE = 8.0
# Added to the variance of each principal component, so that none is amplified more than sixfold.
_MIN_VARIANCE = 0.03
# From this number on, decorrelating a step takes longer than training on it.
_MAX_DECORRELATED_FEATURES = 256


def fit_scaler(X: Sequences) -> ClippingScaler:
    """Fit to a sample, so that a memory map is not copied, and to the extremes that it misses."""
    sample = X.take_steps(sample_rows(np.arange(X.layout.n_steps)))
    if (sample == sample[0]).all(axis=0).any():  # A feature is constant, or a rare event.
        extremes = [(chunk.min(axis=0), chunk.max(axis=0)) for chunk in X.iter_chunks()]
        sample = np.concatenate([sample, *extremes])
    return ClippingScaler(limit=float(np.finfo(float).max)).fit(sample)


def fit_decorrelation(X: Sequences, scaler: ClippingScaler, n_units: int) -> np.ndarray | None:
    """Return the matrix that raises the variance of each minor principal component towards 1.

    Gradient descent is slow to learn from the differences of correlated features. Major components
    are left as they are, since they often carry the classes. A new subject may differ along any
    component, and amplifying that would mislead the network. So the gain vanishes unless the
    independent sequences or groups, `n_units`, far outnumber the features.
    """
    if X.n_features >= min(n_units, _MAX_DECORRELATED_FEATURES):
        return None
    sample = scale_features(X.take_steps(sample_rows(np.arange(X.layout.n_steps))), scaler)
    variances, axes = np.linalg.eigh(
        np.einsum("ti,tj->ij", sample, sample, dtype=float) / len(sample)
    )
    gains = (variances + _MIN_VARIANCE + X.n_features / n_units).clip(max=1) ** -0.5
    return np.ascontiguousarray(axes * gains @ axes.T, np.float32)


def scale_features(
    X: np.ndarray, scaler: ClippingScaler | None, decorrelation: np.ndarray | None = None
) -> np.ndarray:
    """Return the network's input for X, which has shape (n_steps, n_features)."""
    if scaler is None:
        return np.require(X, np.float32, ["C", "W"])
    scaled = _standardize_rows(
        np.require(X, float, ["C", "W"]), scaler.mean_, scaler.scale_, scaler.limit
    )
    if decorrelation is None:
        return scaled
    decorrelated = np.zeros(scaled.shape, np.float32)
    matrix = decorrelation.ravel().reshape(scaled.shape[1], scaled.shape[1])  # Checks the size.
    add_product(decorrelated, scaled, matrix, decorrelated)
    return decorrelated


@compile_kernel
def _standardize_rows(
    X: np.ndarray, mean: np.ndarray, scale: np.ndarray, limit: float
) -> np.ndarray:
    scaled = np.empty((len(X), len(mean)), np.float32)
    factors = 1 / scale
    for t in range(len(X)):
        n_outliers = 0
        for j in range(len(mean)):  # This loop vectorises, and the next is rarely needed.
            scaled[t, j] = value = (X[t, j] - mean[j]) * factors[j]
            n_outliers += abs(value) > _LINEAR_RANGE
        for j in range(len(mean) if n_outliers else 0):
            value = (X[t, j] - mean[j]) * factors[j]
            if abs(value) > _LINEAR_RANGE:
                excess = np.log(min(abs(value), limit) / _LINEAR_RANGE)
                scaled[t, j] = np.copysign(_LINEAR_RANGE + excess, value)
    return scaled
