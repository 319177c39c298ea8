"""Saved runs as reStructuredText tables and as figures, beside the paper's numbers."""

import csv
import re
from functools import cache
from pathlib import Path

import numpy as np
lazy from matplotlib.figure import Figure

# Each metric's name in a caption, and its decimals.
_METRICS = {"accuracy": ("Clean test accuracy, %", 1), "mae": ("Mean absolute error of Q(t)", 3)}


@cache
def read_paper_results():
    """Return the rows of Tables 1, 2 and 4 of "Learning with Temporal Label Noise", as printed."""
    with Path(__file__).with_name("paper_results.csv").open() as file:
        return list(csv.DictReader(file))


def format_report(table, protocol, results, seeds):
    """Return a table's text, from the seeds that all of its runs have finished."""
    cells = [(method, column) for method in table.methods for column in table.columns]
    seeds = [
        seed
        for seed in seeds
        if all(protocol.describe_run(*cell, seed) in results for cell in cells)
    ]
    if not seeds:
        return f".. {table.experiment}, {table.title}: no seed has finished.\n"
    scores = {
        cell: [results[protocol.describe_run(*cell, seed)] for seed in seeds] for cell in cells
    }
    caption = f"{table.title}; {protocol}; {len(seeds)} seed{'s' * (len(seeds) > 1)}"
    parts = [_format_metric_table(table, protocol, scores, metric, caption) for metric in _METRICS]
    if table.experiment in ("rates", "figure2"):
        name = re.sub(r"[^\w.=]+", "-", f"{table.experiment} {table.title} {protocol}")
        path = results.directory / f"{name}.png"
        _plot_accuracy(table, scores, caption).savefig(path, dpi=110)
        parts.append(f".. The figure is {path}\n")
    return "\n".join(filter(None, parts))


def format_rst_table(caption, rows):
    """Return a captioned table whose first row is its header."""
    rows = [[_escape_markup(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["=" * width for width in widths]
    lines = [
        "   " + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip()
        for row in [rule, rows[0], rule, *rows[1:], rule]
    ]
    return "\n".join([f".. table:: {_escape_markup(caption)}", "", *lines, ""])


def _escape_markup(text):
    return re.sub(r"([\\*`|]|_\b)", r"\\\1", text)


def _format_metric_table(table, protocol, scores, metric, caption):
    title, decimals = _METRICS[metric]
    comparable = protocol.split == "random" and protocol.burst == 1

    def format_cell(method, column):
        values = [run[metric] for run in scores[method, column]]
        spread = f" ± {np.std(values, ddof=1):.{decimals}f}" if len(values) > 1 else ""
        reported = (
            _format_paper_result(table.experiment, method, column, metric) if comparable else ""
        )
        return f"{np.mean(values):.{decimals}f}{spread}{reported}"

    rows = [
        [method, *(format_cell(method, column) for column in table.columns)]
        for method in table.methods
        if metric in scores[method, table.columns[0]][0]
    ]
    header = ["Method", *(column.heading for column in table.columns)]
    return format_rst_table(f"{title}: {caption}", [header, *rows]) if rows else ""


def _format_paper_result(experiment, method, column, metric):
    noise = column.heading if experiment == "table4" else column.pattern
    key = experiment, column.data.paper, noise, method
    for row in read_paper_results():
        if (row["experiment"], row["data"], row["noise"], row["method"]) == key:
            return f" [{row[metric]}]"
    return ""


def _plot_accuracy(table, scores, caption):
    """Draw each method's accuracy against the noise rate, with its standard deviation."""
    figure = Figure(figsize=(7.5, 4), layout="constrained")
    ax = figure.subplots()
    rates = [100 * column.rate for column in table.columns]
    for method, marker in zip(table.methods, "osv^DPX*", strict=False):
        runs = np.array([[run["accuracy"] for run in scores[method, c]] for c in table.columns])
        spread = runs.std(axis=1, ddof=1) if runs.shape[1] > 1 else None
        ax.errorbar(rates, runs.mean(axis=1), spread, marker=marker, capsize=3, label=method)
    ax.set(xlabel="Training labels flipped, %", ylabel=_METRICS["accuracy"][0], xticks=rates)
    ax.set_title(caption.replace("; ", "\n", 1), fontsize="medium", parse_math=False)
    figure.legend(loc="outside right center", frameon=False)
    return figure
