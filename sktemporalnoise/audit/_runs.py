"""Runs of consecutive steps, as structured arrays: those that were changed, and those to review."""

import numpy as np

from .._data import find_run_edges

# A budget is spread over at least this many runs, since each one is evidence about its neighbours
# and about its annotator, and its steps are largely redundant.
_MIN_REVIEWED_RUNS = 30


def make_records(**fields: np.ndarray) -> np.ndarray:
    """Return a structured array with the given fields."""
    dtype = [(name, values.dtype) for name, values in fields.items()]
    records = np.empty(len(next(iter(fields.values()))), dtype)
    for name, values in fields.items():
        records[name] = values
    return records


def merge_runs(steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Merge sorted steps with the fields of `suspects` into runs. Also return each step's run."""
    shifts = steps["step"] - np.arange(len(steps))  # constant over consecutive steps
    edges = find_run_edges(shifts, steps["sequence"], steps["given"], steps["suggested"])
    first, lengths = steps[edges[:-1]], np.diff(edges)
    run_index = np.repeat(np.arange(len(lengths)), lengths)
    return make_records(
        sequence=first["sequence"],
        start=first["step"],
        stop=first["step"] + lengths,
        given=first["given"],
        suggested=first["suggested"],
        probability=np.bincount(run_index, steps["probability"]) / lengths,
    ), run_index


def select_runs(runs: np.ndarray, values: np.ndarray, n_steps: int) -> np.ndarray:
    """Return the central parts of the runs with the most value per step, `n_steps` at most."""
    full_lengths = runs["stop"] - runs["start"]
    lengths = np.minimum(full_lengths, max(1, n_steps // _MIN_REVIEWED_RUNS))
    if lengths.sum() < n_steps:
        lengths = full_lengths
    order = np.argsort(-values / lengths, kind="stable")
    lengths = np.diff(np.minimum(lengths[order].cumsum(), n_steps), prepend=0)
    selected, lengths = runs[order[lengths > 0]], lengths[lengths > 0]
    selected["start"] += (selected["stop"] - selected["start"] - lengths) // 2
    selected["stop"] = selected["start"] + lengths
    return np.asarray(selected)
