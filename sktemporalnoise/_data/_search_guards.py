"""Stop a cross-validation whose scorer or split would give a wrong score without an error."""

from collections.abc import Callable

import numpy as np
from sklearn.base import BaseEstimator

from .._utils import (
    CrossValidationCall,
    get_final_estimator,
    iter_cross_validation_calls,
    unwrap_estimator,
)
from ._arrays import count_dimensions
from ._labels import MISSING, encode_labels
from ._layout import flatten_steps
from ._long_table import RowOrder

# A recording split into blocks of this many rows leaks little across their boundaries.
_MIN_BLOCK_ROWS = 100


def check_scorers(missing_label: object, has_times: bool) -> None:
    """Raise if a calling cross-validation would misread sequences of labels, or lack their times.

    scikit-learn's metrics read `(n_sequences, n_steps)` labels as a multilabel problem.
    """
    for call in iter_cross_validation_calls():
        if count_dimensions(call.y) < 2:
            continue
        for metric, method in call.get_metrics():
            # `make_scorer` slices probabilities along the time axis.
            if method != "predict" or not _scores_sequences(metric, call.y, missing_label):
                call.raise_error(
                    f"scikit-learn's scorer for {getattr(metric, '__name__', metric)} gives wrong "
                    "numbers on sequences of labels. Pass scoring=sktemporalnoise.metrics."
                    "get_scorer('accuracy') (or another name, or your scorer), "
                    "sktemporalnoise.metrics.noisy_log_likelihood_scorer, or scoring=None."
                )
        needs_times = any(getattr(scorer, "_needs_times", False) for scorer in call.get_scorers())
        if has_times and needs_times and call.withholds_from_scorer("times"):
            call.raise_error(
                "fit was given times, but the scorer, which needs them too, will not be. Pass "
                "times= after sklearn.set_config(enable_metadata_routing=True)."
            )


def _scores_sequences(metric: Callable[..., float], y: object, missing_label: object) -> bool:
    """Return whether `metric` is ours, or scores complete sequences as it does their steps."""
    package = getattr(getattr(metric, "func", metric), "__module__", "").partition(".")[0]
    if package in ("sklearn", "sktemporalnoise") or count_dimensions(y) > 2:
        return package == "sktemporalnoise"
    layout, values = flatten_steps(y, "y")
    classes, labels = encode_labels(values, missing_label)
    if (labels == MISSING).any():
        return False
    expected, other = np.random.default_rng(0).choice(classes, (2, 4, 25))
    predicted = np.concatenate([expected[:2], other[2:]])
    container = np.asarray if layout.kind == "dense" else list
    try:
        score = metric(container(expected), container(predicted))
    except ValueError, TypeError, AttributeError:
        return False
    try:
        return bool(np.isclose(score, metric(expected.ravel(), predicted.ravel())))
    except ValueError, TypeError, IndexError:  # It is written for sequences only.
        return True


def check_table_split(estimator: BaseEstimator, order_rows: Callable[[object], RowOrder]) -> None:
    """Raise if a calling cross-validation of `estimator` tests on the sequences it trains on."""
    for call in iter_cross_validation_calls():
        if call.split and get_final_estimator(call.estimator) is estimator:
            _check_split(call, order_rows(unwrap_estimator(call.estimator, call.X)[1]), *call.split)


def _check_split(
    call: CrossValidationCall, order: RowOrder, train: np.ndarray, test: np.ndarray
) -> None:
    side = np.zeros(len(order.rows), dtype=np.int8)
    side[train], side[test] = 1, 2
    side = side[order.rows]
    sequences = order.layout.get_sequence_indices()[side > 0]
    switches = np.diff(side[side > 0]) * (np.diff(sequences) == 0)
    if not (switches < 0).any():  # Sequences are whole, or tested after their last training row.
        return
    n_switches, n_sequences = np.count_nonzero(switches), len(order.layout.lengths)
    if n_sequences > 1 or n_switches > max(2, len(side) // _MIN_BLOCK_ROWS):
        call.raise_error(
            f"cv puts rows of {len(np.unique(sequences[1:][switches != 0]))} of the table's "
            f"{n_sequences} sequences in both the training and the test fold, which inflates the "
            "score. Pass cv=GroupKFold() and groups= the sequence column. To split within "
            "recordings, use TimeSeriesSplit, or add a column of blocks to sequence= and groups=."
        )
