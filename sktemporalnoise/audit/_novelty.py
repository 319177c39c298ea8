"""Find the recordings whose features are unlike the others', where no classifier is reliable."""

import numpy as np
from scipy.spatial.distance import cdist

from .._data import ClippingScaler, Layout, iter_columns, read_steps, sample_rows
from .._noise_model import sum_by_index
from .._utils import Table
from ._steps import AuditedSteps

# A recording is novel if it is this many times further from its neighbours than is typical, and at
# least this many standard deviations of a step within its class.
_MIN_RELATIVE_DISTANCE, _MIN_DISTANCE = 4.0, 0.5
# The second neighbour, since two recordings with the same fault can share a fold.
_NEIGHBOR_RANK = 2
_MAX_REFERENCES, _CHUNK_SIZE = 512, 4096
# The mean of fewer steps is mostly chance.
_MIN_STEPS = 20


def read_numeric_features(X: Table, steps: AuditedSteps) -> np.ndarray | None:
    """Return the columns of X that are numeric and finite throughout, if there are any."""
    if X is None:
        return None
    excluded = [] if steps.table is None else steps.table.columns
    numeric = [
        np.asarray(column)
        for index, (_, column) in enumerate(iter_columns(read_steps(X)[1]))
        if index not in excluded and column.dtype.kind in "biuf" and np.isfinite(column).all()
    ]
    if not numeric:
        return None
    return np.column_stack(numeric)[slice(None) if steps.table is None else steps.table.rows]


def find_novel_steps(features: np.ndarray, predicted: np.ndarray, layout: Layout) -> np.ndarray:
    """Return whether each step is in a sequence whose features have an unusual offset or gain.

    A sequence is summarised by the mean and spread of its features around the mean of each step's
    predicted class, so that neither its labels nor its mix of classes makes it novel.
    """
    is_long, is_novel = layout.lengths >= _MIN_STEPS, np.zeros(len(layout.lengths), dtype=bool)
    if is_long.sum() > 2 * _NEIGHBOR_RANK:
        residuals = ClippingScaler().fit(features).transform(features)
        counts = np.bincount(predicted).clip(min=1)[:, None]
        residuals -= (sum_by_index(residuals, predicted, len(counts)) / counts)[predicted]
        residuals /= sample_rows(residuals).std(axis=0).clip(min=0.1)
        sequences, sizes = layout.get_sequence_indices(), layout.lengths[is_long, None]
        means, squares = (
            sum_by_index(values, sequences, len(is_long))[is_long] / sizes
            for values in (residuals, residuals**2)
        )
        distances = _measure_isolation(
            np.hstack([means, np.sqrt((squares - means**2).clip(min=0))])
        )
        threshold = max(_MIN_RELATIVE_DISTANCE * float(np.median(distances)), _MIN_DISTANCE)
        is_novel[is_long] = distances > threshold
    return is_novel.repeat(layout.lengths)


def _measure_isolation(points: np.ndarray) -> np.ndarray:
    """Return the distance to a neighbour among evenly spaced references, itself included."""
    references = sample_rows(points, _MAX_REFERENCES)
    return np.concatenate(
        [
            np.partition(cdist(chunk, references), _NEIGHBOR_RANK, axis=1)[:, _NEIGHBOR_RANK]
            for chunk in np.split(points, range(_CHUNK_SIZE, len(points), _CHUNK_SIZE))
        ]
    )
