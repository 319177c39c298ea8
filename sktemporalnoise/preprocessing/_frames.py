"""Turn a long table, with one row for each step, into sequences."""

from numbers import Integral

import numpy as np

from .._data import TABLE_CONSTRAINTS, ColumnKey, LongTable, wrap_frame
from .._utils import Period, StepsLike, validate_params


@validate_params(
    {**TABLE_CONSTRAINTS, "target": [str, Integral, None], "return_groups": ["boolean"]},
    prefer_skip_nested_validation=True,
)
def sequences_from_frame(
    frame: object,
    *,
    sequence: ColumnKey | list[ColumnKey] | None = None,
    time: ColumnKey | None = None,
    target: ColumnKey | None = None,
    max_gap: Period = None,
    return_groups: bool = False,
) -> tuple[StepsLike | None, ...]:
    """Turn a long table, with one row for each step, into sequences.

    Sequences come in the order of their ids, and steps in the order of their times, however the
    rows are arranged. Every column that is not named here is a feature. A column is given by name
    or by position; a named level of the index serves too. To fit and predict on the table itself,
    use :class:`~sktemporalnoise.compose.LongFormatClassifier`.

    Parameters
    ----------
    frame : DataFrame of shape (n_rows, n_columns)
        The table, from pandas, polars or pyarrow.
    sequence : str, int or list of these, default=None
        The column, or columns, that tell the recordings apart. By default, there is one recording.
    time : str or int, default=None
        The column of numbers, datetimes or timedeltas. By default, the rows are in order.
    target : str or int, default=None
        The column of labels, which may have empty entries.
    max_gap : float, str or timedelta, default=None
        Start a new sequence wherever two steps are further apart than this, such as 60 or "5min".
    return_groups : bool, default=False
        Whether to return each sequence's id too.

    Returns
    -------
    X : list of DataFrame of shape (n_steps, n_features)
        The features, as floats, in the library of `frame`. Rows keep their pandas index.
    y : list of ndarray of shape (n_steps,), or None
        The labels, if there is a `target`.
    times : list of ndarray of shape (n_steps,), or None
        The times, if there is a `time`. Zoned times are a `DatetimeIndex` for pandas, and
        otherwise a series.
    groups : ndarray of shape (n_sequences,)
        Only with `return_groups`. The pieces of a recording that `max_gap` has split share an id,
        so a grouped split keeps them together.

    Examples
    --------
    >>> import pandas as pd
    >>> from sktemporalnoise.preprocessing import sequences_from_frame
    >>> frame = pd.DataFrame(
    ...     [["b", 0, 58, "rest"], ["a", 1, 95, "walk"], ["a", 0, 61, "rest"]],
    ...     columns=["subject", "minute", "pulse", "activity"],
    ... )
    >>> X, y, times = sequences_from_frame(
    ...     frame, sequence="subject", time="minute", target="activity"
    ... )
    >>> X[0]
       pulse
    2   61.0
    1   95.0
    >>> times
    [array([0, 1]), array([0])]
    """
    if wrap_frame(frame) is None:
        raise TypeError(
            f"frame must be a pandas, polars or pyarrow data frame, not {type(frame).__name__}."
        )
    table = LongTable(frame)
    order = table.order_rows(sequence, time, max_gap)
    target_index, labels = (None, None) if target is None else table.find_column(target, "target")
    X = order.split_steps(table.make_frame(*table.read_features(order, target_index), order))
    y = order.arrange_rows(labels, "target")
    times = None if time is None else order.split_steps(order.times)
    groups = np.zeros(len(X), dtype=int) if order.ids is None else order.ids
    return (X, y, times, groups) if return_groups else (X, y, times)
