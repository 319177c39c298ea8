"""Turn steps, numbers, datetimes and timedeltas into positions on one axis of floats."""

import datetime as dt
from dataclasses import dataclass, field, replace
from decimal import Decimal
from numbers import Real

import numpy as np
lazy import pandas as pd

from .._utils import Period
from ._arrays import convert_to_array, find_missing
from ._layout import Layout, flatten_steps
from ._time_checks import (
    MIN_UNIX_TIME,
    check_time_order,
    check_time_outliers,
    compute_median_interval,
    find_gaps,
)

# A Monday at midnight, so that daily and weekly cycles start where people expect.
_ORIGIN = np.datetime64("2001-01-01", "us")
_SECOND = np.timedelta64(1, "s")
_ORIGIN_UNIX_TIME = float(_ORIGIN.astype("datetime64[s]").astype(int))
# Units of time differ by a factor of 1000; recordings in one unit rarely differ by a tenth of it.
_UNIT_RATIO = 100


@dataclass(frozen=True)
class Clock:
    """The kind of time that a noise function follows."""

    kind: str = "step"  # the index in the sequence; or "number", "datetime" or "timedelta"
    period: float | None = None  # the length of a cycle; in seconds for datetimes and timedeltas
    # The minimum, maximum and median interval of numeric training times, which reveal their unit.
    scale: tuple[float, float, float] | None = field(default=None, compare=False, repr=False)

    @classmethod
    def from_times(cls, times: object, period: Period = None) -> Clock:
        """Return the clock of some times, or of step indices if they are None."""
        kind = "step" if times is None else convert_to_floats(times)[0]
        if period is None:
            return cls(kind)
        period_kind, length = read_duration(period, "period")
        if period_kind != ("number" if kind in ("step", "number") else "timedelta"):
            raise ValueError(
                f"period={period!r} does not suit times of kind {kind!r}. Steps and numbers take a "
                "number, such as 24; datetimes and timedeltas take a duration, such as '1D'."
            )
        return cls(kind, length)

    def to_positions(self, times: object) -> np.ndarray:
        """Return times as floats, wrapped into the period if there is one."""
        return self._wrap_floats(*convert_to_floats(times))

    def to_times(self, positions: np.ndarray) -> np.ndarray:
        """Invert `to_positions`. Cyclic datetimes come back as durations since the cycle began."""
        if self.kind in ("step", "number"):
            return positions
        durations = np.round(positions * 1e6).astype("timedelta64[us]")
        is_absolute = self.kind == "datetime" and not self.period
        return np.asarray(_ORIGIN + durations if is_absolute else durations)

    def _wrap_floats(self, kind: str, floats: np.ndarray, interval: float = 0) -> np.ndarray:
        expected = "number" if self.kind == "step" else self.kind
        time_of_cycle = self.period is not None and (kind, expected) == ("timedelta", "datetime")
        if kind != expected and not time_of_cycle:
            raise ValueError(f"The noise function follows {expected}s, but the times are {kind}s.")
        if self.scale is not None:
            self._check_unit(floats.max(initial=0), interval, *self.scale)
        return floats if self.period is None else floats % self.period

    def _check_unit(
        self, latest: float, interval: float, low: float, high: float, fitted_interval: float
    ) -> None:
        """Raise if Unix times differ in magnitude, or other times in magnitude and interval."""
        if low > MIN_UNIX_TIME and latest > max(MIN_UNIX_TIME, self.period or 0):
            differs = not low / _UNIT_RATIO < latest < high * _UNIT_RATIO
        else:
            differs = (interval > fitted_interval * _UNIT_RATIO > 0 and latest > high * 10) or (
                0 < interval < fitted_interval / _UNIT_RATIO and latest < high / 10
            )
        if differs:
            raise ValueError(
                f"times reaches {latest:g}, but the times given to fit range from {low:g} to "
                f"{high:g}, so the unit seems to differ, as milliseconds do from seconds. Convert "
                "times to the unit used in fit, or use datetimes."
            )


def read_timeline(
    times: object, layout: Layout, *, period: Period = None, clock: Clock | None = None
) -> tuple[Clock, np.ndarray, Layout]:
    """Return the clock, each real step's position on it, and the layout split at gaps in time.

    At fit, pass `period`; later, pass the fitted `clock`. `times` is None, shaped like the labels,
    or one row of times that all sequences share.
    """
    if times is None:
        clock = clock or Clock.from_times(None, period)
        if clock.kind != "step":
            raise ValueError(
                "The noise function follows the times that were given to fit, so times= is needed "
                "here too. In a search or cross-validation, it arrives by metadata routing: see "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        return clock, clock.to_positions(layout.get_step_indices()), layout
    if clock is not None and clock.kind == "step":
        raise ValueError(
            "times= was given, but the noise function follows the step's index in its sequence. "
            "Pass times to fit as well, or leave them out here."
        )
    values = read_step_times(times, layout)
    kind, floats = convert_to_floats(values)
    interval = compute_median_interval(floats, layout) if kind == "number" else 0
    if clock is None:
        clock = Clock.from_times(values[:1], period)
        if kind == "number":
            clock = replace(clock, scale=(float(floats.min()), float(floats.max()), interval))
        if clock.period is None:
            check_time_outliers(values, floats + _ORIGIN_UNIX_TIME * (kind == "datetime"), layout)
    positions = clock._wrap_floats(kind, floats, interval)
    check_time_order(values, floats, layout, clock.period)
    return clock, positions, layout.split_sequences(find_gaps(floats, layout))


def read_step_times(times: object, layout: Layout) -> np.ndarray:
    """Return each real step's time as a number, timedelta or local datetime."""
    given, values = flatten_steps(times, "times")
    if given.kind == "rows" and layout.kind != "rows" and (layout.widths == len(values)).all():
        return infer_time_dtype(values[layout.get_step_indices()])
    return infer_time_dtype(layout.split_padding(given, values, "times")[0])


def read_duration(duration: Period, name: str) -> tuple[str, float]:
    """Return "number" or "timedelta", and a positive duration's length."""
    try:
        if isinstance(duration, str) and not duration.isdigit():  # pandas reads "24" as 24 ns.
            kind, length = "timedelta", pd.Timedelta(duration).total_seconds()
        else:
            kind, floats = convert_to_floats(duration)
            length = floats.item()
    except ValueError as error:
        raise ValueError(
            f"{name} must be a number or a duration, such as 24 or '1D', but it is {duration!r}."
        ) from error
    if not length > 0:
        raise ValueError(f"{name} must be positive, but it is {duration!r}.")
    return kind, length


def infer_time_dtype(values: np.ndarray) -> np.ndarray:
    """Give an object array the dtype of numbers, timedeltas or local datetimes, if it has one."""
    if np.ma.is_masked(values) or (values.dtype == object and find_missing(values).any()):
        return np.where(find_missing(values), np.nan, 0)
    if values.dtype != object:
        return np.asarray(values)
    items = values.ravel().tolist()
    if items and all(hasattr(item, "start_time") for item in items):  # pandas periods
        items = [item.start_time for item in items]
    if all(isinstance(item, dt.date | np.datetime64) for item in items):
        local = [t.replace(tzinfo=None) if isinstance(t, dt.datetime) else t for t in items]
        return np.array(local, dtype="datetime64[us]").reshape(values.shape)
    if all(isinstance(item, dt.timedelta | np.timedelta64) for item in items):
        return values.astype("timedelta64[us]")
    if all(isinstance(item, Real | Decimal) for item in items):
        return values.astype(float)
    return values


def convert_to_floats(times: object, name: str = "times") -> tuple[str, np.ndarray]:
    """Return the kind of some times, and their values as floats: in seconds, unless numbers."""
    values = infer_time_dtype(convert_to_array(times))
    if values.dtype.kind == "M":
        kind, floats = "datetime", (values - _ORIGIN) / _SECOND
    elif values.dtype.kind == "m":
        kind, floats = "timedelta", values / _SECOND
    elif values.dtype.kind in "iuf":
        kind, floats = "number", values.astype(float)
    else:
        raise ValueError(
            f"{name} must be all numbers, all datetimes or all timedeltas, but includes "
            f"{values.ravel()[:1].tolist()[0]!r}. Parse text first, as with pandas.to_datetime."
        )
    if (invalid := ~np.isfinite(floats)).any():
        raise ValueError(
            f"{name} is missing or infinite (NaN, NaT, None or masked entries) in {invalid.sum()} "
            f"entries, first at index {invalid.argmax()}. Every step but padding needs a time."
        )
    return kind, np.asarray(floats)
