"""Draw one audited sequence."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
lazy import matplotlib.pyplot as plt
lazy from matplotlib import colormaps, dates
lazy from matplotlib.axes import Axes
lazy from matplotlib.patches import Patch

from .._data import MISSING, Annotations, Clock
from .._utils import Table
from ..audit import LabelAudit
from ..audit._signal import find_feature_names, read_columns, select_informative_features
from ._noise_function import find_indices
from ._time_axis import format_date_axis, format_time_axis

# An interval of this many median intervals is a gap in the recording, and is left blank.
_GAP_RATIO = 10
# No screen resolves more bars, so the labels of a longer sequence are subsampled evenly.
_MAX_BARS = 10_000
# More rows of labels than this would not fit on a screen.
_MAX_ANNOTATORS = 16
_LEGEND_ROWS = 15
# Heights in inches: of the signal, of a row of labels, of the doubt, and of the margins.
_SIGNAL_HEIGHT, _ROW_HEIGHT, _DOUBT_HEIGHT, _MARGIN_HEIGHT = 2.2, 0.25, 0.75, 0.9


class _Bars(NamedTuple):
    """Consecutive intervals of the x axis."""

    steps: np.ndarray  # the step that each one shows
    starts: np.ndarray
    stops: np.ndarray
    gap_after: np.ndarray

    def find_spans(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the value and the (start, width) of each run, given a value for each step."""
        values = values[self.steps]
        last = np.flatnonzero(self.gap_after | (values != np.roll(values, -1)))
        starts = self.starts[np.append(0, last[:-1] + 1)]
        return values[last], np.column_stack([starts, self.stops[last] - starts])


@dataclass(kw_only=True, eq=False, repr=False)
class LabelAuditDisplay:
    """One sequence's signal, with the given labels, the repaired labels and the doubt beneath it.

    Make one with :meth:`from_audit`.

    Parameters
    ----------
    signal : ndarray of shape (n_steps, n_features)
        The features to draw. Each is scaled to its own band.
    given, repaired : ndarray of shape (n_steps,)
        Each step's label, as an index into `classes`, or -1 if it is missing.
    doubt : ndarray of shape (n_steps,)
        The probability that the given label is wrong.
    classes : array-like of shape (n_classes,)
        The labels' names.
    times : array-like of shape (n_steps,), default=None
        Numbers, datetimes or timedeltas; by default, the steps 0, 1, 2 and so on.
    feature_names : list of str, default=None
        A name for each column of `signal`.
    annotations : dict, default=None
        Each annotator's labels by name, encoded as `given` is. `given` is then their plurality.
    unchecked : boolean ndarray of shape (n_steps,), default=None
        The labels that the audit could not check. They are hatched in the plot of the doubt.

    Attributes
    ----------
    axes_ : ndarray of shape (3,)
        The matplotlib axes of the signal, the labels and the doubt.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> from sktemporalnoise import audit_labels
    >>> from sktemporalnoise.datasets import make_hmm_sequences
    >>> from sktemporalnoise.hmm import NoiseTolerantHMM
    >>> from sktemporalnoise.inspection import LabelAuditDisplay
    >>> X, y = make_hmm_sequences(10, 50, 4, persistence=0.9, random_state=0)
    >>> audit = audit_labels(X, y, estimator=NoiseTolerantHMM(), random_state=0)
    >>> display = LabelAuditDisplay.from_audit(audit, X, sequence=3)
    """

    signal: np.ndarray
    given: np.ndarray
    repaired: np.ndarray
    doubt: np.ndarray
    classes: ArrayLike
    times: ArrayLike | None = None
    feature_names: Sequence[str] | None = None
    annotations: Mapping[Hashable, np.ndarray] | None = None
    unchecked: np.ndarray | None = None

    @classmethod
    def from_audit(
        cls,
        audit: LabelAudit,
        X: Table | None = None,
        *,
        sequence: int | None = None,
        steps: slice = slice(None),
        features: ArrayLike | None = None,
        annotators: ArrayLike | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Draw one sequence of an audit, and return the display.

        Parameters
        ----------
        audit : LabelAudit
            What `audit_labels` returned.
        X : array-like of shape (n_sequences, n_steps, n_features), list of arrays, or DataFrame
            The audited sequences or long table, or other features of the same steps. If None, no
            signal is drawn.
        sequence : int, default=None
            Which sequence; by default, that of the first run to review.
        steps : slice, default=slice(None)
            Which of its steps; by default, all.
        features : str, int or list of these, default=None
            Which features, by name or position; by default, the three that best separate the
            repaired labels.
        annotators : list, default=None
            Which annotators get a row; by default, the 16 with the most labels in these steps.
        ax : matplotlib Axes, default=None
            The subplot to replace; by default, that of a new figure.
        """
        audited = audit._steps
        if sequence is None:
            sequence = int(audit.runs["sequence"][0]) if len(audit.runs) else 0
        n_sequences = len(audit.quality)
        if not isinstance(sequence, Integral) or not 0 <= sequence < n_sequences:
            raise ValueError(
                f"sequence must be a number from 0 to {n_sequences - 1}, as in the audit's runs, "
                f"but it is {sequence!r}."
            )
        within = np.arange(audited.layout.lengths[sequence])[steps]
        if len(within) == 0:
            raise ValueError(f"steps={steps} selects no step of sequence {sequence}.")
        shown = audited.layout.offsets[sequence] + within
        columns = {} if X is None else read_columns(audited, X, sequence, within)
        times = within if audited.times is None else np.asarray(audited.times[shown])
        if features is None:
            names = select_informative_features(columns, audit._repaired[shown], times)
        else:
            names = find_feature_names(features, columns)
        annotations, n_annotators = _select_annotations(audited.annotations, shown, annotators)
        display = cls(
            signal=np.array([columns[name] for name in names], float).reshape(-1, len(shown)).T,
            given=audited.labels[shown],
            repaired=audit._repaired[shown],
            doubt=audit._doubt[shown],
            classes=audit.classes,
            times=times,
            feature_names=[name if isinstance(name, str) else f"feature {name}" for name in names],
            annotations=annotations,
            unchecked=audit._findings.unchecked[shown],
        ).plot(ax)
        if len(annotations) < n_annotators:
            display.axes_[1].set_ylabel(f"{len(annotations)} of {n_annotators} annotators")
        if audited.times is None:
            display.axes_[2].set_xlabel("Step")
        return display

    def plot(self, ax: Axes | None = None) -> Self:
        """Replace the subplot `ax`, by default that of a new figure, and return this display."""
        rows = [(str(name), labels) for name, labels in (self.annotations or {}).items()]
        if len(rows) != 1 or not np.array_equal(rows[0][1], self.given):
            rows.append(("Plurality" if rows else "Given", self.given))
        rows.append(("Repaired", self.repaired))
        signal_height = _SIGNAL_HEIGHT if np.size(self.signal) else _ROW_HEIGHT
        heights = [signal_height, _ROW_HEIGHT * (len(rows) + 1), _DOUBT_HEIGHT]
        if ax is None:
            _, ax = plt.subplots(figsize=(9, sum(heights) + _MARGIN_HEIGHT), layout="constrained")
        if (subplot := ax.get_subplotspec()) is None:
            raise ValueError(f"ax must be a subplot, as plt.subplots returns, but it is {ax!r}.")
        self.figure_ = ax.figure
        ax.remove()
        grid = subplot.subgridspec(3, 1, height_ratios=heights)
        self.axes_ = grid.subplots(sharex=True, squeeze=False)[:, 0]
        signal_ax, label_ax, doubt_ax = self.axes_

        starts = _convert_times(self.times, len(self.given), doubt_ax)
        intervals = np.diff(starts)
        median_interval = np.median(intervals) if len(intervals) else 1.0
        gap_after = np.append(intervals > _GAP_RATIO * median_interval, True)
        stops = np.where(gap_after, starts + median_interval, np.roll(starts, -1))
        is_first = np.roll(gap_after, 1)
        is_first[:: 1 + len(starts) // _MAX_BARS] = True
        is_last = np.roll(is_first, -1)
        bars = _Bars(np.flatnonzero(is_first), starts[is_first], stops[is_last], gap_after[is_last])

        self._plot_signal(signal_ax, (starts + stops) / 2, gap_after)
        patches = self._plot_labels(label_ax, bars, rows) + self._plot_doubt(doubt_ax, bars)
        doubt_ax.set_xlim(starts.min(), stops.max())
        legend = (signal_ax if np.size(self.signal) else label_ax).legend(
            patches,
            [patch.get_label() for patch in patches],  # Explicit labels may start with "_".
            loc="upper left",
            bbox_to_anchor=(1, 1),
            ncols=1 + len(patches) // _LEGEND_ROWS,
            frameon=False,
        )
        plt.setp(legend.get_texts(), parse_math=False)
        return self

    def _plot_signal(self, ax: Axes, centers: np.ndarray, gap_after: np.ndarray) -> None:
        breaks = np.flatnonzero(gap_after) + 1
        x = np.insert(centers, breaks, np.nan)
        for k, values in enumerate(np.transpose(self.signal)):
            low, high = np.fmin.reduce(values), np.fmax.reduce(values)
            scaled = (values - (low + high) / 2) / (high - low or 1)
            ax.plot(x, np.insert(0.9 * scaled - k, breaks, np.nan), color="0.2", lw=0.8)
        names = [] if self.feature_names is None else self.feature_names
        ax.set_yticks(-np.arange(len(names)), names, parse_math=False)
        ax.tick_params(left=False)
        if not np.size(self.signal):
            ax.set_axis_off()

    def _plot_labels(
        self, ax: Axes, bars: _Bars, rows: list[tuple[str, np.ndarray]]
    ) -> list[Patch]:
        """Draw each row of labels, and return the legend's entries."""
        names, labels = zip(*rows, strict=True)
        classes, present = np.asarray(self.classes), np.setdiff1d(labels, [MISSING])
        # If the palette is large enough, a class has the same color in every sequence.
        palette = colormaps["tab10"]
        colors = palette(present if len(classes) <= palette.N else np.arange(len(present)))
        if len(present) > palette.N:
            colors = colormaps["turbo"](np.linspace(0, 1, len(present)))
        for row, row_labels in enumerate(labels):
            values, spans = bars.find_spans(row_labels)
            for label, color in zip(present, colors, strict=True):
                ax.broken_barh(spans[values == label], (row - 0.42, 0.84), facecolor=color, lw=0)
        ax.set_yticks(range(len(rows)), names, parse_math=False)
        ax.set(ylim=(len(rows) - 0.5, -0.5), frame_on=False)
        ax.tick_params(left=False)
        return [Patch(fc=colors[k], label=str(classes[label])) for k, label in enumerate(present)]

    def _plot_doubt(self, ax: Axes, bars: _Bars) -> list[Patch]:
        """Draw the doubt and the unchecked steps, and return the legend's entries."""
        breaks = 2 * np.flatnonzero(bars.gap_after) + 2
        edges = np.insert(np.column_stack([bars.starts, bars.stops]).ravel(), breaks, np.nan)
        doubt = np.insert(np.repeat(self.doubt[bars.steps], 2), breaks, np.nan)
        ax.fill_between(edges, doubt, color="firebrick", linewidth=0)
        ax.set(ylim=(0, 1), yticks=[0, 1], ylabel="Doubt")
        if self.unchecked is None or not self.unchecked.any():
            return []
        is_unchecked, spans = bars.find_spans(self.unchecked)
        ax.broken_barh(spans[is_unchecked], (0, 1), fc="0.92", ec="0.55", hatch="///", zorder=0)
        return [Patch(fc="0.92", ec="0.55", hatch="///", label="unchecked")]


def _convert_times(times: ArrayLike | None, n_steps: int, ax: Axes) -> np.ndarray:
    """Return the times as x coordinates, and format the axis for them."""
    values = np.arange(n_steps) if times is None else np.asarray(times)
    clock = Clock.from_times(None if times is None else values[:1])
    if clock.kind != "datetime":
        return format_time_axis(ax, clock, clock.to_times(clock.to_positions(values)))
    # Local time repeats an hour in autumn, so the coordinates are UTC and only the ticks are local.
    format_date_axis(ax, getattr(values[0], "tzinfo", None))
    return np.asarray(dates.date2num(values))


def _select_annotations(
    annotations: Annotations | None, steps: np.ndarray, annotators: ArrayLike | None
) -> tuple[dict[Hashable, np.ndarray], int]:
    """Return some annotators' labels at `steps`, and how many annotators have a label there."""
    if annotations is None:
        if annotators is not None:
            raise ValueError(f"annotators={annotators!r}, but the audit has no annotators.")
        return {}, 0
    entries = np.flatnonzero(np.isin(annotations.steps, steps))
    names, owners = annotations.names.tolist(), annotations.annotators[entries]
    counts = np.bincount(owners)
    n_present = np.count_nonzero(counts)
    if annotators is None:
        selected = sorted(np.argsort(-counts, kind="stable")[: min(n_present, _MAX_ANNOTATORS)])
    else:
        selected = find_indices(annotators, names, "annotators")
    order = np.argsort(steps)
    indices = order[np.searchsorted(steps, annotations.steps[entries], sorter=order)]
    rows = {names[k]: np.full(len(steps), MISSING) for k in selected}
    for k in selected:
        rows[names[k]][indices[owners == k]] = annotations.labels[entries[owners == k]]
    return rows, int(n_present)
