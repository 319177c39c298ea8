"""Convert lists, series and data frames of any library to NumPy arrays with the same meaning."""

import re
from collections.abc import Hashable, Sequence, Sized
from typing import cast

import narwhals as nw
import numpy as np
from narwhals.dependencies import get_pyarrow, is_pandas_index, is_pandas_series
from numpy.typing import ArrayLike

from .._utils import Table

type Frame = nw.DataFrame[Table]
type Series = nw.Series[Table]


def wrap_frame(data: object) -> Frame | None:
    """Return `data` as a narwhals data frame, or None if it is not a data frame."""
    if isinstance(data, np.ndarray | list | tuple):
        return None
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"The input is a lazy {type(data).__name__}: pass its collect() instead.")
    return frame if isinstance(frame, nw.DataFrame) else None


def wrap_series(data: object) -> Series | None:
    """Return a series, pandas index or Arrow array as a narwhals series, and otherwise None."""
    if is_pandas_index(data):
        data = data.to_series()
    elif (pyarrow := get_pyarrow()) and isinstance(data, pyarrow.Array):
        data = pyarrow.chunked_array([data])
    elif isinstance(data, np.ndarray):
        return None
    series = nw.from_native(data, allow_series=True, pass_through=True)
    return series if isinstance(series, nw.Series) else None


def convert_to_array(data: object) -> np.ndarray:
    """Return `data` as an array, which may be masked.

    Integers with nulls stay integers, and zoned datetimes become local times.
    """
    if isinstance(data, np.ndarray):
        return data if np.ma.isMaskedArray(data) else np.asarray(data)
    if isinstance(data, list | tuple):
        array = np.asarray(data)
        # A string dtype would turn NaN into "nan".
        return np.array(data, dtype=object) if array.dtype.kind in "US" else array
    is_numpy = isinstance(getattr(data, "dtype", None), np.dtype)
    if is_numpy and is_pandas_series(data):
        return np.asarray(data.values)  # `np.asarray(data)` takes several times as long.
    if len(getattr(data, "shape", ())) == 2 and (frame := wrap_frame(data)) is not None:
        return _convert_frame(frame)
    series = None if is_numpy else wrap_series(data)
    return np.asarray(data) if series is None else _convert_series(series)


def _convert_series(series: Series) -> np.ndarray:
    dtype = series.dtype
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        return series.dt.replace_time_zone(None).to_numpy()
    if dtype.is_integer() and series.null_count():
        return np.ma.masked_array(series.fill_null(0).to_numpy(), series.is_null().to_numpy())
    values = series.to_numpy()
    if values.dtype.kind == "f" and not dtype.is_numeric():  # integer categories with nulls
        return np.array(series.to_list(), dtype=object)
    return values


def _convert_frame(frame: Frame) -> np.ndarray:
    if frame.implementation.is_pandas():
        return np.asarray(frame.to_native().to_numpy())
    dtypes = set(frame.collect_schema().dtypes())
    if all(dtype.is_float() for dtype in dtypes):
        return np.asarray(frame.to_native())
    if all(dtype.is_integer() for dtype in dtypes):
        values = np.asarray(frame.to_native())  # floats, if there are nulls
        return np.ma.masked_array(np.nan_to_num(values).astype(int), np.isnan(values))
    columns = [_convert_series(column) for column in frame.iter_columns()]
    return concatenate_arrays(columns).reshape(len(columns), -1).T


def unmask_array(data: object) -> np.ndarray:
    """Return an array with NaN at masked entries, whose values scikit-learn would read."""
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        return np.asarray(np.ma.filled(data.astype(float), np.nan))
    return np.asarray(data)


def concatenate_arrays(parts: list[np.ndarray]) -> np.ndarray:
    """Concatenate arrays without losing masks, or promoting numbers to strings."""
    parts = [part for part in parts if part.size] or parts
    if len({part.dtype.kind for part in parts}) > 1:
        parts = [part.astype(object) for part in parts]
    is_masked = any(map(np.ma.isMaskedArray, parts))
    return np.ma.concatenate(parts) if is_masked else np.concatenate(parts)


def count_dimensions(data: object) -> int:
    """Return the number of dimensions of possibly ragged data, from its first entries."""
    if isinstance(data, str | bytes | dict) or not isinstance(data, Sized):
        return 0
    shape = getattr(data, "shape", None)
    if shape is not None and (len(shape) != 1 or getattr(data, "dtype", None) is not np.dtype("O")):
        return len(shape)
    return 1 + count_dimensions(next(iter(cast(Sequence[object], data)), None))


def is_missing(value: object) -> bool:
    """Return whether a scalar is NaN, NaT, None or `pd.NA`."""
    # pd.NA is recognised by name: comparing it gives NA, and pandas is optional.
    return value is None or type(value).__name__ == "NAType" or value != value


def find_missing(values: ArrayLike) -> np.ndarray:
    """Return the mask of the entries that are NaN, NaT, None, `pd.NA` or masked."""
    data = np.asarray(values)
    missing = np.frompyfunc(is_missing, 1, 1)(data) if data.dtype == object else data != data
    return np.asarray(missing | np.ma.getmask(values), dtype=bool)


def encode_ids(ids: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct ids in natural order, and the index of each id in them."""
    if ids.dtype.kind in "OUS":
        items = ids.tolist()  # Masked entries become None.
        distinct = np.fromiter(sorted(set(items), key=_get_natural_key), object)
        index_of = {item: index for index, item in enumerate(distinct)}
        indices = np.fromiter(map(index_of.__getitem__, items), np.intp, len(items))
        missing = find_missing(distinct)[indices]
    else:
        distinct, indices = np.unique(np.asarray(ids), return_inverse=True)
        missing = find_missing(ids)
    if missing.any():
        raise ValueError(
            f"{name} is missing (NaN) in {missing.sum()} entries, first at index "
            f"{missing.argmax()}. Fill them in, or drop them."
        )
    return distinct, indices


def _get_natural_key(item: Hashable) -> tuple[list[str | int], str]:
    """Return a sort key that puts "s2" before "s10"."""
    parts = re.split(r"(\d+)", str(item))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], str(item)


def check_same_columns(
    columns: Sequence[Hashable], expected: Sequence[Hashable], name: str, sequence: int
) -> None:
    """Raise unless one sequence's data frame has the expected columns, in any order."""
    if difference := set(columns) ^ set(expected):
        raise ValueError(
            f"The sequences of {name} differ in their columns: sequence {sequence} has "
            f"{list(columns)} where {list(expected)} are expected. The unmatched columns are "
            f"{sorted(difference, key=str)}."
        )
