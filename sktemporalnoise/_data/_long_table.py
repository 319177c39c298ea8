"""Order the rows of a long table, which has one row for each step, into sequences."""

import datetime as dt
from collections.abc import Hashable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Self

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array

from .._utils import Interval, Period, StepsLike, Table
from ._arrays import (
    convert_to_array,
    count_dimensions,
    encode_ids,
    unmask_array,
    wrap_frame,
    wrap_series,
)
from ._frames import read_numeric_columns
from ._layout import Layout, flatten_steps, split_rows, take_sequences
from ._time_checks import find_gaps
from ._times import convert_to_floats, infer_time_dtype, read_duration

type ColumnKey = str | int

TABLE_CONSTRAINTS: dict[str, list[object]] = {
    "sequence": [str, Integral, list, None],
    "time": [str, Integral, None],
    "max_gap": [str, dt.timedelta, np.timedelta64, Interval(Real, 0, None, closed="neither"), None],
}


@dataclass(frozen=True, eq=False)
class RowOrder:
    """How the rows of a long table form sequences. Steps are numbered end to end."""

    rows: np.ndarray  # (n_steps,): each step's index in the table
    layout: Layout
    ids: np.ndarray | None  # (n_sequences,); tuples if several columns name a sequence
    times: StepsLike | None  # (n_steps,): an array or, if zoned, a DatetimeIndex or series
    columns: list[int]  # the indices of the sequence and time columns

    def split_steps(self, per_step: object) -> list[StepsLike]:
        """Cut an array, index or data frame with one row for each step into sequences."""
        return split_rows(per_step, self.layout.offsets)

    def gather_steps(self, per_row: object, name: str) -> np.ndarray:
        """Put one value for each row of the table into the order of the steps."""
        layout, values = flatten_steps(per_row, name)
        self._check_row_count(len(layout.widths), name)
        self._check_row_count(len(values), name)
        return values.take(self.rows)

    def arrange_rows(self, per_row: object, name: str) -> list[StepsLike] | None:
        """Return sequences, given a value or annotator columns for each row. None stays None."""
        if per_row is None:
            return None
        frame = wrap_frame(per_row)
        table: Table = per_row if frame is not None else convert_to_array(per_row)
        if len(table.shape) != 2 or table.shape[1] == 1:
            return self.split_steps(self.gather_steps(table, name))
        self._check_row_count(len(table), name)
        return self.split_steps(take_sequences(table, self.rows))

    def scatter_steps(self, per_step: np.ndarray) -> np.ndarray:
        """Put one result for each step into the order of the table's rows."""
        per_row = np.empty_like(per_step)
        per_row[self.rows] = per_step
        return per_row

    def split_at_gaps(self, can_end: np.ndarray) -> Self:
        """Start a new sequence at each gap in time that follows a step marked in `can_end`."""
        if self.times is None:
            return self
        starts = find_gaps(convert_to_floats(self.times)[1], self.layout)
        layout = self.layout.split_sequences(starts[can_end[starts - 1]])
        return replace(self, layout=layout, ids=None)

    def _check_row_count(self, count: int, name: str) -> None:
        if count != len(self.rows):
            raise ValueError(
                f"Found inconsistent numbers of samples: {name} needs one value for each of the "
                f"table's {len(self.rows)} rows, but has {count}."
            )


class LongTable:
    """The columns of a data frame of any library, or of a 2-D array."""

    def __init__(self, data: Table) -> None:
        self.frame = wrap_frame(data)
        self.native: Table = _read_array(data) if self.frame is None else data
        self.n_rows, n_columns = self.native.shape
        self.names: list[Hashable] = list(
            range(n_columns) if self.frame is None else self.frame.columns
        )

    def find_column(self, key: ColumnKey, parameter: str) -> tuple[int | None, object]:
        """Return a column's index, or None for a level of a pandas index, and its values.

        As in scikit-learn, an integer is a position and a string is a name.
        """
        n_columns = len(self.names)
        if not isinstance(key, str):
            if not -n_columns <= key < n_columns:
                raise ValueError(
                    f"{parameter}={key} is past the table's columns (n_features={n_columns})."
                )
            return key % n_columns, self._get_column(key % n_columns)
        if key in self.names:
            return self.find_column(self.names.index(key), parameter)
        index = None if self.frame is None else nw.maybe_get_index(self.frame)
        if index is None or key not in index.names:
            raise ValueError(
                f"{parameter}={key!r} is not among the table's columns, which start with "
                f"{self.names[:20]}. Give array columns by position. A ColumnTransformer keeps "
                "the names with verbose_feature_names_out=False and set_output(transform='pandas')."
            )
        return None, index.get_level_values(key)

    def order_rows(
        self,
        sequence: ColumnKey | list[ColumnKey] | None,
        time: ColumnKey | None,
        max_gap: Period,
        *,
        allow_ties: bool = False,
    ) -> RowOrder:
        """Sort the rows by sequence and time, and find where each sequence starts."""
        if self.n_rows == 0:
            raise ValueError("The table has no rows (0 samples).")
        if max_gap is not None and time is None:
            raise ValueError(f"max_gap={max_gap!r} requires times: name their column with time=.")
        keys = [] if sequence is None else sequence if isinstance(sequence, list) else [sequence]
        columns = [self.find_column(key, "sequence") for key in keys]
        encoded_ids = [
            encode_ids(convert_to_array(column), f"The sequence column {key!r}")
            for key, (_, column) in zip(keys, columns, strict=True)
        ]
        times, instants, time_name = None, np.arange(self.n_rows), f"time column {time!r}"
        if time is not None:
            columns.append(self.find_column(time, "time"))
            times, instants = _read_time_column(columns[-1][1], f"The {time_name}")

        rows = np.lexsort([instants, *(ranks for _, ranks in reversed(encoded_ids))])
        intervals = np.diff(instants[rows])
        is_last = np.zeros(len(intervals), dtype=bool)
        for _, ranks in encoded_ids:
            is_last |= np.diff(ranks[rows]) != 0
        if not allow_ties and len(ties := np.flatnonzero(~is_last & ~intervals.astype(bool))):
            first, second = rows[ties[0] : ties[0] + 2]
            raise ValueError(
                f"The {time_name} has duplicate times within a sequence: the rows at positions "
                f"{first} and {second} both have {convert_to_array(times)[first]}. Drop or average "
                "such rows. If they belong to different recordings, name the columns that tell "
                "them apart with sequence=."
            )
        if max_gap is not None:
            is_last |= _find_long_intervals(intervals, max_gap, time_name)

        starts = np.flatnonzero(np.concatenate([[True], is_last]))
        lengths = np.diff(starts, append=len(rows))
        ids = [distinct[ranks[rows[starts]]] for distinct, ranks in encoded_ids]
        if len(ids) > 1:
            ids = [np.fromiter(zip(*(level.tolist() for level in ids), strict=True), object)]
        return RowOrder(
            rows=rows,
            layout=Layout("list", lengths, lengths),
            ids=ids[0] if ids else None,
            times=take_sequences(times, rows),
            columns=[index for index, _ in columns if index is not None],
        )

    def read_features(
        self, order: RowOrder, target_index: int | None = None
    ) -> tuple[np.ndarray, list[Hashable]]:
        """Return the floats, in step order, and the names of the columns with no other role."""
        indices = sorted(set(range(len(self.names))) - {*order.columns, target_index})
        if not indices:
            raise ValueError(
                "The table has no features: each of its columns is a sequence, time or target "
                f"column (n_features={len(self.names)})."
            )
        names = [self.names[index] for index in indices]
        values = read_numeric_columns([self._get_column(index) for index in indices], names)
        return values.take(order.rows, axis=0), names

    def make_frame(self, values: np.ndarray, names: list[Hashable], order: RowOrder) -> Table:
        """Return the result of `read_features` in the table's own type, with its pandas index."""
        if self.frame is None:
            return values
        library, index = nw.get_native_namespace(self.frame), nw.maybe_get_index(self.frame)
        if index is not None:
            return library.DataFrame(values, index[order.rows], names, copy=False)
        return nw.from_numpy(values, list(map(str, names)), backend=library).to_native()

    def _get_column(self, index: int) -> object:
        return self.native[:, index] if self.frame is None else self.frame[:, index].to_native()


def _read_array(X: object) -> np.ndarray:
    if not sparse.issparse(X) and (ndim := count_dimensions(X)) > 2:
        raise ValueError(
            f"X must be a table with one row for each step, but it has {ndim} dimensions. Pass "
            "sequences straight to the estimator."
        )
    # An array of one type would turn the numbers of a list with string ids into strings.
    dtype = object if isinstance(X, list | tuple) else None
    X = unmask_array(X) if isinstance(X, np.ndarray) else X
    return np.asarray(check_array(X, dtype=dtype, ensure_all_finite=False))


def _read_time_column(column: object, name: str) -> tuple[StepsLike, np.ndarray]:
    """Return the times, and the instants by which to order them.

    They differ for zoned times, whose local clock goes back an hour each autumn.
    """
    values, series = convert_to_array(column), wrap_series(column)
    convert_to_floats(values, name)  # Refuses text and missing times.
    if series is not None and getattr(series.dtype, "time_zone", None):
        instants = convert_to_array(series.dt.convert_time_zone("UTC").to_native())
        if series.implementation.is_pandas():
            return nw.get_native_namespace(series).DatetimeIndex(column), instants
        return series.to_native(), instants
    if getattr(values[0], "tzinfo", None):  # objects, as when zones differ by row
        return values, infer_time_dtype(np.array([time.astimezone(dt.UTC) for time in values]))
    values = infer_time_dtype(values)
    return values, values


def _find_long_intervals(intervals: np.ndarray, max_gap: Period, time_name: str) -> np.ndarray:
    kind, limit = read_duration(max_gap, "max_gap")
    interval_kind, lengths = convert_to_floats(intervals)
    if kind != interval_kind:
        raise ValueError(
            f"max_gap={max_gap!r} does not suit the {time_name}. Numbers take a number; datetimes "
            "and timedeltas take a duration, such as '5min'."
        )
    return lengths > limit
