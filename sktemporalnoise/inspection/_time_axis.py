"""Format a matplotlib axis for any kind of time."""

from datetime import tzinfo

import numpy as np
lazy from matplotlib import dates, ticker
lazy from matplotlib.axes import Axes

from .._data import Clock

_HOUR, _DAY = 3600, 86400
_UNIT_SECONDS = {"days": _DAY, "hours": _HOUR, "minutes": 60, "seconds": 1}
# The largest unit of which the axis spans this many gives readable ticks.
_MIN_UNITS = 3


def format_date_axis(ax: Axes, zone: tzinfo | None = None) -> None:
    """Label the x axis with dates in a time zone."""
    locator = dates.AutoDateLocator(zone)
    ax.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator, zone))
    ax.set_xlabel("Time")


def format_time_axis(ax: Axes, clock: Clock, times: np.ndarray) -> np.ndarray:
    """Label the x axis in a unit that suits the clock, and return the times in that unit."""
    period = clock.period
    if times.dtype.kind == "M":
        format_date_axis(ax)
        return times
    label, scale = "Step" if clock.kind == "step" else "Time", 1
    x = times / np.timedelta64(1, "s") if times.dtype.kind == "m" else times
    if period:
        label += " in the cycle"
    if clock.kind == "step":
        ax.xaxis.set_major_locator(ticker.MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    elif clock.kind == "datetime" and period == _DAY:
        label, scale = "Hour of the day", _HOUR
        ax.set_xticks(range(0, 25, 3))
    elif clock.kind == "datetime" and period == 7 * _DAY:
        label, scale = "Day of the week", _DAY
        ax.set_xticks(range(7), ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"])
    elif clock.kind != "number":
        span = (period or np.abs(x).max()) / _MIN_UNITS
        unit = next((unit for unit, length in _UNIT_SECONDS.items() if span >= length), "seconds")
        label, scale = f"{label} ({unit})", _UNIT_SECONDS[unit]
    ax.set_xlabel(label)
    if period:
        ax.set_xlim(0, period / scale)
    return np.asarray(x / scale)
