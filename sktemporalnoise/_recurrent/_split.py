"""Cut the training data into windows, and choose each network's validation windows."""

from dataclasses import dataclass

import numpy as np

from .._data import MISSING, LabelledSequences, Windows
from ..model_selection._assignment import assign_folds

# With fewer sequences than this, they are cut into shorter windows, so that folds can be formed.
_MIN_WINDOWS = 16
# A single network validates on one of this many folds. An ensemble has one fold per member.
_SINGLE_NETWORK_FOLDS = 10
# A network that sees too few labels of a class cannot predict them, and attributes them to noise.
_MAX_VALIDATION_SHARE = 2 / 3
# Noise would have spread a class beyond a range of steps that holds less of all labels than this.
_MAX_LOCALIZED_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class WindowSplit:
    """The windows that have labels, and the member of the ensemble that validates on each."""

    windows: Windows
    label_counts: np.ndarray
    folds: np.ndarray  # a member's index, or `n_members` if all members train on the window
    n_members: int

    def __getitem__(self, rows: np.ndarray | slice) -> WindowSplit:
        return WindowSplit(
            self.windows[rows], self.label_counts[rows], self.folds[rows], self.n_members
        )

    @property
    def is_validation(self) -> np.ndarray:
        """Whether some member validates on each window."""
        return self.folds < self.n_members


def split_windows(
    data: LabelledSequences, window_size: int, n_members: int, rng: np.random.Generator | None
) -> WindowSplit:
    """Assign groups or else windows to validation folds. Without `rng`, there are no folds."""
    while True:
        windows = Windows.from_offsets(data.offsets, window_size)
        counts = np.add.reduceat(data.labels != MISSING, windows.starts, dtype=np.intp)
        if rng is None or np.count_nonzero(counts) >= _MIN_WINDOWS or window_size == 1:
            break
        window_size = max(1, int(windows.lengths[counts > 0].max()) * 2 // 3)
    split = WindowSplit(windows, counts, np.full(len(windows), n_members), n_members)
    # Groups leave nothing to validate on if there is only one, or each has a class of its own.
    for units in (data.groups, np.arange(len(windows)).repeat(windows.lengths)):
        if rng is not None and units is not None and not split.is_validation.any():
            split.folds[:] = _assign_members(data.labels, units, n_members, rng)[
                units[windows.starts]
            ]
            split.folds[counts == 0] = n_members
    return split[counts > 0]


def _assign_members(
    labels: np.ndarray, units: np.ndarray, n_members: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the member that validates on each unit, or `n_members` for none."""
    n_folds = n_members if n_members > 1 else _SINGLE_NETWORK_FOLDS
    folds = assign_folds(labels, units, n_folds, rng).clip(max=n_members)
    units, labels = units[labels != MISSING], labels[labels != MISSING]
    n_classes, step_folds = int(labels.max()) + 1, folds[units]
    cells = np.bincount(step_folds * n_classes + labels, minlength=(n_members + 1) * n_classes)
    counts = cells.reshape(-1, n_classes)
    is_concentrated = counts > _MAX_VALIDATION_SHARE * counts.sum(axis=0)
    folds[units[is_concentrated[step_folds, labels]]] = n_members
    return folds


def find_localized_classes(labels: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return whether each step's class is confined to one sequence and a small share of the labels.

    Such labels are taken as true. Otherwise Q would explain them as rare errors.
    """
    steps = np.flatnonzero(labels != MISSING)
    present, is_localized = labels[steps], np.zeros(len(labels), dtype=bool)
    for label in range(present.max() + 1):
        is_label = present == label
        first, last = is_label.argmax(), len(steps) - 1 - is_label[::-1].argmax()
        sequences = offsets.searchsorted(steps[[first, last]], side="right")
        if sequences[0] == sequences[1] and last - first < _MAX_LOCALIZED_SHARE * len(steps):
            is_localized[steps[is_label]] = True
    return is_localized
