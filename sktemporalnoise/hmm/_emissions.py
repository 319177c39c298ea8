"""The density of the features in each state: a mixture of Student-t distributions.

Features have shape (n_features, n_steps) here and are read in blocks that fit the cache, so that
numpy's inner loops are long however few the features.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

# Above 2, so that the covariance exists. Infinity gives the Gaussian distribution.
_DEGREES_OF_FREEDOM = (2.5, 4.0, 6.0, 10.0, 20.0, 40.0, np.inf)
_BLOCK_VALUES = 2**16
_MIN_BLOCK_STEPS = 128
# Far smaller component shares would be denormal numbers, on which arithmetic is slow.
_MIN_LOG_SHARE = -200.0
# Smaller memberships do not affect the choice of the degrees of freedom.
_MIN_MEMBERSHIP = 1e-4
# A feature may have this many distinct sentinel values at each end, if it has many other values.
_MAX_SENTINELS = 3
_VALUES_PER_SENTINEL = 8
# How far a valid value may lie beyond the range of the training values, in multiples of it.
_RANGE_MARGIN = 3.0


def estimate_feature_limits(X: np.ndarray) -> np.ndarray:
    """Return the lowest valid value, the median and the highest valid value of each column.

    A sentinel such as -9999 is one distinct value however often it occurs, whereas a rare class
    has many however distant it is. Quantiles of all values would confuse the two.
    """
    limits = np.empty((3, X.shape[1]))
    for index, column in enumerate(X.T):
        distinct = np.unique(column).astype(float)
        n_trimmed = min(_MAX_SENTINELS, len(distinct) // _VALUES_PER_SENTINEL)
        low, high = distinct[[n_trimmed, -1 - n_trimmed]]
        low, high = low - _RANGE_MARGIN * (high - low), high + _RANGE_MARGIN * (high - low)
        limits[:, index] = low, np.median(column[(low <= column) & (column <= high)]), high
    return limits


def impute_invalid_values(X: np.ndarray, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return X transposed, with medians for invalid values, and each step's share of valid ones."""
    features, (low, median, high) = X.T.astype(float, order="C"), limits[..., None]
    is_invalid = (features < low) | (features > high)
    np.copyto(features, median, where=is_invalid)
    return features, 1 - is_invalid.sum(axis=0) / len(features)


class Density(NamedTuple):
    """The mixtures' values at some steps."""

    log_density: np.ndarray  # (n_steps, n_states)
    shares: np.ndarray  # (n_states, n_components, n_steps): of each state's density
    distances: np.ndarray  # likewise: squared Mahalanobis distances under the scale matrices


@dataclass(frozen=True, eq=False)
class Mixtures:
    """The emission densities. Diagonal covariances lack the last axis."""

    weights: np.ndarray  # (n_states, n_components)
    means: np.ndarray  # (n_states, n_components, n_features)
    covariances: np.ndarray  # (n_states, n_components, n_features, n_features)
    degrees_of_freedom: float

    @cached_property
    def _whitening(self) -> tuple[np.ndarray, np.ndarray]:
        """Each scale matrix's inverse Cholesky factor, and the log of weight times determinant."""
        scales = self.covariances * (1 - 2 / self.degrees_of_freedom)
        if scales.ndim == 3:
            factors = scales[..., None] ** -0.5
            return factors, np.log(self.weights[..., None]) + np.log(factors).sum(axis=2)
        factors = np.linalg.inv(np.linalg.cholesky(scales))
        log_determinants = np.log(np.einsum("...ii->...i", factors)).sum(axis=2)
        return factors, (np.log(self.weights) + log_determinants)[..., None]

    def compute_density(self, features: np.ndarray, valid_share: np.ndarray) -> Density:
        """Evaluate the mixtures on the result of `impute_invalid_values`."""
        factors, constants = self._whitening
        distances, shares = np.ones((2, *self.weights.shape, features.shape[1]))
        log_density = np.empty((features.shape[1], len(self.weights)))
        for steps, residuals in _iter_residuals(features, self.means):
            white = factors * residuals if self.covariances.ndim == 3 else factors @ residuals
            distances[..., steps] = block = np.einsum("skft,skft->skt", white, white)
            joint = constants + _compute_log_t(block, len(features), self.degrees_of_freedom)
            if joint.shape[1] > 1:
                peak = joint.max(axis=1, keepdims=True)
                joint = np.exp(np.maximum(joint - peak, _MIN_LOG_SHARE))
                total = joint.sum(axis=1, keepdims=True)
                shares[..., steps], joint = joint / total, peak + np.log(total)
            log_density[steps] = (joint[:, 0] * valid_share[steps]).T
        return Density(log_density, shares, distances)


def fit_mixtures(
    features: np.ndarray,
    membership: np.ndarray,
    distances: np.ndarray,
    min_scale: np.ndarray,
    diagonal: bool,
) -> Mixtures:
    """Return the M-step's mixtures, with no scale below `min_scale` in any direction.

    `membership` is each step's weight in each component: (n_states, n_components, n_steps).
    `distances` are those under the previous mixtures, and reduce the weight of outliers.
    """
    n_features, is_member = len(features), membership > _MIN_MEMBERSHIP
    member_weights, member_distances = membership[is_member], distances[is_member]
    dof = max(
        _DEGREES_OF_FREEDOM,
        key=lambda dof: member_weights @ _compute_log_t(member_distances, n_features, dof),
    )
    weights = membership * (1 + n_features / dof) / (1 + distances / dof)
    totals = np.maximum(weights.sum(axis=2, keepdims=True), 1e-250)
    means = weights @ features.T / totals
    scatter = np.zeros((*means.shape, 1 if diagonal else n_features))
    for steps, residuals in _iter_residuals(features, means):
        block = weights[:, :, None, steps]
        scatter += residuals**2 @ block.mT if diagonal else (residuals * block) @ residuals.mT
    # Dividing by the outlier weights, not the memberships, has the same fixed point and is faster.
    scatter /= totals[..., None]
    if diagonal:
        scales = np.maximum(scatter[..., 0], min_scale**2)
    else:
        unit = np.outer(min_scale, min_scale)
        variances, axes = np.linalg.eigh(scatter / unit)
        scales = (axes * np.maximum(variances, 1)[..., None, :]) @ axes.mT * unit
    masses = membership.sum(axis=2) + 1e-10
    return Mixtures(masses / masses.sum(axis=1, keepdims=True), means, scales / (1 - 2 / dof), dof)


def _compute_log_t(distances: np.ndarray, n_features: int, dof: float) -> np.ndarray:
    """Return the log-density of the standard Student-t distribution at some squared norms."""
    if dof == np.inf:
        return np.asarray(-(n_features * np.log(2 * np.pi) + distances) / 2)
    exponent = (dof + n_features) / 2
    constant = gammaln(exponent) - gammaln(dof / 2) - n_features / 2 * np.log(dof * np.pi)
    return np.asarray(constant - exponent * np.log(1 + distances / dof))


def _iter_residuals(features: np.ndarray, means: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield blocks of steps, and their features minus each mean: (*means.shape, n_block_steps)."""
    size = max(_MIN_BLOCK_STEPS, _BLOCK_VALUES // means.size)
    for start in range(0, features.shape[1], size):
        steps = slice(start, start + size)
        yield steps, features[:, steps] - means[..., None]
