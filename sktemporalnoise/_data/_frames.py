"""Read numbers from data frames of any library, and join and split them."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import NoReturn, cast

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pyarrow_table

from .._utils import Table
from ._arrays import (
    Frame,
    check_same_columns,
    convert_to_array,
    find_missing,
    unmask_array,
    wrap_frame,
)
from ._layout import take_sequences

_NUMBER_TYPES = (Real, Decimal, np.bool_)
_BLOCK_ROWS = 4096


def iter_columns(table: Table) -> Iterator[tuple[Hashable, np.ndarray]]:
    """Yield the name and values of each column of a data frame. An array's names are indices."""
    if (frame := wrap_frame(table)) is None:
        return enumerate(convert_to_array(table).T)
    return ((column.name, convert_to_array(column.to_native())) for column in frame.iter_columns())


def concatenate_frames(frames: Sequence[Table]) -> Frame:
    """Concatenate data frames of one library, matching columns by name and promoting dtypes."""
    natives = [frame.to_native() if isinstance(frame, nw.DataFrame) else frame for frame in frames]
    first = nw.from_native(natives[0])
    library = nw.get_native_namespace(first)
    match first.implementation:  # narwhals' own concat requires equal dtypes.
        case nw.Implementation.POLARS:
            native = library.concat(natives, how="diagonal_relaxed")
        case nw.Implementation.PYARROW:
            native = library.concat_tables(natives, promote_options="permissive")
        case _:
            native = library.concat(natives, ignore_index=True)
    return cast(Frame, nw.from_native(native))


def concatenate_sequence_frames(sequences: Sequence[object]) -> Frame | None:
    """Return the sequences of X as one data frame, or None unless each is a data frame."""
    if (first := wrap_frame(sequences[0])) is None:
        return None
    # Wrapping is slow, so only the sequences that differ from the first are wrapped and checked.
    cls, expected = type(first.to_native()), first.columns
    others = {
        index: wrap_frame(part)
        for index, part in enumerate(sequences)
        if type(part) is not cls or _get_column_names(part) != expected
    }
    frames = {index: frame for index, frame in others.items() if frame is not None}
    if len(frames) < len(others):
        return None
    for index, frame in frames.items():
        check_same_columns(frame.columns, expected, "X", index)
        if frame.implementation is not first.implementation:
            raise TypeError(
                f"X mixes data frames of {first.implementation} and {frame.implementation}, "
                f"first at sequence {index}. Convert them to one library."
            )
    return concatenate_frames(sequences)


def _get_column_names(native: Table) -> list[Hashable]:
    names = native.column_names if is_pyarrow_table(native) else native.columns
    return cast(list[Hashable], names if isinstance(names, list) else names.tolist())


def reorder_columns(frame: Frame, names: Sequence[Hashable] | np.ndarray | None) -> Frame:
    """Return the data frame with its columns in the order of `names`, if it has exactly those."""
    if names is None or list(names) == frame.columns or set(names) != set(frame.columns):
        return frame
    index_of: dict[Hashable, int] = {name: index for index, name in enumerate(frame.columns)}
    return frame.select(nw.nth([index_of[name] for name in names]))


def append_null_row(frame: Frame) -> Frame:
    """Return the data frame with one more row, in which every value is missing."""
    return concatenate_frames([frame, frame[:1].select(nw.all().shift(1))])


def take_masked_rows[T](table: T, mask: np.ndarray) -> T:
    """Return the rows of an array or data frame where `mask` is true."""
    return table if mask.all() else take_sequences(table, np.flatnonzero(mask))


def read_numeric_columns(columns: Sequence[object], names: Sequence[Hashable]) -> np.ndarray:
    """Return some columns as a matrix of floats, with NaN for every kind of missing value."""
    arrays = [convert_to_array(column) for column in columns]
    dtype = np.float32 if all(array.dtype == np.float32 for array in arrays) else np.float64
    matrix = np.empty((len(arrays[0]) if arrays else 0, len(arrays)), dtype=dtype)
    for index, (values, name) in enumerate(zip(arrays, names, strict=True)):
        if (numbers := read_numbers(values)) is None:
            _raise_not_numeric(np.asarray(values)[~find_missing(values)], name)
        arrays[index] = numbers
    for start in range(0, len(matrix), _BLOCK_ROWS):  # Strided writes to a block stay in the cache.
        rows = slice(start, start + _BLOCK_ROWS)
        np.stack([numbers[rows] for numbers in arrays], axis=1, out=matrix[rows])
    return matrix


def read_numbers(values: np.ndarray) -> np.ndarray | None:
    """Return a column with a numeric dtype and NaN where missing, or None if it is not numeric."""
    if values.dtype.kind in "biuf":
        return unmask_array(values)
    missing = find_missing(values)
    present = np.asarray(values)[~missing]
    if len(present) and values.dtype.kind in "mM":
        return None
    if not all(issubclass(cls, _NUMBER_TYPES) for cls in set(map(type, present))):
        return None
    return np.where(missing, np.nan, np.asarray(values, dtype=object)).astype(float)


def _raise_not_numeric(values: np.ndarray, name: Hashable) -> NoReturn:
    others = [value for value in values if not isinstance(value, _NUMBER_TYPES)] or list(values)
    # In a column of numerals, the value to cite is the one that kept them from being parsed.
    value = next((value for value in others if not _is_numeral(value)), others[0])
    message = (
        f"X must hold numbers, but its column {name!r} is not numeric: it has the value "
        f"{value.item() if isinstance(value, np.str_) else value!r}. Convert it, drop it, encode "
        "it with PerStep(OneHotEncoder()) or, if it is the time, pass it as times=."
    )
    if isinstance(value, dict | list):  # the exception and wording that scikit-learn requires
        raise TypeError(f"{message} An encoder's argument must be a string or a number.")
    raise ValueError(message)


def _is_numeral(value: object) -> bool:
    with suppress(ValueError):
        float(str(value))
        return True
    return False
