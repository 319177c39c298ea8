"""Read X, in any layout, without copying a dense array."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from .._utils import Table
from ._arrays import count_dimensions, find_missing, unmask_array, wrap_frame
from ._frames import (
    concatenate_sequence_frames,
    iter_columns,
    read_numeric_columns,
    reorder_columns,
    take_masked_rows,
)
from ._layout import Layout, get_ragged_kind, list_sequences

# A few megabytes.
_CHUNK_VALUES = 2**21


@dataclass(frozen=True, eq=False)
class Sequences:
    """Validated features. Steps are numbered end to end, and padding has no number."""

    layout: Layout
    _values: np.ndarray  # (n_sequences, width, d) if dense, else (1, sum of widths, d)

    @property
    def n_features(self) -> int:
        """The number of features."""
        return int(self._values.shape[2])

    @cached_property
    def _padding_before(self) -> np.ndarray:
        padding = self.layout.widths - self.layout.lengths
        return np.asarray(np.cumsum(padding) - padding)

    def replace_layout(self, layout: Layout) -> Self:
        """Return the same steps in a layout from `Layout.split_sequences`."""
        return replace(self, layout=layout)

    def take_steps(self, steps: np.ndarray) -> np.ndarray:
        """Read the features of some steps, with shape `(*steps.shape, n_features)`."""
        if self.layout.padded:
            steps = steps + self._padding_before[self.layout.find_sequences(steps)]
        if self._values.flags.c_contiguous:
            return self._values.reshape(-1, self.n_features).take(steps, axis=0)
        return np.asarray(self._values[np.divmod(steps, self._values.shape[1])])

    def iter_chunks(self) -> Iterator[np.ndarray]:
        """Read every real step in order, a few megabytes at a time."""
        size = max(1, _CHUNK_VALUES // self.n_features)
        for start in range(0, self.layout.n_steps, size):
            yield self.take_steps(np.arange(start, min(start + size, self.layout.n_steps)))

    def to_array(self) -> np.ndarray:
        """Return every real step, with shape (n_steps, n_features). This may be a view of X."""
        return self.layout.drop_padding(self._values.reshape(-1, self.n_features))


def read_features(
    X: object, estimator: BaseEstimator | None = None, *, reset: bool = False
) -> Sequences:
    """Validate X and find its padding.

    Given an estimator, record the features on it (`reset=True`) or compare them with those
    recorded. A 2-D X is read as independent rows, which have no padding.
    """
    layout, table = _read_table(X, None if reset else getattr(estimator, "feature_names_in_", None))
    if estimator is not None:
        _check_fitted_layout(estimator, layout, table, reset)
    names, values = convert_to_numbers(table)
    options = {"ensure_all_finite": False, "estimator": estimator, "input_name": "X"}
    values = check_array(values, allow_nd=layout.kind == "dense", **options)
    if 0 in values.shape:
        raise ValueError(f"X has no steps or no features: its shape is {values.shape}.")
    stored = Sequences(layout, values if layout.kind == "dense" else values[None])
    sequences = stored.replace_layout(_find_padding(stored, names))
    if estimator is not None:
        sample = values[0] if layout.kind == "dense" else table
        validate_data(estimator, sample, reset=reset, skip_check_array=True)
    return sequences


def read_steps(X: object, feature_names: np.ndarray | None = None) -> tuple[Layout, Table]:
    """Return X's layout and its real steps as one table, with the values unchecked.

    This serves wrappers, whose estimators may take text, missing values or named columns. The
    columns of a list of data frames are put in the order of `feature_names`.
    """
    layout, table = _read_table(X, feature_names)
    if layout.kind == "rows":
        return layout, X
    if layout.kind == "dense":
        table = table.reshape(layout.n_steps, table.shape[2])
    blank = np.ones(layout.n_steps, dtype=bool)
    for _, column in iter_columns(table):
        blank[blank] = find_missing(column[blank])
        if not blank.any():
            return layout, table
    layout = layout.mark_padding(blank)
    return layout, take_masked_rows(table, layout.is_real())


def _read_table(X: object, feature_names: np.ndarray | None) -> tuple[Layout, Table]:
    """Return X's layout without padding, and X as one array or data frame."""
    if kind := get_ragged_kind(X):
        parts = list_sequences(X)
        if any(count_dimensions(part) > 1 for part in parts):
            widths = np.array([len(part) for part in parts])
            frame = concatenate_sequence_frames(parts)
            if frame is None:
                return Layout(kind, widths, widths), _concatenate_sequences(parts)
            return Layout(kind, widths, widths), reorder_columns(frame, feature_names).to_native()
        if len(lengths := {np.size(part) for part in parts}) > 1:
            raise ValueError(
                "Each sequence of X needs shape (n_steps, n_features), but they are 1-D, of sizes "
                f"{min(lengths)} to {max(lengths)}. For one feature, pass [x[:, None] for x in X]."
            )
    table: Table = X if sparse.issparse(X) or wrap_frame(X) is not None else unmask_array(X)
    n_rows, *other_sizes = table.shape or (0,)
    if len(other_sizes) > 2:
        raise ValueError(
            f"X needs shape (n_sequences, n_steps, n_features), but it has {len(table.shape)} "
            "dimensions. To merge the last ones, pass X.reshape(*X.shape[:2], -1)."
        )
    is_dense = len(other_sizes) == 2
    widths = np.full(n_rows, other_sizes[0] if is_dense else 1)
    return Layout("dense" if is_dense else "rows", widths, widths), table


def _concatenate_sequences(sequences: Sequence[object]) -> np.ndarray:
    parts = [unmask_array(part) for part in sequences]
    for index, part in enumerate(parts):
        if part.ndim != 2 or part.shape[1:] != parts[0].shape[1:]:
            raise ValueError(
                "Each sequence of X needs shape (n_steps, n_features), with the same features, but "
                f"sequence 0 has shape {parts[0].shape} and sequence {index} has {part.shape}. "
                "If the steps are on the second axis, pass [x.T for x in X]."
            )
    return np.concatenate(parts)


def convert_to_numbers(table: Table) -> tuple[Sequence[Hashable], Table]:
    """Return the names of the features, and their values."""
    if (frame := wrap_frame(table)) is not None:
        return frame.columns, read_numeric_columns(list(frame.iter_columns()), frame.columns)
    names = range(table.shape[-1] if table.ndim else 0)
    if table.dtype.kind in "biufc" or table.ndim < 2:  # left to `check_array`
        return names, table
    columns = list(table.reshape(-1, len(names)).T)
    return names, read_numeric_columns(columns, names).reshape(table.shape)


def _check_fitted_layout(
    estimator: BaseEstimator, layout: Layout, table: Table, reset: bool
) -> None:
    name, shape = type(estimator).__name__, table.shape
    if reset:
        estimator._fitted_on_sequences = layout.kind != "rows"
    elif layout.kind == "rows" and estimator._fitted_on_sequences:
        raise ValueError(
            f"{name} was fitted on sequences, but X is {len(shape)}-D. X needs shape "
            "(n_sequences, n_steps, n_features): for a single recording, pass X[None] or [X]."
        )
    elif layout.kind == "dense" and shape[2] != estimator.n_features_in_ == shape[1]:
        raise ValueError(
            f"X has {shape[2]} features, but {name} is expecting {shape[1]} features as input. "
            "If X is (n_sequences, n_features, n_steps), pass X.transpose(0, 2, 1)."
        )


def _find_padding(stored: Sequences, names: Sequence[Hashable]) -> Layout:
    """Return the layout in which trailing steps with every feature NaN are padding."""
    has_nan, blank = np.zeros((2, stored.layout.n_steps), dtype=bool)
    stop = 0
    for chunk in stored.iter_chunks():
        start, stop = stop, stop + len(chunk)
        if np.isfinite(chunk).all():
            continue
        if len(infinite := np.argwhere(np.isinf(chunk))):
            step, feature = infinite[0]
            raise ValueError(
                f"Input X contains infinity, first at {stored.layout.describe_step(start + step)}, "
                f"in feature {names[feature]!r}. Replace it with a number or NaN."
            )
        is_nan = np.isnan(chunk)
        has_nan[start:stop], blank[start:stop] = is_nan.any(axis=1), is_nan.all(axis=1)
    layout = stored.layout.mark_padding(blank)
    if len(steps := np.flatnonzero(has_nan & layout.is_real())):
        feature = int(np.isnan(stored.take_steps(steps[:1])).argmax())
        raise ValueError(
            f"Input X contains NaN, first at {stored.layout.describe_step(steps[0])}, in feature "
            f"{names[feature]!r}. Only padding (trailing "
            "steps with every feature NaN) may be NaN. Impute the rest, for example with "
            "make_pipeline(PerStep(SimpleImputer()), estimator)."
        )
    if layout.n_steps == 0:
        raise ValueError("Input X contains only NaN: every step is padding.")
    return layout
