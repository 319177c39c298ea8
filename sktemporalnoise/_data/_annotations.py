"""The labels of several annotators, stored sparsely."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .._utils import Table
from ._arrays import (
    check_same_columns,
    concatenate_arrays,
    convert_to_array,
    count_dimensions,
    wrap_frame,
)
from ._labels import MISSING, find_labelled
from ._layout import Layout, get_ragged_kind, list_sequences

# Bounds the temporary masks, so that memory follows the labels present.
_CHUNK_CELLS = 2**20
# One annotator wins all ties in a block of this many steps, so that runs of labels stay whole.
_TIE_BLOCK_STEPS = 32
_GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True, eq=False)
class Annotations:
    """One entry for each label that is present, sorted by step and then by annotator."""

    names: np.ndarray  # (n_annotators,)
    steps: np.ndarray  # indices of real steps, the sequences lying end to end
    annotators: np.ndarray  # indices into `names`
    labels: np.ndarray  # class indices
    trusted: np.ndarray

    def take_entries(self, entries: np.ndarray) -> Annotations:
        """Return the entries that a mask or an array of indices selects."""
        fields = self.steps, self.annotators, self.labels, self.trusted
        return Annotations(self.names, *(values[entries] for values in fields))

    def compute_plurality(self, layout: Layout) -> np.ndarray:
        """Return each real step's trusted label, else its most frequent one, else `MISSING`.

        A tie goes to an annotator chosen by a hash of the step and of the rank of their name.
        """
        keys = self.steps * (int(self.labels.max(initial=0)) + 1) + self.labels
        _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
        name_rank = self.names.astype(str).argsort().argsort()[self.annotators]
        tie_breaker = (self.steps // _TIE_BLOCK_STEPS + 1) * (name_rank + 1) * _GOLDEN_RATIO % 1
        scores = counts[inverse] + tie_breaker + self.trusted * (len(self.names) + 1)
        best_scores = np.zeros(layout.n_steps)
        np.maximum.at(best_scores, self.steps, scores)
        wins = scores == best_scores[self.steps]
        plurality = np.full(layout.n_steps, MISSING, dtype=self.labels.dtype)
        plurality[self.steps[wins]] = self.labels[wins]
        if (conflicts := self.trusted & (self.labels != plurality[self.steps])).any():
            step = self.steps[conflicts][0]
            names = self.names[self.annotators[self.trusted & (self.steps == step)]]
            raise ValueError(
                f"trusted marks conflicting labels at {layout.describe_step(step)}, from the "
                f"annotators {names.tolist()}. Give trusted the shape of y, and mark one of them."
            )
        return plurality


@dataclass(frozen=True, eq=False)
class SparseCells:
    """The filled cells of an input with an annotator axis, sorted by row and then by column."""

    layout: Layout  # of the input, without its annotator axis
    names: np.ndarray  # (n_annotators,)
    column_names: list[Sequence[Hashable] | None]  # of each sequence that is a data frame
    rows: np.ndarray  # steps of `layout`
    columns: np.ndarray  # indices into `names`
    values: np.ndarray

    @property
    def keys(self) -> np.ndarray:
        """The flat index of each cell."""
        return np.asarray(self.rows * len(self.names) + self.columns)


def has_annotator_axis(data: object) -> bool:
    """Return whether a per-step input has a last axis with one column for each annotator."""
    return count_dimensions(data) == 3


def read_cells(
    data: object, name: str, missing_label: object, like: SparseCells | None = None
) -> SparseCells:
    """Find the cells that are not missing. Given `like`, match the columns with its columns."""
    kind = get_ragged_kind(data)
    parts: Sequence[Table]
    if kind is None and not (like and any(like.column_names)):
        array = convert_to_array(data)
        widths, parts = np.full(len(array), array.shape[1]), [array.reshape(-1, array.shape[2])]
    else:
        parts = [
            part if (frame := wrap_frame(part)) is None else frame for part in list_sequences(data)
        ]
        widths = np.array([len(part) for part in parts])
    column_names = [getattr(part, "columns", None) for part in parts]
    if like and any(like.column_names):
        column_names = [
            own or other for own, other in zip(column_names, like.column_names, strict=False)
        ]
    names = like.names.tolist() if like else column_names[0] or range(np.shape(parts[0])[1])
    index_of = {column: index for index, column in enumerate(names)}

    chunks: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
    first_row = 0
    for sequence, (part, columns) in enumerate(zip(parts, column_names, strict=False)):
        matrix = convert_to_array(part)
        if columns is not None and columns != names:
            check_same_columns(columns, names, name, sequence)
        if matrix.shape[1:] != (len(names),):
            raise ValueError(
                f"{name} needs the same {len(names)} annotator columns in every sequence, but "
                f"sequence {sequence} has shape {matrix.shape}. Add columns of missing labels."
            )
        indices = np.array([index_of[column] for column in columns or names])
        chunks += _iter_filled_cells(matrix, first_row, indices, missing_label)
        first_row += len(matrix)
    rows, indices, values = (concatenate_arrays(list(field)) for field in zip(*chunks, strict=True))
    order = np.argsort(rows * len(names) + indices, kind="stable")
    return SparseCells(
        Layout(kind or "dense", widths, widths),
        np.array(names, dtype=None if isinstance(names, range) else object),
        column_names,
        rows[order],
        indices[order],
        values[order],
    )


def _iter_filled_cells(
    matrix: np.ndarray, first_row: int, column_indices: np.ndarray, missing_label: object
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    size = max(1, _CHUNK_CELLS // max(1, matrix.shape[1]))
    for start in range(0, max(1, len(matrix)), size):
        values = matrix[start : start + size].ravel()
        filled = np.flatnonzero(find_labelled(values, missing_label))
        rows, columns = np.divmod(filled, matrix.shape[1])
        yield rows + (first_row + start), column_indices[columns], np.asarray(values)[filled]


def refuse_one_hot(cells: SparseCells) -> None:
    """Raise if most labelled steps have a single 1 among 0s, and no step has two."""
    if len(cells.names) < 2 or not np.isin(cells.values, (0, 1)).all():
        return
    label_counts = np.bincount(cells.rows)
    labelled = label_counts > 0
    one_counts = np.bincount(cells.rows, cells.values.astype(float))[labelled]
    is_dense = (label_counts[labelled] == len(cells.names)).all()
    if is_dense and one_counts.max(initial=0) == 1 and one_counts.mean() > 0.5:
        raise ValueError(
            f"The last axis of y is for annotators, but no two of its {len(cells.names)} columns "
            "are ever 1 at the same step. If it is one-hot encoded, pass y.argmax(axis=-1)."
        )
