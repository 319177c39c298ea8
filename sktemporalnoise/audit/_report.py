"""Render an audit as HTML. This module computes the content, and the templates lay it out."""

from functools import cache
from itertools import cycle, islice, pairwise
from typing import TYPE_CHECKING

import numpy as np
lazy import jinja2

from .._data import MISSING
from .._noise_model import NoiseFunction
from .._utils import StepsLike
from ._signal import read_columns, select_informative_features

if TYPE_CHECKING:
    from ._result import LabelAudit

# These limits bound the size of the page, whatever the size of the data.
_MAX_RUNS, _MAX_ROWS, _MAX_POINTS = 12, 100, 400
_MIN_CONTEXT_STEPS = 25  # on each side of a run, which otherwise has its own length as context
_N_TICKS = 5
# Paul Tol's qualitative colours, which stay distinct under colour blindness.
_COLORS = [
    "#4477aa",
    "#ee6677",
    "#228833",
    "#ccbb44",
    "#66ccee",
    "#aa3377",
    "#ee7733",
    "#332288",
    "#44aa99",
    "#777777",
]

type _Table = tuple[str, list[str], list[list[str]], int]  # title, header, rows, total row count


def render_summary(audit: LabelAudit) -> str:
    """Return the main figures as an HTML fragment."""
    return _load_template("_summary.html.jinja").render(figures=_format_figures(audit))


def render_report(audit: LabelAudit, X: StepsLike | None) -> str:
    """Return a self-contained HTML page."""
    return _load_template("_report.html.jinja").render(
        figures=_format_figures(audit),
        classes=audit.classes.tolist(),
        colors=list(islice(cycle(_COLORS), len(audit.classes))),
        noise=_draw_noise(audit.noise_function),
        tables=_format_tables(audit),
        runs=[_draw_run(audit, X, run) for run in audit.runs[:_MAX_RUNS]],
    )


@cache
def _load_template(name: str) -> jinja2.Template:
    return jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    ).get_template(name)


def _format_figures(audit: LabelAudit) -> list[tuple[str, str, str]]:
    """Return the title, value and note of each main figure."""
    n_labels = np.count_nonzero(audit._steps.labels != MISSING)
    n_missing, n_changed = len(audit._doubt) - n_labels, len(audit.suspects)
    lower, upper = audit.error_rate_bounds
    return [
        ("Sequences", f"{len(audit.quality):,}", f"{len(audit.classes)} classes"),
        ("Labelled steps", f"{n_labels:,}", f"{n_missing:,} missing, filled in"),
        ("Error rate", f"{lower:.1%}", f"bounds: {lower:.1%} to {upper:.1%}"),
        ("Changed", f"{n_changed:,}", f"{n_changed / n_labels:.1%}; runs: {len(audit.runs):,}"),
        ("Unchecked", f"{audit._findings.unchecked.sum():,}", "kept as given"),
    ]


def _format_tables(audit: LabelAudit) -> list[_Table]:
    """Return the tables by annotator and by sequence, with the worst rows first."""
    steps, tables = audit._steps, []
    if steps.annotations is not None:
        records = audit._annotator_records
        columns = {name: records[name][:_MAX_ROWS] for name in records.dtype.names or ()}
        tables.append(_format_table("By annotator", columns, len(records)))
    records = audit._sequence_records
    sequences = records["sequence"][:_MAX_ROWS]
    per_sequence = {
        "sequence": np.arange(len(records)),
        "id": None if steps.table is None else steps.table.ids,
        "group": steps.group_names,
        "n_steps": steps.layout.lengths,
        "error_rate": 1 - audit.quality,
        "offset": audit.offsets,
    }
    columns = {name: data[sequences] for name, data in per_sequence.items() if data is not None}
    columns["n_changed"] = records["n_suspects"][:_MAX_ROWS]
    return [*tables, _format_table("By sequence", columns, len(records))]


def _format_table(title: str, columns: dict[str, np.ndarray], row_count: int) -> _Table:
    def format_cell(name: str, value: object) -> str:
        if name.startswith(("error_rate", "recall_")):
            return f"{value:.1%}" if value == value else "n/a"
        return f"{value:,}" if name.startswith("n_") else str(value)

    header = [name.removeprefix("n_").replace("_", " ", 1) for name in columns]
    cells = [[format_cell(name, value) for value in data] for name, data in columns.items()]
    return title, header, list(map(list, zip(*cells, strict=True))), row_count


def _draw_noise(noise: NoiseFunction) -> dict[str, object]:
    times = noise.times
    first, last = noise.clock.to_positions(times[[0, -1]])
    positions = np.linspace(first, last, _MAX_POINTS)
    rates = 1 - np.einsum("tii->it", noise._evaluate_at(positions))
    top = 0.02 * max(1, np.ceil(rates.max() / 0.02))  # so that the middle tick is a whole percent
    x, ticks = np.linspace(0, 100, _MAX_POINTS), np.linspace(first, last, _N_TICKS)
    is_step = noise.clock.kind == "step"
    return {
        "unit": ("step" if is_step else "time") + " in the cycle" * bool(noise.clock.period),
        "lines": [_format_points(x, rate / top) for rate in rates],
        "rate_ticks": [f"{top:.0%}", f"{top / 2:.0%}", "0%"],
        "time_ticks": list(
            map(_format_time, noise.clock.to_times(ticks.round(0 if is_step else 3)))
        ),
    }


def _draw_run(audit: LabelAudit, X: StepsLike | None, run: np.void) -> dict[str, object]:
    """Return the geometry of one run and its context, reduced to at most `_MAX_POINTS` bins."""
    audited, (sequence, start, stop) = audit._steps, run[["sequence", "start", "stop"]].tolist()
    margin, offset = max(_MIN_CONTEXT_STEPS, stop - start), audited.layout.offsets[sequence]
    steps = np.arange(max(0, start - margin), min(audited.layout.lengths[sequence], stop + margin))
    shown, scale = offset + steps, 100 / len(steps)
    edges = np.linspace(0, len(steps), min(len(steps), _MAX_POINTS) + 1).astype(int)
    bins, x = edges[:-1], scale * np.repeat(edges, 2)[1:-1]  # x has both ends of every bin.
    times = steps if audited.times is None else audited.times[shown]

    channels = []
    columns = {} if X is None else read_columns(audited, X, sequence, steps)
    for name in select_informative_features(columns, audit._repaired[shown], times):
        values = np.asarray(columns[name])
        low, high = np.fmin.reduceat(values, bins), np.fmax.reduceat(values, bins)
        envelope = np.repeat(np.concatenate([high, low[::-1]]), 2) - np.nanmin(low)
        points = _format_points(np.concatenate([x, x[::-1]]), envelope / np.nanmax(envelope))
        channels.append((name if isinstance(name, str) else f"feature {name}", points))

    tracks = []
    for name, labels in (("given", audited.labels), ("suggested", audit._repaired)):
        labels = labels[shown[bins]]
        changes = [0, *np.flatnonzero(np.diff(labels)) + 1, len(bins)]
        segments = [
            (round(scale * edges[a], 2), round(scale * (edges[b] - edges[a]), 2), int(labels[a]))
            for a, b in pairwise(changes)
            if labels[a] != MISSING
        ]
        tracks.append((name, segments))
    return {
        "given": run["given"],
        "suggested": run["suggested"],
        "location": f"sequence {sequence}, steps {start}:{stop}",
        "doubt": f"{run['probability']:.2f}",
        "left": round(scale * (start - steps[0]), 2),
        "width": round(scale * (stop - start), 2),
        "channels": channels,
        "tracks": tracks,
        "doubt_line": _format_points(x, np.repeat(np.fmax.reduceat(audit._doubt[shown], bins), 2)),
        "ticks": [_format_time(times[i]) for i in np.linspace(0, len(steps) - 1, 3, dtype=int)],
    }


def _format_points(x: np.ndarray, heights: np.ndarray) -> str:
    """Return SVG points, given x from 0 to 100 and heights from 0 to 1. NaN is drawn as 0."""
    y = 100 * (1 - np.nan_to_num(heights))
    return " ".join(map("{:.2f},{:.1f}".format, x.tolist(), y.tolist(), strict=True))


def _format_time(time: object) -> str:
    if isinstance(time, np.datetime64 | np.timedelta64):
        time = time.astype(f"{time.dtype.kind}8[ms]").item()
    return f"{round(time, 3):.15g}" if isinstance(time, float) else str(time).removesuffix("000")
