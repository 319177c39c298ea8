"""Assign whole units of steps to folds. Every internal split in the package comes from here."""

import numpy as np

from .._data import MISSING, LabelledSteps, Layout, Windows

# Several blocks spread each fold over a recording, so that every fit sees all of its stages.
_BLOCKS_PER_FOLD = 4
# Shorter blocks would cost the models more context than they gain in balance.
_MIN_BLOCK_LABELS = 100


def cut_blocks(labels: np.ndarray, layout: Layout, n_folds: int) -> Layout:
    """Split the sequences that hold too large a share of the labels to balance `n_folds` folds."""
    labelled = np.flatnonzero(labels != MISSING)
    max_labels = max(
        -(-len(labelled) // (_BLOCKS_PER_FOLD * n_folds)),
        min(_MIN_BLOCK_LABELS, len(labelled) // n_folds),
    )
    label_offsets = np.searchsorted(labelled, layout.offsets)
    starts = Windows.from_offsets(label_offsets, max_labels).starts
    return layout.split_sequences(labelled[starts[~np.isin(starts, label_offsets)]])


def assign_step_folds(data: LabelledSteps, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """Return each step's fold, keeping together groups, else sequences, else blocks of them."""
    units = data.groups
    if units is None or np.ptp(units[data.labels != MISSING]) == 0:
        units = cut_blocks(data.labels, data.layout, n_folds).get_sequence_indices()
    n_labelled_units = len(np.unique(units[data.labels != MISSING]))
    return np.asarray(assign_folds(data.labels, units, min(n_folds, n_labelled_units), rng)[units])


def assign_folds(
    labels: np.ndarray, units: np.ndarray, n_folds: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the fold of each unit, at random but stratified by the unit's rarest class.

    `units` numbers from 0 what each step must stay with: its group, sequence, window or row. With
    fewer labelled units than `n_folds`, the last folds get no label. The result is the `test_fold`
    of a `PredefinedSplit`. `StratifiedGroupKFold` would take seconds for 10,000 units.
    """
    labelled = labels != MISSING
    has_class = np.zeros((units.max() + 1, labels.max() + 1), dtype=bool)
    has_class[units[labelled], labels[labelled]] = True
    class_rank = has_class.sum(axis=0).argsort(kind="stable").argsort()
    stratum = np.where(has_class, class_rank, len(class_rank)).min(axis=1, initial=len(class_rank))
    return np.lexsort([rng.random(len(stratum)), stratum]).argsort() % n_folds
