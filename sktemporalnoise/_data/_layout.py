"""The caller's arrangement of the steps: flatten it, subset it and restore it."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal, cast

import numpy as np
from scipy import sparse

from .._utils import StepsArray, Table, _safe_indexing
from ._arrays import concatenate_arrays, convert_to_array, count_dimensions

type Kind = Literal["rows", "dense", "list", "object"]


@dataclass(frozen=True, eq=False)
class Layout:
    """The arrangement of some sequences."""

    kind: Kind  # independent rows, one array of sequences, or a list or object array of them
    widths: np.ndarray  # each sequence's number of steps, padding included
    lengths: np.ndarray  # each sequence's number of real steps

    @cached_property
    def offsets(self) -> np.ndarray:
        """Sequence `s` holds the real steps `offsets[s]:offsets[s + 1]`."""
        return np.concatenate([[0], np.cumsum(self.lengths)])

    @cached_property
    def padded(self) -> bool:
        """Whether any sequence has padding."""
        return bool((self.lengths < self.widths).any())

    @property
    def n_steps(self) -> int:
        """The number of real steps."""
        return int(self.offsets[-1])

    def get_sequence_indices(self) -> np.ndarray:
        """Return the sequence of each real step."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    def get_step_indices(self) -> np.ndarray:
        """Return the index of each real step in its sequence."""
        index = np.arange(self.n_steps)
        index -= np.repeat(self.offsets[:-1], self.lengths)
        return index

    def find_sequences(self, steps: np.ndarray | int | np.integer) -> np.ndarray:
        """Return the sequence of each of some real steps."""
        return np.asarray(np.searchsorted(self.offsets, steps, side="right") - 1)

    def describe_step(self, step: int | np.integer) -> str:
        """Return the location of a real step, for an error message."""
        sequence = self.find_sequences(step)
        return f"step {step - self.offsets[sequence]} of sequence {sequence}"

    def is_real(self) -> np.ndarray:
        """Return, for each step including padding, whether it is real."""
        runs = np.column_stack([self.lengths, self.widths - self.lengths]).ravel()
        return np.repeat(np.tile([True, False], len(self.lengths)), runs)

    def mark_padding(self, blank: np.ndarray) -> Layout:
        """Return the layout whose padding is the `blank` steps that end a sequence."""
        if self.kind == "rows" or not blank.any():
            return self
        ends = np.cumsum(self.widths)
        filled = np.concatenate([[-1], np.flatnonzero(~blank)])
        last = filled[np.searchsorted(filled, ends) - 1]
        return Layout(self.kind, self.widths, np.maximum(last + 1 - (ends - self.widths), 0))

    def split_sequences(self, starts: np.ndarray) -> Layout:
        """Return the layout in which `starts`, steps inside sequences, begin new sequences."""
        if len(starts) == 0:
            return self
        indices = np.searchsorted(self.offsets, starts)
        lengths = np.diff(np.insert(self.offsets, indices, starts))
        padding = np.insert(self.widths - self.lengths, indices - 1, 0)
        return Layout("list", lengths + padding, lengths)

    def drop_padding(self, values: np.ndarray) -> np.ndarray:
        """Return the rows of the real steps, given one for each step including padding."""
        return values[self.is_real()] if self.padded else values

    def align_steps(self, per_step: object, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Flatten an input with one value for each step: those at real steps, those at padding."""
        return self.split_padding(*flatten_steps(per_step, name), name)

    def split_padding(
        self, other: Layout, values: np.ndarray, name: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """Do as `align_steps` does, given the result of `flatten_steps`."""
        if np.array_equal(other.widths, self.lengths):
            return values, values[:0]
        if np.array_equal(other.widths, self.widths):
            real = self.is_real()
            return values[real], values[~real]
        if other.kind == "rows" and self.kind != "rows":
            raise ValueError(
                f"{name} needs one value for each step, with shape (n_sequences, n_steps), but its "
                f"shape is {values.shape}. To give a whole sequence one value, use np.repeat("
                f"{name}[:, None], n_steps, axis=1); for a single recording, use {name}[None]."
            )
        if len(other.widths) != len(self.widths):
            raise ValueError(
                f"Found inconsistent numbers of samples: {name} has {len(other.widths)} "
                f"sequences where {len(self.widths)} are expected."
            )
        sequence = np.flatnonzero(other.widths != self.widths)[0]
        raise ValueError(
            f"{name} needs one value for each step, but has {other.widths[sequence]} for sequence "
            f"{sequence}, which has {self.widths[sequence]} steps."
        )

    def broadcast_to_steps(self, data: object, name: str) -> np.ndarray:
        """Return each real step's value, from one for each sequence or for each step."""
        given, values = flatten_steps(data, name)
        if given.kind != "rows":
            return self.split_padding(given, values, name)[0]
        if len(values) != len(self.lengths):
            raise ValueError(
                f"{name} needs one value for each of the {len(self.lengths)} sequences, or shape "
                f"(n_sequences, n_steps), but its shape is {values.shape}."
            )
        return values.repeat(self.lengths)

    def read_sample_weight(self, sample_weight: object) -> np.ndarray:
        """Return each real step's weight, from one for each sequence or for each step."""
        weights = self.broadcast_to_steps(sample_weight, "sample_weight").astype(float)
        weights = np.ma.filled(weights, np.nan)
        if (invalid := ~np.isfinite(weights) | (weights < 0)).any():
            raise ValueError(
                f"sample_weight must be finite and non-negative, but it is {weights[invalid][0]} "
                f"at {self.describe_step(invalid.argmax())}."
            )
        if not weights.any():
            raise ValueError("sample_weight is zero at every step. At least one must be positive.")
        return weights

    def restore_layout(self, values: np.ndarray, fill: object = np.ma.masked) -> StepsArray:
        """Arrange one row for each real step as the input was, with `fill` at the padding."""
        if self.padded:
            full = np.zeros((self.widths.sum(), *values.shape[1:]), dtype=values.dtype)
            if fill is np.ma.masked or np.ma.isMaskedArray(values):
                full = np.ma.masked_array(full)
            real = self.is_real()
            full[real], full[~real] = values, fill
            values = full
        if self.kind == "rows":
            return values
        if self.kind == "dense":
            return values.reshape(len(self.widths), self.widths[0], *values.shape[1:])
        parts = split_rows(values, np.append(0, self.widths.cumsum()))
        return parts if self.kind == "list" else np.fromiter(parts, object, len(parts))


def get_ragged_kind(data: object) -> Kind | None:
    """Return "list" or "object" if `data` is that kind of container of sequences."""
    if isinstance(data, list | tuple):
        return "list" if count_dimensions(data) > 1 else None
    return "object" if getattr(data, "ndim", None) == 1 and count_dimensions(data) > 1 else None


def list_sequences(data: Table) -> list[Table]:
    """Return the entries along the first axis of an array, or of a ragged container."""
    return list(data)


def flatten_steps(per_step: object, name: str) -> tuple[Layout, np.ndarray]:
    """Put an input with one value for each step (labels, times, a mask) end to end.

    Returns its layout, which has no padding, and a 1-D array, which may be masked.
    """
    if sparse.issparse(per_step):
        raise TypeError(f"{name} is sparse, but needs to be dense: pass {name}.toarray().")
    if kind := get_ragged_kind(per_step):
        parts = [convert_to_array(part) for part in list_sequences(per_step)]
        for part in parts:
            _check_dimensions(part.ndim + 1, (2,), name)
        widths = np.array([len(part) for part in parts])
        return Layout(kind, widths, widths), concatenate_arrays(parts)
    values = convert_to_array(per_step)
    _check_dimensions(values.ndim, (1, 2), name)
    widths = np.full(len(values), values.shape[1] if values.ndim == 2 else 1)
    return Layout("dense" if values.ndim == 2 else "rows", widths, widths), values.reshape(-1)


def find_run_edges(*keys: np.ndarray, breaks: np.ndarray | int = 0) -> np.ndarray:
    """Return the edges of the runs in which every key is constant, split at the indices `breaks`.

    Run `r` holds the entries `edges[r]:edges[r + 1]`.
    """
    is_edge = np.zeros(len(keys[0]) + 1, dtype=bool)
    is_edge[0] = is_edge[breaks] = is_edge[-1] = True
    for key in keys:
        is_edge[1:-1] |= key[1:] != key[:-1]
    return np.flatnonzero(is_edge)


def split_rows(table: Table, offsets: np.ndarray) -> list[Table]:
    """Cut an array, series or data frame into the row ranges between consecutive `offsets`."""
    rows: Table = getattr(table, "iloc", table)
    return [rows[start:stop] for start, stop in pairwise(offsets.tolist())]


def take_sequences[T](data: T, indices: np.ndarray) -> T:
    """Return some sequences of X, or of any per-sequence or per-step input. None stays None."""
    return data if data is None else cast(T, _safe_indexing(data, indices))


def _check_dimensions(ndim: int, allowed: tuple[int, ...], name: str) -> None:
    if ndim not in allowed:
        hint = " If it is one-hot encoded, pass y.argmax(axis=-1)." * (name == "y" and ndim == 3)
        raise ValueError(
            f"{name} needs one value for each step, with shape (n_sequences, n_steps), but it has "
            f"{ndim} dimensions.{hint}"
        )
