"""Read the labels to audit, whether sequences or a long table, as steps lying end to end."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
lazy import pandas as pd

from .._data import (
    LabelledSteps,
    Layout,
    RowOrder,
    convert_to_array,
    flatten_steps,
    get_ragged_kind,
    read_label_layout,
    read_step_times,
    read_steps,
    read_targets,
)
from .._utils import Period, StepsArray, Table, get_nested_param
from ..compose import LongFormatClassifier
from ..model_selection._folds import SequenceBatch


@dataclass(frozen=True, eq=False)
class AuditedSteps(LabelledSteps):
    """The validated labels, and what is needed to report on them in the caller's terms."""

    output_layout: Layout  # that of y
    times: Table | None  # one for each step, as they were given, with a pandas time zone
    group_names: np.ndarray | None  # (n_sequences,)
    table: RowOrder | None

    def get_local_times(self) -> np.ndarray:
        """Return each step's time on the local clock or, if there are none, its index."""
        return (
            self.layout.get_step_indices() if self.times is None else convert_to_array(self.times)
        )

    def restore_layout(self, values: np.ndarray, fill: object = np.ma.masked) -> StepsArray:
        """Arrange one result for each step as y was."""
        if self.table is not None:
            return self.table.scatter_steps(values)
        return self.output_layout.restore_layout(values, fill)


def read_audited(
    estimator: BaseEstimator | None, batch: SequenceBatch, missing_label: object = None
) -> AuditedSteps:
    """Validate the input of `audit_labels`. The features are left to whatever reads them."""
    if batch.y is None:
        raise ValueError("audit_labels requires y to be passed, but y is None.")
    table, n_features, given_times = _order_table(estimator, batch), None, None
    if table is not None:
        given_times = (
            table.times if batch.times is None else table.gather_steps(batch.times, "times")
        )
        per_row = {name: getattr(batch, name) for name in ("y", "trusted", "annotators", "groups")}
        batch = batch._replace(
            times=None if given_times is None else table.split_steps(convert_to_array(given_times)),
            **{name: table.arrange_rows(values, name) for name, values in per_row.items()},
        )
        layout = table.layout
    elif batch.X is None:
        layout = read_label_layout(batch.y)
    else:
        layout, features = read_steps(batch.X)
        n_features = np.shape(features)[-1]
    if missing_label is None:
        missing_label = get_nested_param(estimator, "missing_label")
    targets = read_targets(
        batch.y,
        layout,
        n_features,
        times=batch.times,
        trusted=batch.trusted,
        annotators=batch.annotators,
        groups=batch.groups,
        missing_label=missing_label,
        period=cast(Period, get_nested_param(estimator, "period")),
    )
    if table is None and batch.times is not None:
        given_times = _read_given_times(batch.times, layout)
    output = layout
    if layout.kind != "rows":
        output = replace(read_label_layout(batch.y), lengths=layout.lengths)
    return AuditedSteps(
        **vars(targets),
        output_layout=output,
        times=given_times,
        group_names=None if batch.groups is None else _read_group_names(batch.groups, targets),
        table=table,
    )


def _order_table(estimator: BaseEstimator | None, batch: SequenceBatch) -> RowOrder | None:
    """If the estimator takes a long table, return how its rows form sequences."""
    parts, X = [] if estimator is None else [estimator, *estimator.get_params().values()], batch.X
    if estimator is None or not any(isinstance(part, LongFormatClassifier) for part in parts):
        return None
    while not isinstance(estimator, LongFormatClassifier):
        if isinstance(estimator, Pipeline) and len(estimator) > 1:
            X = clone(estimator[:-1]).fit_transform(X, batch.y)  # Only ids and times are read.
        estimator = estimator[-1] if isinstance(estimator, Pipeline) else estimator.estimator
    return estimator._order_rows(X)


def _read_given_times(times: Table, layout: Layout) -> Table:
    """Return each real step's time, with its zone if it has a pandas one."""
    parts = list(times) if get_ragged_kind(times) else [times]
    if not all(getattr(getattr(part, "dtype", None), "tz", None) for part in parts):
        return read_step_times(times, layout)
    zoned = pd.Index(parts[0]).append([pd.Index(part) for part in parts[1:]])
    indices = flatten_steps(times, "times")[0].restore_layout(np.arange(len(zoned)))
    return zoned[read_step_times(indices, layout)]


def _read_group_names(groups: Table, targets: LabelledSteps) -> np.ndarray:
    given, names = flatten_steps(groups, "groups")
    layout = targets.layout
    if given.kind == "rows":
        return names
    names = layout.broadcast_to_steps(groups, "groups")
    if len(changes := np.setdiff1d(np.flatnonzero(names[1:] != names[:-1]) + 1, layout.offsets)):
        raise ValueError(
            f"groups needs one value for each of the {len(layout.lengths)} sequences, but changes "
            f"at {layout.describe_step(changes[0])}. In a long table, add the column of a group "
            "that is a recording of its own to LongFormatClassifier's sequence=."
        )
    return np.asarray(names[layout.offsets[:-1].clip(max=len(names) - 1)])
