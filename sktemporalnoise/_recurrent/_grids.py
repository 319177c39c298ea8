"""The times at which a known or a per-step Q is stored."""

import numpy as np

from .._data import MISSING, LabelledSequences
from .._noise_model import TimeGrid

_MIN_LABELS_PER_CLASS = 10
# Every update optimises all free matrices, so their number and total size bound its time.
_MAX_BINS, _MAX_FREE_ENTRIES = 100_000, 2**24
# 32 MB of matrices.
_MAX_KNOWN_ENTRIES = 2**22


def make_fine_grid(data: LabelledSequences) -> TimeGrid:
    """Return a knot for each distinct time, as far as memory allows."""
    max_knots = _MAX_KNOWN_ENTRIES // len(data.classes) ** 2
    return TimeGrid.from_positions(data.clock, data.positions, max_knots)


def make_bin_grid(data: LabelledSequences, temporal: bool, n_bins: int | str | None) -> TimeGrid:
    """Return a knot for each distinct time or, if they have too few labels, for bins of them."""
    if not temporal:
        return TimeGrid.from_positions(data.clock, data.positions, 1)
    n_classes, n_labels = len(data.classes), int(np.count_nonzero(data.labels != MISSING))
    limit, n_times = (
        min(_MAX_BINS, _MAX_FREE_ENTRIES // n_classes**2),
        len(np.unique(data.positions)),
    )
    if isinstance(n_bins, str):
        max_bins = min(n_labels / (_MIN_LABELS_PER_CLASS * n_classes), limit)
        # Bins are far wider than their labels require, so that each spans many runs of classes.
        n_knots = n_times if n_times <= max_bins else max(1, round((max_bins / 2) ** 0.5))
    else:
        n_knots = min(n_bins or n_times, n_times)
    if n_knots > limit:
        raise ValueError(
            f"n_bins={n_bins} gives {n_knots:,} matrices of {n_classes} classes, above the limit "
            f"of {limit:,}. Pool neighbouring times with n_bins='auto', or use TenorClassifier."
        )
    return TimeGrid.from_positions(data.clock, data.positions, n_knots)
