"""Find samples that lie far from the bulk, before any model is fitted.

A likelihood cannot reveal them: a high-leverage outlier pulls the fit until its residual is small.
"""

import numpy as np
from sklearn.utils import gen_batches

from .._data import estimate_median_and_spread, sample_rows

# The share of the samples that is assumed to be clean: one minus the breakdown point.
INLIER_SHARE = 2 / 3
_MIN_CUTOFF = 3.5  # standard deviations
_MAX_ROWS = 2000  # from which directions are estimated
_N_INITIAL_DIRECTIONS = 16  # each of: far points, other points and principal axes
_N_POWER_ITERATIONS = 8
_MIN_ROWS_PER_DIRECTION = 4  # with fewer, every point is extreme along some direction
_SIMILAR_DISTANCE_RATIO = 1.5


def estimate_center_and_scale(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's median and robust standard deviation; the latter is 1 if constant."""
    center, spread = estimate_median_and_spread(X, INLIER_SHARE)
    return center, np.where(spread > 0, spread, 1)


def compute_outlyingness(points: np.ndarray) -> np.ndarray:
    """Return each point's robust distance from the centre, scaled and clipped to 1 in the bulk."""
    center, scale = estimate_center_and_scale(points)
    Z = (points - center) / scale
    distance = np.abs(Z).max(axis=1)
    # A sparse column, such as a rare category, is skewed without any outlier.
    dense = compute_inlier_quantile(np.abs(sample_rows(Z))) > 0

    near = Z[sample_rows(np.flatnonzero(distance <= _compute_cutoff(distance)), _MAX_ROWS)]
    directions = _find_skewed_directions(near * dense)
    center, scale = estimate_center_and_scale(sample_rows(Z, _MAX_ROWS) @ directions)
    directions, center = directions / scale, center / scale
    for rows in gen_batches(len(Z), _MAX_ROWS):
        along = np.abs(directions.T @ Z[rows].T - center[:, None]).max(axis=0, initial=0)
        distance[rows] = np.maximum(distance[rows], along)
    return np.asarray(distance / _compute_cutoff(distance)).clip(min=1)


def suppress_far_weights(distance: np.ndarray) -> np.ndarray:
    """Return a weight of 1 where the outlyingness is 1, and almost 0 elsewhere.

    No weight is exactly 0, so a coefficient that depends only on far points is still estimated.
    """
    return np.where(distance > 1, 1e-4 * distance**-4.0, 1)


def find_contaminated_points(
    distance: np.ndarray, is_outlier: np.ndarray, excess: float
) -> np.ndarray:
    """Mark the far points at whose distance the outlier share exceeds the bulk's by `excess`."""
    far, outlying = np.sort(distance[distance > 1]), np.sort(distance[(distance > 1) & is_outlier])
    ends = np.array([distance / _SIMILAR_DISTANCE_RATIO, distance * _SIMILAR_DISTANCE_RATIO])
    n_far, n_outlying = (np.diff(np.searchsorted(d, ends), axis=0)[0] for d in (far, outlying))
    min_share = is_outlier[distance == 1].mean() + excess
    return np.asarray((distance > 1) & (n_outlying >= np.maximum(2, min_share * n_far)))


def _compute_cutoff(distance: np.ndarray) -> float:
    return max(_MIN_CUTOFF, float(compute_inlier_quantile(distance)))


def compute_inlier_quantile(values: np.ndarray) -> np.ndarray:
    """Return the value, in each column, that `INLIER_SHARE` of the rows do not exceed."""
    rank = int(INLIER_SHARE * len(values))
    return np.asarray(np.partition(values, rank, axis=0)[rank])


def _find_skewed_directions(Z: np.ndarray) -> np.ndarray:
    """Return, as columns, directions along which a group of points is displaced.

    Once the points are whitened, such a group is no farther out than the others, but it skews
    them. A power iteration on the third moments maximises the skewness of each direction.
    """
    U, singular, Vt = np.linalg.svd(Z - Z.mean(axis=0), full_matrices=False)
    rank = min((singular > 1e-8 * singular.max(initial=0)).sum(), len(Z) // _MIN_ROWS_PER_DIRECTION)
    whitened = U[:, :rank]
    by_norm = np.argsort((whitened**2).sum(axis=1))
    seeds = np.r_[
        by_norm[:: max(len(Z) // _N_INITIAL_DIRECTIONS, 1)], by_norm[-_N_INITIAL_DIRECTIONS:]
    ]
    directions = np.hstack([whitened[seeds].T, np.eye(rank)[:, :_N_INITIAL_DIRECTIONS]])
    for _ in range(_N_POWER_ITERATIONS):
        directions = whitened.T @ (whitened @ directions) ** 2
        directions /= np.linalg.norm(directions, axis=0).clip(min=1e-300)
    return np.asarray(Vt[:rank].T / singular[:rank] @ np.hstack([directions, np.eye(rank)]))
