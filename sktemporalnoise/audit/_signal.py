"""Select the features to draw above an audited sequence's labels."""

from collections.abc import Hashable

import numpy as np
from numpy.typing import ArrayLike

from .._data import iter_columns, read_numbers, take_sequences
from .._utils import Table
from ._steps import AuditedSteps

_N_DEFAULT_FEATURES = 3
# Scores are rounded, so that features tie in column order whatever the rounding errors are.
_SCORE_DECIMALS = 9

type Columns = dict[Hashable, np.ndarray | None]


def read_columns(audited: AuditedSteps, X: Table, sequence: int, steps: np.ndarray) -> Columns:
    """Return each column of X at some steps of a sequence: floats, or None if not numeric."""
    layout, order = audited.layout, audited.table
    expected_length = len(layout.lengths) if order is None else layout.n_steps
    if len(X) != expected_length:
        raise ValueError(f"X has length {len(X)}, but the audited X had length {expected_length}.")
    if order is not None:
        table, rows = X, order.rows[layout.offsets[sequence] + steps]
    else:
        table, rows = X[sequence], steps
        if len(table) < layout.lengths[sequence]:
            raise ValueError(
                f"Sequence {sequence} of X has {len(table)} steps, but the audited one had "
                f"{layout.lengths[sequence]}."
            )
    selected = take_sequences(table, rows)
    columns = {name: read_numbers(values) for name, values in iter_columns(selected)}
    return {name: None if x is None else x.astype(float) for name, x in columns.items()}


def find_feature_names(features: ArrayLike, columns: Columns) -> list[Hashable]:
    """Return the names of numeric columns that are given by name or position."""
    names, selected = list(columns), []
    for key in np.array(features, dtype=object, ndmin=1):
        selected.append(names[key] if key in range(-len(names), len(names)) else key)
        if columns.get(selected[-1]) is None:
            raise ValueError(f"features includes {key!r}, which is not a numeric column of X.")
    return selected


def select_informative_features(
    columns: Columns, labels: np.ndarray, times: np.ndarray
) -> list[Hashable]:
    """Return the names of the features with the largest fraction of variance between classes."""
    counts, scores = np.bincount(labels).clip(min=1), {}
    for name, values in columns.items():
        if values is None or np.array_equal(values, times):
            continue
        if np.fmin.reduce(values) < np.fmax.reduce(values):
            centered = np.nan_to_num(values - np.nanmean(values))
            between = (np.bincount(labels, centered) ** 2 / counts).sum()
            scores[name] = round(between / (centered @ centered), _SCORE_DECIMALS)
    return sorted(scores, key=lambda name: -scores[name])[:_N_DEFAULT_FEATURES]
