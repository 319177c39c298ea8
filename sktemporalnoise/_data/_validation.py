"""Validate an estimator's input: labelled sequences, or independent rows."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    column_or_1d,
    validate_data,
)

from .._utils import warn_caller
from ._arrays import convert_to_array, count_dimensions, unmask_array, wrap_frame
from ._features import Sequences, convert_to_numbers, read_features
from ._labels import check_training_classes, encode_labels
from ._search_guards import check_scorers
from ._targets import LabelledSteps, read_targets


@dataclass(frozen=True, eq=False)
class LabelledSequences(LabelledSteps):
    """Validated labels and features. The layout of `X` is `segments`."""

    X: Sequences


def validate_labelled(
    estimator: BaseEstimator,
    X: object,
    y: object,
    times: object = None,
    trusted: object = None,
    *,
    annotators: object = None,
    groups: object = None,
    sample_weight: object = None,
    reset: bool,
) -> LabelledSequences:
    """Validate the input of `fit` (`reset=True`), or of a fitted estimator's method.

    The estimator has the parameters `missing_label` and `period`. At fit this sets its
    `n_features_in_`, `feature_names_in_` and `classes_`; later it reads them and `noise_function_`.
    """
    require_target(estimator, y)
    sequences = read_features(X, estimator, reset=reset)
    if reset and sequences.layout.kind != "rows":
        check_scorers(estimator.missing_label, has_times=times is not None)
    targets = read_targets(
        y,
        sequences.layout,
        sequences.n_features,
        times=times,
        trusted=trusted,
        annotators=annotators,
        groups=groups,
        sample_weight=sample_weight,
        missing_label=estimator.missing_label,
        period=estimator.period,
        classes=None if reset else estimator.classes_,
        clock=None if reset else estimator.noise_function_.clock,
    )
    if reset:
        estimator.classes_ = targets.classes
    if reset and sequences.layout.kind == "rows":
        warn_caller(
            "X is 2-D, so each row is taken as a separate sequence of one step. "
            "If it is a single recording, pass X[None] and y[None]."
        )
    return LabelledSequences(**vars(targets), X=sequences.replace_layout(targets.segments))


def validate_table(
    estimator: BaseEstimator | None,
    X: object,
    y: object,
    *,
    missing_label: object = None,
    classes: np.ndarray | None = None,
    reset: bool = True,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return X as 2-D floats, the classes, and each row's index in them or `MISSING`.

    Given an estimator, record the features on it (`reset=True`) or compare them with those
    recorded. Unless `classes` are given, y must hold at least two.
    """
    require_target(estimator, y)
    rows = read_rows(estimator, X, reset=reset)
    found, labels = read_row_labels(y, missing_label, classes)
    check_consistent_length(rows, labels)
    if classes is None:
        check_training_classes(found)
    return rows, found, labels


def require_target(estimator: BaseEstimator | None, y: object) -> None:
    """Raise scikit-learn's error if y is None."""
    if y is None:
        name = "This function" if estimator is None else type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")


def read_rows(estimator: BaseEstimator | None, X: object, *, reset: bool) -> np.ndarray:
    """Return X as finite 2-D floats, recording or checking the estimator's features."""
    values = unmask_array(X) if isinstance(X, np.ndarray) else X
    if wrap_frame(X) is not None:  # scikit-learn would read polars' datetimes as numbers.
        values = convert_to_numbers(X)[1]
    rows = check_array(values, dtype=np.float64, estimator=estimator, input_name="X")
    if estimator is not None:
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    return np.asarray(rows)


def read_row_labels(
    y: object, missing_label: object = None, classes: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Encode one label for each row, as `encode_labels` does."""
    values = convert_to_array(y)
    if count_dimensions(values) != 1:
        column_or_1d(np.zeros(values.shape), warn=True)  # Warns of a column; else raises.
    return encode_labels(values.ravel(), missing_label, classes)
