"""Convert between rows of start, stop and label, and one label for each step."""

import datetime as dt
from typing import NamedTuple

import narwhals as nw
import numpy as np
from numpy.typing import ArrayLike

from .._data import (
    MISSING,
    Layout,
    count_dimensions,
    encode_labels,
    find_missing,
    find_run_edges,
    flatten_steps,
    list_sequences,
)
from .._data._arrays import Frame, Series, is_missing, wrap_series
from .._utils import StepsLike, Table

# Times such as `0.7 + np.arange(n) / 10` are off by a few roundings, each of at most half an ULP.
_TOLERANCE_ULPS = 4
_DURATION_SAMPLE_SIZE = 1000  # enough steps for a median that ignores gaps and jitter
_TIME_KINDS = {"i": "numbers", "u": "numbers", "f": "numbers", "m": "timedeltas", "M": "datetimes"}


class _Times(NamedTuple):
    """Times that numpy can compare. Datetimes with a zone are in UTC."""

    values: np.ndarray
    zone: str | None

    @property
    def kind(self) -> str:
        return _TIME_KINDS[self.values.dtype.kind] + " with a time zone" * (self.zone is not None)


def rasterize_intervals(
    intervals: Table,
    times: ArrayLike,
    start: str | int = "start",
    stop: str | int = "stop",
    label: str | int = "label",
    annotator: str | int | None = None,
    fill_value: object = None,
) -> Table:
    """Give each step of one recording the label of the interval that contains its time.

    Intervals are half-open, ``[start, stop)``. They may come in any order and extend past the
    recording. A bound within floating-point rounding of a step's time counts as equal to it. The
    :ref:`guide <workflow>` lists the invalid rows. :func:`extract_intervals` is the inverse.

    Parameters
    ----------
    intervals : DataFrame
        A pandas, polars or pyarrow table with one row for each interval. Blank rows are ignored.
    times : array-like of shape (n_steps,)
        Each step's time in increasing order, in the unit of the intervals: numbers, timedeltas or
        datetimes. Datetimes in different time zones are compared as instants.
    start, stop, label : str or int, default="start", "stop", "label"
        The names of the columns. The steps of a row with a missing label are missing.
    annotator : str or int, default=None
        The name of the column that identifies each row's annotator.
    fill_value : object, default=None
        The label of the steps that no interval contains. By default they are missing.

    Returns
    -------
    y : ndarray of shape (n_steps,), or DataFrame of shape (n_steps, n_annotators)
        Missing labels are NaN among numbers and None otherwise. With `annotator`, a table of the
        same library as `intervals`, with a column for each annotator in sorted order.

    Examples
    --------
    >>> import pandas as pd
    >>> from sktemporalnoise.preprocessing import rasterize_intervals
    >>> intervals = pd.DataFrame({"start": [0, 1.5], "stop": [1, 9], "label": ["sit", "walk"]})
    >>> rasterize_intervals(intervals, [0, 0.5, 1, 1.5, 2]).tolist()
    ['sit', 'sit', None, 'walk', 'walk']
    """
    frame = nw.from_native(intervals, eager_only=True)
    steps = _read_times(times, "times")
    _check_step_times(steps.values)
    label_column = _get_column(frame, "label", label)
    bound_columns = _get_column(frame, "start", start), _get_column(frame, "stop", stop)
    is_blank = label_column.is_null() & bound_columns[0].is_null() & bound_columns[1].is_null()
    rows = np.flatnonzero(~is_blank.to_numpy())
    starts, stops = (_read_bounds(column, rows, steps) for column in bound_columns)
    if len(reversed_rows := np.flatnonzero(stops < starts)):
        row = reversed_rows[0]
        raise ValueError(
            f"Row {row} of intervals (counted from 0) has stop={stops[row]} before "
            f"start={starts[row]}. If column {stop!r} holds durations, add the starts to it."
        )
    # Index -1, which marks the steps outside every interval, selects `fill_value`.
    labels = [*label_column.to_list(), fill_value]
    labels = [None if is_missing(value) else value for value in labels]
    if len({isinstance(value, str) for value in labels if value is not None}) > 1:
        raise ValueError(
            f"Column {label!r} of intervals and fill_value={fill_value!r} mix text with numbers."
        )
    label_array = _make_label_array(labels)
    table = _IntervalTable(starts, stops, np.array(labels, dtype=object), steps)
    if annotator is None:
        return label_array[table.find_covering_rows(rows, "The intervals")]

    names = _get_column(frame, "annotator", annotator).to_numpy()
    _check_present(names, f"Column {annotator!r} of intervals", rows)
    backend = frame.implementation
    label_series = nw.new_series("label", labels, backend=backend)
    columns = {}
    for name in np.unique(names[rows]).tolist():
        subject = f"The intervals of annotator {name!r}"
        covering = table.find_covering_rows(rows[names[rows] == name], subject)
        column = nw.maybe_reset_index(label_series[covering % len(labels)])
        columns[name if backend.is_pandas_like() else str(name)] = column
    return nw.from_dict(columns, backend=backend).to_native()


def extract_intervals(y: StepsLike, times: StepsLike | None = None) -> Table:
    """List the runs of equal labels as rows of start, stop and label.

    A run stops at the time of the next step, and the last one a median step after its last time.
    Missing labels and padding get no row. :func:`rasterize_intervals` is the inverse.

    Parameters
    ----------
    y : array-like of shape (n_steps,) or (n_sequences, n_steps), list of arrays, or DataFrame
        The labels of one recording or of several, such as an audit's `labels`; or those of one
        recording with a column for each annotator.
    times : array-like shaped like y or of shape (n_steps,), default=None
        Each step's time in increasing order; by default, its index.

    Returns
    -------
    intervals : DataFrame
        The columns `start`, `stop` and `label`, after `sequence` or `annotator` if `y` has several.
        It is a pandas data frame unless `y` or `times` is from polars or pyarrow.

    Examples
    --------
    >>> from sktemporalnoise.preprocessing import extract_intervals
    >>> extract_intervals(["sit", "sit", None, "walk", "walk"], [0, 0.5, 1, 1.5, 2])
       start  stop label
    0    0.0   1.0   sit
    1    1.5   2.5  walk
    """
    inputs = [nw.from_native(data, allow_series=True, pass_through=True) for data in (y, times)]
    tables = [data for data in inputs if isinstance(data, nw.DataFrame | nw.Series)]
    backend = tables[0].implementation if tables else nw.Implementation.PANDAS
    key_column: str | None
    if isinstance(inputs[0], nw.DataFrame):
        key_column, keys = "annotator", np.array(inputs[0].columns, dtype=object)
        vectors = [flatten_steps(part.to_native(), "y")[1] for part in inputs[0].iter_columns()]
        lengths = np.full(len(keys), len(inputs[0]))
    else:
        layout, values = flatten_steps(y, "y")
        single = layout.kind == "rows"
        vectors, lengths = [values], np.array([len(values)]) if single else layout.lengths
        key_column, keys = None if single else "sequence", np.arange(len(lengths))

    sequences, bounds, labels = _find_runs(vectors, Layout("list", lengths, lengths))
    zone = None
    if times is not None:
        parts = list_sequences(times) if count_dimensions(times) > 1 else [times] * len(keys)
        if len(parts) != len(keys):
            raise ValueError(f"times has {len(parts)} sequences, but y has {len(keys)}.")
        by_sequence = np.split(bounds, np.searchsorted(sequences, range(1, len(keys))))
        converted = list(map(_convert_bounds, by_sequence, parts, lengths, strict=True))
        bounds, zone = np.concatenate([part.values for part in converted]), converted[0].zone
    columns = {"start": bounds[:, 0].copy(), "stop": bounds[:, 1].copy(), "label": labels}
    if key_column is not None:
        columns = {key_column: keys[sequences].tolist(), **columns}
    frame = nw.from_dict(columns, backend=backend)
    if zone is not None:
        instants = nw.col("start", "stop").dt.replace_time_zone("UTC")
        frame = frame.with_columns(instants.dt.convert_time_zone(zone))
    return frame.to_native()


class _IntervalTable:
    """Intervals, with the range of steps that each contains."""

    def __init__(
        self, starts: np.ndarray, stops: np.ndarray, labels: np.ndarray, steps: _Times
    ) -> None:
        self.starts, self.stops, self.labels, self.steps = starts, stops, labels, steps
        bounds, times = np.stack([starts, stops]), steps.values
        if floats := [array.dtype for array in (bounds, times) if array.dtype.kind == "f"]:
            resolution = max(float(np.finfo(dtype).eps) for dtype in floats)
            tolerance = _TOLERANCE_ULPS * resolution * float(np.abs(times[[0, -1]]).max())
            # Coarse floats must not move a bound to the previous step.
            tolerance = min(tolerance, float(_estimate_step_duration(times)) / 4)
            bounds = bounds.astype(float) - tolerance
        self.first_steps, self.stop_steps = np.searchsorted(times, bounds)

    def find_covering_rows(self, rows: np.ndarray, subject: str) -> np.ndarray:
        """Return for each step one of `rows` that contains it, or -1."""
        times = self.steps.values
        first, stop = self.first_steps[rows], self.stop_steps[rows]
        if len(rows) and ((stop == 0) | (first == len(times))).all():
            raise ValueError(
                f"{subject} span {self.starts[rows].min()} to {self.stops[rows].max()}, but times "
                f"spans {times[0]} to {times[-1]}{' (all in UTC)' * bool(self.steps.zone)}, and "
                "none overlaps it. Check that both have the same unit, origin and time zone."
            )
        rows = rows[first < stop]
        rows = rows[np.argsort(self.first_steps[rows], kind="stable")]
        first, reach = self.first_steps[rows], np.maximum.accumulate(self.stop_steps[rows])
        # Up to the first conflict, overlapping rows share a label, so neighbours suffice.
        conflicts = (first[1:] < reach[:-1]) & (self.labels[rows[1:]] != self.labels[rows[:-1]])
        if conflicts.any():
            index = conflicts.argmax()
            pair = sorted([rows[np.searchsorted(reach, reach[index])], rows[index + 1]])
            described = [
                f"row {row} has {self.labels[row]!r} from {self.starts[row]} to {self.stops[row]}"
                for row in pair
            ]
            raise ValueError(
                f"{subject} overlap with different labels: {' and '.join(described)} (rows counted "
                "from 0). If they are from different annotators or tiers, pass annotator=."
            )
        first[1:] = np.maximum(first[1:], reach[:-1])
        edges = np.concatenate([[0], np.column_stack([first, reach]).ravel(), [len(times)]])
        covering = np.full(len(edges) - 1, -1)
        covering[1::2] = rows
        return np.repeat(covering, np.diff(edges))


def _find_runs(
    vectors: list[np.ndarray], layout: Layout
) -> tuple[np.ndarray, np.ndarray, list[object]]:
    """Return each labelled run's sequence, its start and stop step there, and its label.

    The vectors lie end to end in `layout`, and each has its own classes.
    """
    classes: list[object] = []
    parts = []
    for own_classes, own_codes in map(encode_labels, vectors):
        parts.append(np.where(own_codes == MISSING, MISSING, own_codes + np.int32(len(classes))))
        classes += own_classes.tolist()
    codes = np.concatenate(parts)
    edges = find_run_edges(codes, breaks=layout.offsets)
    bounds = np.column_stack([edges[:-1], edges[1:]])[codes[edges[:-1]] != MISSING]
    sequences, labels = layout.find_sequences(bounds[:, 0]), codes[bounds[:, 0]]
    bounds -= layout.offsets[sequences, None]
    return sequences, bounds, np.array(classes, dtype=object)[labels].tolist()


def _convert_bounds(bounds: np.ndarray, times: StepsLike, n_steps: int) -> _Times:
    """Convert the start and stop steps of one sequence's runs, of shape (n_runs, 2), to times."""
    values, zone = _read_times(times, "times")
    if len(values) != n_steps:
        raise ValueError(f"times has {len(values)} steps, but y has {n_steps}.")
    if len(bounds) == 0:
        return _Times(np.asarray(values)[bounds], zone)
    after_last_label = values[bounds[-1, 1] :]  # Padding has neither labels nor times.
    values = values[: len(values) - np.count_nonzero(find_missing(after_last_label))]
    _check_step_times(values)
    values = np.asarray(values)
    return _Times(np.append(values, values[-1] + _estimate_step_duration(values))[bounds], zone)


def _estimate_step_duration(times: np.ndarray) -> np.ndarray:
    """Return the median positive difference of the last `times`, or one unit if there is none."""
    times = times[-_DURATION_SAMPLE_SIZE:]
    differences = np.diff(times)
    differences = differences[times[1:] > times[:-1]]
    middle = len(differences) // 2
    ordered = np.partition(differences, middle) if len(differences) else [1]
    return np.asarray(ordered[middle], dtype=differences.dtype)


def _read_times(times: StepsLike, name: str) -> _Times:
    """Read numbers, timedeltas or datetimes from an array, a series, an index or a list."""
    zone = None
    if (series := wrap_series(times)) is not None:
        if zone := getattr(series.dtype, "time_zone", None):
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        times = series.to_numpy()
    values = np.asanyarray(times)
    if values.ndim != 1:
        raise ValueError(f"{name} needs shape (n_steps,) for one recording, not {values.shape}.")
    if values.dtype == object and len(values):
        items = values.tolist()
        if all(isinstance(item, dt.datetime) and item.tzinfo for item in items):
            zone = str(items[0].tzinfo)
            items = [item.astimezone(dt.UTC).replace(tzinfo=None) for item in items]
        dtypes = ((dt.date, "datetime64[us]"), (dt.timedelta, "timedelta64[us]"))
        dtype = next((dtype for cls, dtype in dtypes if isinstance(items[0], cls)), None)
        values = np.array([np.nan if item is None and not dtype else item for item in items], dtype)
    if values.dtype.kind not in _TIME_KINDS:
        raise ValueError(
            f"{name} must hold numbers, timedeltas or datetimes, but starts with "
            f"{values[:3].tolist()}. Parse text first, as with pandas.to_numeric, to_timedelta or "
            "to_datetime."
        )
    return _Times(values, zone)


def _read_bounds(column: Series, rows: np.ndarray, steps: _Times) -> np.ndarray:
    """Return the starts or the stops, which are present in `rows` and comparable with `steps`."""
    if len(rows) == 0:  # An empty column's dtype is arbitrary.
        return steps.values[:1].repeat(len(column))
    name = f"Column {column.name!r} of intervals"
    bounds = _read_times(column.to_native(), name)
    _check_present(bounds.values, name, rows)
    if bounds.kind != steps.kind:
        raise ValueError(
            f"{name} holds {bounds.kind}, but times holds {steps.kind}. Convert one of them, as "
            "with pandas' to_timedelta, dt.total_seconds or dt.tz_localize."
        )
    return bounds.values


def _get_column(frame: Frame, parameter: str, name: str | int) -> Series:
    if name not in frame.columns:
        raise ValueError(
            f"{parameter}={name!r} is not a column of intervals, whose columns are {frame.columns}."
        )
    return frame[:, frame.columns.index(name)]


def _check_present(values: np.ndarray, name: str, rows: np.ndarray) -> None:
    if len(missing := rows[find_missing(values)[rows]]):
        raise ValueError(f"{name} has a missing value in row {missing[0]} (counted from 0).")


def _check_step_times(times: np.ndarray) -> None:
    if len(times) == 0 or find_missing(times).any():
        raise ValueError(
            f"times needs the time of each step, but has {len(times)} values, of which "
            f"{find_missing(times).sum()} are missing."
        )
    if len(decreases := np.flatnonzero(times[1:] < times[:-1])):
        step = decreases[0] + 1
        raise ValueError(
            f"times must be in increasing order, but step {step} has {times[step]} after "
            f"{times[step - 1]}. Sort the recording, and convert one recording at a time."
        )


def _make_label_array(labels: list[object]) -> np.ndarray:
    """Return an array of numbers, with NaN for None, or else of objects."""
    if None not in labels:
        return np.array(labels, dtype=object if isinstance(labels[0], str) else None)
    numeric = not any(isinstance(label, str | bool) for label in labels)
    return np.array(labels, dtype=float if numeric else object)
