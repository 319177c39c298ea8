"""Find each row's nearest neighbours, independently of units and ties."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtri
from scipy.stats import rankdata
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import scale
from sklearn.utils import gen_batches

# An exact search takes quadratic time in more than a few dimensions. There, a larger table is
# partitioned at random, and a row's neighbours come from its own part.
MAX_PART_ROWS = 4096
_MAX_UNPARTITIONED_FEATURES = 3
# A k-d tree is faster than brute force if it has this many rows for each orthant.
_TREE_ROWS_PER_ORTHANT = 64
_JITTER = 0.05  # divided by the number of levels, so a small fraction of the gap between them
_BATCH_VALUES = 2**17  # fits in the processor's cache


def compute_normal_scores(values: np.ndarray) -> np.ndarray:
    """Replace each value by the normal quantile of its rank in its column."""
    return np.asarray(ndtri(rankdata(values, axis=0) / (len(values) + 1)))


def count_levels(X: np.ndarray) -> np.ndarray:
    """Return each feature's number of distinct values."""
    return np.asarray(1 + (np.diff(np.sort(X, axis=0), axis=0) > 0).sum(axis=0))


def normalize_features(X: np.ndarray, random_state: np.random.RandomState) -> np.ndarray:
    """Rank-transform the features, which preserves their information, and break ties at random."""
    # Ties broken by index would follow the row order, which often follows the labels. On a lattice,
    # every ball would also grow along the feature with the marginally shortest step.
    levels = count_levels(X)
    jitter = np.where(levels < len(X), _JITTER / levels, 0)
    points = scale(compute_normal_scores(X)) + jitter * random_state.standard_normal(X.shape)
    return np.asarray(points)


def find_neighbors(Z: np.ndarray, count: int) -> np.ndarray:
    """Return up to `count` neighbours of each row, nearest first, without the row itself."""
    n_parts = math.ceil(len(Z) / max(MAX_PART_ROWS, 2 * count + 2))
    if n_parts == 1 or Z.shape[1] <= _MAX_UNPARTITIONED_FEATURES:
        return _find_exact_neighbors(Z, count)
    neighbors = np.empty((len(Z), count), dtype=np.int32)
    for rows in np.array_split(np.random.default_rng(0).permutation(len(Z)), n_parts):
        neighbors[rows] = rows[_find_exact_neighbors(Z[rows], count)]
    return neighbors


def _find_exact_neighbors(Z: np.ndarray, count: int) -> np.ndarray:
    count = min(count, len(Z) - 1)
    if Z.shape[1] <= np.log2(len(Z) / _TREE_ROWS_PER_ORTHANT):
        query = KDTree(Z).query
    else:
        query = NearestNeighbors(algorithm="brute").fit(Z).kneighbors
    neighbors = np.empty((len(Z), count), dtype=np.int32)
    for rows in _generate_batches(len(Z), count):
        found = query(Z[rows], count + 1)[1]
        # Rounding can move a row from the front of its own list, or out of it.
        is_self = found == np.arange(rows.start, rows.stop)[:, None]
        is_self[:, -1] |= ~is_self.any(axis=1)
        neighbors[rows] = found[~is_self].reshape(-1, count)
    return neighbors


def find_neighbors_without_each_feature(
    Z: np.ndarray, shortlist: np.ndarray, count: int
) -> Iterator[np.ndarray]:
    """Leave out each feature in turn, and yield the `count` nearest of each row's shortlist."""
    columns, batches = np.ascontiguousarray(Z.T), _generate_batches(*shortlist.shape)
    distances = np.zeros(shortlist.shape)
    for rows in batches:
        for x in columns:
            distances[rows] += (x.take(shortlist[rows]) - x[rows, None]) ** 2
    for x in columns:
        nearest = []
        for rows in batches:
            order = np.argsort(distances[rows] - (x.take(shortlist[rows]) - x[rows, None]) ** 2)
            nearest.append(np.take_along_axis(shortlist[rows], order[:, :count], axis=1))
        yield np.concatenate(nearest)


def _generate_batches(n_rows: int, n_columns: int) -> list[slice]:
    return list(gen_batches(n_rows, max(1, _BATCH_VALUES // n_columns)))
