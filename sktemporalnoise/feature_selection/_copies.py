"""Remove duplicated rows, which leak their labels, but keep rows that are equal by chance."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from .._data import MISSING, sample_rows
from ._neighbors import count_levels, normalize_features

_MIN_CONTINUOUS_LEVELS = 30
_MIN_Z_SCORE = 3  # of the sign test for duplicates
# With fewer combinations of levels for each row, independent rows are often equal.
_MIN_COMBINATIONS_PER_ROW = 10
# A value this many times more frequent than the median one, such as a zero amount, is no duplicate.
_MAX_RELATIVE_FREQUENCY = 10


def select_independent_rows(
    X: np.ndarray, labels: np.ndarray, random_state: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """Return the labelled rows and their labels, with one row for each set of duplicates.

    Equal rows are duplicates if they share their label significantly more often than nearest
    distinct rows do. Rows that are equal through rounding do not.
    """
    X, labels = X[labels != MISSING], labels[labels != MISSING]
    distinct, groups, sizes = np.unique(X, axis=0, return_inverse=True, return_counts=True)
    repeated = np.flatnonzero(sizes > 1)
    if not len(repeated) or _is_categorical(distinct, len(X)):
        return X, labels

    by_group = np.lexsort([random_state.random(len(X)), groups])
    starts = np.cumsum(sizes) - sizes
    first_rows, tested = by_group[starts], sample_rows(repeated)
    points = normalize_features(distinct, random_state)
    index = NearestNeighbors(n_neighbors=min(2, len(points))).fit(points)
    nearest_labels = labels[first_rows[index.kneighbors(points[tested])[1][:, -1]]]
    first_labels, second_labels = labels[first_rows[tested]], labels[by_group[starts[tested] + 1]]
    signs = (first_labels == second_labels).astype(int) - (first_labels == nearest_labels)
    if signs.sum() <= _MIN_Z_SCORE * np.sqrt(np.abs(signs).sum()):
        return X, labels

    keep = sizes[groups] > _MAX_RELATIVE_FREQUENCY * np.median(sizes[repeated])
    keep[first_rows] = True
    keep |= ~np.isin(labels, labels[keep])  # Every class keeps a row.
    return X[keep], labels[keep]


def _is_categorical(distinct: np.ndarray, n_samples: int) -> bool:
    """Return whether the features are discrete, with few combinations for `n_samples` rows."""
    levels = count_levels(distinct)
    discrete = (levels < _MIN_CONTINUOUS_LEVELS) | (distinct == distinct.round()).all(axis=0)
    few_combinations = np.log(levels).sum() < np.log(_MIN_COMBINATIONS_PER_ROW * n_samples)
    return bool(discrete.all() and few_combinations)
