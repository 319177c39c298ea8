"""Find gaps, outliers and disorder in the times of sequences that lie end to end."""

import numpy as np

from ._layout import Layout

# Numbers above this are taken for Unix times: it is 1973 in seconds.
MIN_UNIX_TIME = 1e8
# Exponential intervals exceed this multiple of their median once in a million steps.
_GAP_RATIO = 20
# A time this many interdecile ranges off centre leaves the others a fifth of Q(t)'s axis.
_OUTLIER_DISTANCE = 5
# Timestamps of one epoch and unit differ by far less than this factor.
_MAGNITUDE_RATIO = 100
# Shuffling makes 3/8 of the steps decrease by less than half the range; a cycle makes none do so.
_MAX_DECREASE_SHARE = 0.1
_HOURS_PER_DAY = 24
# The end of daylight saving time sets a local clock back by up to an hour, months after the last.
_CLOCK_CHANGE_SECONDS = 3600
_MIN_SECONDS_BETWEEN_CLOCK_CHANGES = 100 * 86400


def _compute_intervals(times: np.ndarray, layout: Layout) -> np.ndarray:
    """Return the time from the previous step to each step, and 0 at the start of a sequence."""
    intervals = np.diff(times, prepend=times[:1])
    intervals[layout.offsets[:-1][layout.lengths > 0]] = 0
    return intervals


def compute_median_interval(times: np.ndarray, layout: Layout) -> float:
    """Return the median positive interval between consecutive steps, or 0 if there is none."""
    intervals = _compute_intervals(times, layout)
    positive = intervals[intervals > 0]
    return float(np.median(positive)) if len(positive) else 0.0


def find_gaps(times: np.ndarray, layout: Layout) -> np.ndarray:
    """Return the steps that follow an interval far above the median of their sequence."""
    intervals = _compute_intervals(times, layout)
    offsets = np.unique(layout.offsets)
    longest = np.maximum.reduceat(intervals, offsets[:-1])
    shortest = np.minimum.reduceat(np.where(intervals > 0, intervals, np.inf), offsets[:-1])
    is_gap = np.zeros(len(times), dtype=bool)
    for sequence in np.flatnonzero(longest > _GAP_RATIO * shortest):
        steps = slice(offsets[sequence], offsets[sequence + 1])
        positive = np.sort(intervals[steps][intervals[steps] > 0])
        is_gap[steps] = intervals[steps] > _GAP_RATIO * positive[(len(positive) - 1) // 2]
    return np.flatnonzero(is_gap)


def check_time_outliers(values: np.ndarray, times: np.ndarray, layout: Layout) -> None:
    """Raise if some times are of another epoch or unit, or isolated far from the others.

    `values` are the times as given, and `times` their floats: Unix times if they are datetimes.
    """
    low, high = np.quantile(times, [0.1, 0.9], method="nearest")
    span, outliers = high - low, times[:0]
    if high > MIN_UNIX_TIME:
        others = times[np.abs(times - high) > high / 2]
        ratios = np.abs(others) / high
        if not ((ratios > 1 / _MAGNITUDE_RATIO) & (ratios < _MAGNITUDE_RATIO)).any():
            outliers = others
    if span > 0 and len(outliers) == 0:
        far = np.unique(times[np.abs(times - (low + high) / 2) > _OUTLIER_DISTANCE * span])
        distances = np.diff(far, prepend=-np.inf, append=np.inf)
        outliers = far[np.minimum(distances[:-1], distances[1:]) > span]
    if len(outliers):
        step = (times == outliers[0]).argmax()
        raise ValueError(
            f"times has an outlier: {values[step]} at {layout.describe_step(step)}, where a "
            f"typical time is {values[(times == high).argmax()]}. Correct it, or drop that step."
        )


def check_time_order(
    values: np.ndarray, times: np.ndarray, layout: Layout, period: float | None
) -> None:
    """Raise if times decrease within a sequence, except as cycles and local clocks do."""
    intervals = _compute_intervals(times, layout)
    steps = np.flatnonzero(intervals < 0)
    if len(steps) == 0:
        return
    is_absolute = values.dtype.kind == "M" or times.min() > MIN_UNIX_TIME
    if is_absolute:
        is_repeat = (np.diff(layout.find_sequences(steps), prepend=-1) == 0) & (
            np.diff(times[steps], prepend=0) < _MIN_SECONDS_BETWEEN_CLOCK_CHANGES
        )
        steps = steps[is_repeat | (intervals[steps] < -_CLOCK_CHANGE_SECONDS)]
    else:
        cycle = period or (_HOURS_PER_DAY if values.dtype.kind != "m" else 0)
        offsets = np.unique(layout.offsets)
        spans = np.maximum.reduceat(times, offsets[:-1]) - np.minimum.reduceat(times, offsets[:-1])
        steps = steps[-intervals[steps] < spans[np.searchsorted(offsets, steps) - 1] / 2]
        is_within_cycle = np.abs(times).max() <= cycle
        if is_within_cycle or len(steps) <= _MAX_DECREASE_SHARE * np.count_nonzero(intervals):
            return
    if len(steps):
        raise ValueError(
            f"times must increase within each sequence, but goes from {values[steps[0] - 1]} to "
            f"{values[steps[0]]} at {layout.describe_step(steps[0])}. Sort the steps of X, y and "
            "times by time." + " If the times are cyclic, set period." * (not is_absolute)
        )
