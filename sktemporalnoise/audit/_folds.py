"""Decide what each fold of an audit holds out, and arrange the data for an estimator to match."""

from itertools import pairwise
from numbers import Integral

import numpy as np
from sklearn.model_selection import PredefinedSplit

from .._data import MISSING, Layout, list_sequences, read_steps, take_sequences
from .._utils import Table
from ..model_selection._assignment import assign_step_folds, cut_blocks
from ..model_selection._folds import SequenceBatch, Split, get_sequence_steps, split_sequences
from ._steps import AuditedSteps

# A classifier that has seen less of a class's labels than this can't assess the others.
_MIN_TRAINING_SHARE = 0.2
# Nor can it learn a class from fewer labels than this.
_MIN_TRAINING_LABELS = 5


def split_steps(steps: AuditedSteps, cv: object, rng: np.random.Generator) -> list[Split]:
    """Return the training and held-out steps of each fold that has two classes to learn from."""
    if isinstance(cv, Integral):
        splits = list(PredefinedSplit(assign_step_folds(steps, int(cv), rng)).split())
    else:
        blocks, n_splits = steps.layout, getattr(cv, "n_splits", 0)
        if steps.groups is None and n_splits > len(blocks.lengths):
            blocks = cut_blocks(steps.labels, blocks, n_splits)
        placeholder = np.zeros((len(blocks.lengths), 1))
        splits = [
            (get_sequence_steps(blocks, np.sort(train)), get_sequence_steps(blocks, np.sort(test)))
            for train, test in split_sequences(
                cv, placeholder, blocks, steps.labels, steps.group_names
            )
        ]
    usable = [
        (train, test)
        for train, test in splits
        if len(test) and np.count_nonzero(count_classes(steps, train)) > 1
    ]
    if not usable:
        raise ValueError(
            f"Each of the {len(splits)} training folds has at most 1 class with cv={cv!r}; at "
            "least 2 are required. Omit groups and cv, so that sequences can be cut into blocks."
        )
    return usable


def count_classes(steps: AuditedSteps, indices: np.ndarray | slice) -> np.ndarray:
    """Return the number of labels of each class at some steps."""
    labels = steps.labels[indices]
    return np.bincount(labels[labels != MISSING], minlength=len(steps.classes))


def find_unlearned_labels(steps: AuditedSteps, splits: list[Split]) -> np.ndarray:
    """Return whether each label's training fold has too few labels of its class to assess it."""
    is_unlearned, totals = steps.labels != MISSING, count_classes(steps, slice(None))
    min_counts = np.maximum(_MIN_TRAINING_SHARE * totals, _MIN_TRAINING_LABELS)
    for train, test in splits:
        is_unlearned[test] &= (count_classes(steps, train) < min_counts)[steps.labels[test]]
    return np.asarray(is_unlearned)


def find_block_starts(layout: Layout, splits: list[Split]) -> np.ndarray:
    """Return the steps at which a fold starts or ends within a sequence."""
    edges = [test[np.diff(test, prepend=-2) > 1] for _, test in splits]
    edges += [test[np.diff(test, append=layout.n_steps + 1) > 1] + 1 for _, test in splits]
    return np.setdiff1d(np.concatenate(edges), layout.offsets)


def arrange_folds(
    steps: AuditedSteps, batch: SequenceBatch, splits: list[Split]
) -> tuple[SequenceBatch, list[Split], list[np.ndarray]]:
    """Return the input of a classifier of sequences, its splits, and their held-out steps."""
    blocks, starts = steps.layout, find_block_starts(steps.layout, splits)
    if steps.table is not None:
        if len(starts):
            batch = batch._replace(times=steps.table.scatter_steps(steps.get_local_times()))
        rows = steps.table.rows
        return batch, [(rows[train], rows[test]) for train, test in splits], [t for _, t in splits]
    if len(starts):
        batch, blocks = _cut_into_blocks(steps, batch, starts)
    nonempty = np.flatnonzero(blocks.lengths)
    last_steps = blocks.offsets[nonempty + 1] - 1
    splits = [
        (nonempty[np.isin(last_steps, train)], nonempty[np.isin(last_steps, test)])
        for train, test in splits
    ]
    return batch, splits, [get_sequence_steps(blocks, test) for _, test in splits]


def _cut_into_blocks(
    steps: AuditedSteps, batch: SequenceBatch, starts: np.ndarray
) -> tuple[SequenceBatch, Layout]:
    """Make each block a sequence of its own, whose steps keep their times and plurality labels."""
    X: list[Table] = []
    for x, (first, end) in zip(
        list_sequences(batch.X), pairwise(steps.layout.offsets), strict=True
    ):
        start = 0
        for stop in [*(starts[(first < starts) & (starts < end)] - first), end - first]:
            # Steps with no features would pass for padding at a block's end: they start the next.
            block = take_sequences(x, np.arange(start, stop))
            if length := stop > start and read_steps([block])[0].n_steps:
                X.append(take_sequences(x, np.arange(start, start + length)))
                start += length
    lengths = np.array([len(x) for x in X])
    blocks = Layout("list", lengths, lengths)
    y = np.ma.masked_array(steps.classes[steps.labels], steps.labels == MISSING)
    trusted = None if batch.trusted is None else blocks.restore_layout(steps.trusted)
    times = blocks.restore_layout(steps.get_local_times())
    return SequenceBatch(X, blocks.restore_layout(y), times, trusted), blocks
