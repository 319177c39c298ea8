"""Read the labels and everything that accompanies them, independently of any estimator."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.exceptions import DataConversionWarning

from .._utils import Period, warn_caller
from ._annotations import Annotations, SparseCells, has_annotator_axis, read_cells, refuse_one_hot
from ._arrays import encode_ids, find_missing, wrap_frame
from ._labels import MISSING, check_training_classes, encode_labels, find_labelled
from ._layout import Layout, flatten_steps, get_ragged_kind, list_sequences
from ._times import Clock, read_timeline


@dataclass(frozen=True, eq=False)
class LabelledSteps:
    """Validated labels. Each array but `classes` has one entry for each real step."""

    layout: Layout  # the caller's, for restoring results
    segments: Layout  # the same steps, with the sequences split at gaps in time
    classes: np.ndarray
    labels: np.ndarray  # indices into `classes`, or MISSING
    trusted: np.ndarray  # whether the label is present and verified
    clock: Clock
    positions: np.ndarray  # times, as floats on `clock`
    annotations: Annotations | None  # if there are annotators; `labels` is their plurality
    groups: np.ndarray | None  # numbered from 0
    sample_weight: np.ndarray | None  # None if all weights are equal

    @property
    def offsets(self) -> np.ndarray:
        """Segment `s` holds the steps `offsets[s]:offsets[s + 1]`, with no gap in their times."""
        return self.segments.offsets


def read_targets(
    y: object,
    layout: Layout,
    n_features: int | None = None,
    *,
    times: object = None,
    trusted: object = None,
    annotators: object = None,
    groups: object = None,
    sample_weight: object = None,
    missing_label: object = None,
    period: Period = None,
    classes: np.ndarray | None = None,
    clock: Clock | None = None,
) -> LabelledSteps:
    """Validate y and its metadata against the `layout` of X, or that of `read_label_layout`.

    For training, pass `period`. Afterwards, pass the fitted `classes` and `clock`.
    """
    weights = None if sample_weight is None else layout.read_sample_weight(sample_weight)
    is_training = classes is None
    classes, labels, verified, annotations, is_padding_labelled = _read_labels(
        y, layout, n_features, missing_label, classes, trusted, weights
    )
    if is_training:
        if is_padding_labelled:
            raise ValueError(
                "Input X contains NaN in every feature of some trailing steps that have labels in "
                "y. If they are padding, mark their labels as missing (NaN, None, a mask or "
                "missing_label). If not, fill in their features: PerStep(SimpleImputer()) leaves "
                "trailing steps alone."
            )
        check_training_classes(classes)
    if annotators is not None:
        if annotations is not None:
            raise ValueError(
                "annotators= requires one label for each step, but y already has a column for "
                f"each of {len(annotations.names)} annotators. Leave annotators out."
            )
        steps = np.flatnonzero(labels != MISSING)
        names, indices = _read_ids(annotators, layout, "annotators", steps)
        annotations = Annotations(names, steps, indices, labels[steps], verified[steps])
    clock, positions, segments = read_timeline(times, layout, period=period, clock=clock)
    return LabelledSteps(
        layout=layout,
        segments=segments,
        classes=classes,
        labels=labels,
        trusted=verified,
        clock=clock,
        positions=positions,
        annotations=annotations,
        groups=None if groups is None else _read_ids(groups, layout, "groups", slice(None))[1],
        sample_weight=weights if weights is not None and np.ptp(weights) else None,
    )


def read_step_labels(
    y: object, layout: Layout, n_features: int | None, missing_label: object
) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes in y, and each real step's (plurality) class index or `MISSING`."""
    return _read_labels(y, layout, n_features, missing_label)[:2]


def read_label_layout(y: object) -> Layout:
    """Return the layout of y alone. A data frame is one recording, with a column per annotator."""
    if wrap_frame(y) is not None:
        y = [y]
    if not has_annotator_axis(y):
        return flatten_steps(y, "y")[0]
    widths = np.array([len(part) for part in list_sequences(y)])
    return Layout(get_ragged_kind(y) or "dense", widths, widths)


def _read_labels(
    y: object,
    layout: Layout,
    n_features: int | None,
    missing_label: object,
    classes: np.ndarray | None = None,
    trusted: object = None,
    weights: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, Annotations | None, bool]:
    """Return classes, labels, the trusted mask, annotations, and whether padding has labels."""
    y, trusted = (_wrap_single_recording(data, layout) for data in (y, trusted))
    if not has_annotator_axis(y):
        given, values = flatten_steps(y, "y")
        _check_axes(layout, n_features, given)
        values, at_padding = layout.split_padding(given, values, "y")
        if weights is not None:
            values = np.ma.masked_where(weights == 0, values)
        classes, labels = encode_labels(values, missing_label, classes)
        verified = read_trusted(trusted, layout) & (labels != MISSING)
        return classes, labels, verified, None, bool(find_labelled(at_padding, missing_label).any())

    cells = read_cells(y, "y", missing_label)
    _check_axes(layout, n_features, cells.layout)
    steps = _get_cell_steps(cells, layout, "y")
    is_real = steps >= 0
    kept = is_real if weights is None else is_real & (weights[steps] > 0)
    cells = replace(cells, rows=steps[kept], columns=cells.columns[kept], values=cells.values[kept])
    refuse_one_hot(cells)
    classes, labels = encode_labels(cells.values, missing_label, classes)
    if has_annotator_axis(trusted):
        marks = read_cells(trusted, "trusted", False, like=cells)
        _check_mask(marks.values)
        marks = replace(marks, rows=_get_cell_steps(marks, layout, "trusted"))
        is_trusted = np.isin(cells.keys, marks.keys)
    else:
        is_trusted = read_trusted(trusted, layout)[cells.rows]
    annotations = Annotations(cells.names, cells.rows, cells.columns, labels, is_trusted)
    verified = np.bincount(cells.rows[is_trusted], minlength=layout.n_steps) > 0
    return classes, annotations.compute_plurality(layout), verified, annotations, not is_real.all()


def _wrap_single_recording(data: object, layout: Layout) -> object:
    """Return `[data]` if it is a data frame with a row for each step of the only sequence."""
    frame = wrap_frame(data)
    return [data] if frame is not None and layout.widths.tolist() == [len(frame)] else data


def _get_cell_steps(cells: SparseCells, layout: Layout, name: str) -> np.ndarray:
    """Return the real step of each cell, or -1 at padding."""
    steps = np.full(cells.layout.n_steps, -1)
    real_rows = layout.split_padding(cells.layout, np.arange(len(steps)), name)[0]
    steps[real_rows] = np.arange(layout.n_steps)
    return np.asarray(steps[cells.rows])


def _read_ids(
    ids: object, layout: Layout, name: str, steps: np.ndarray | slice
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct ids and their index at `steps`, from one per sequence or per step."""
    items = list_sequences(ids) if get_ragged_kind(ids) else []
    if items and isinstance(items[0], tuple) and list(map(len, items)) != layout.widths.tolist():
        ids = encode_ids(np.fromiter(items, object), name)[1]  # ids from several columns
    given, values = flatten_steps(ids, name)
    indices = layout.broadcast_to_steps(given.restore_layout(np.arange(len(values))), name)[steps]
    used = np.bincount(indices, minlength=len(values)) > 0  # Other ids may be missing.
    names, used_indices = encode_ids(values[used], name)
    return names, used_indices[used.cumsum()[indices] - 1]


def _check_axes(layout: Layout, n_features: int | None, labels: Layout) -> None:
    """Recognise the usual mistakes in the order and number of axes."""
    if labels.kind == "rows" or len(labels.widths) != len(layout.widths):
        return
    if layout.kind == "rows" and (labels.widths == 1).all():
        warn_caller(
            "A column-vector y was passed when a 1d array was expected. Please change the shape of "
            "y to (n_samples,), for example using ravel().",
            DataConversionWarning,
        )
    elif layout.kind == "rows":
        raise ValueError(
            f"X is 2-D and y has {labels.widths[0]} values for each of its rows, but X needs shape "
            "(n_sequences, n_steps, n_features). For sequences of a single feature, pass "
            "X[..., None]. For a single recording with several annotators, pass [X] and [y]. If y "
            "is one-hot encoded, pass y.argmax(axis=-1)."
        )
    elif (labels.widths == n_features).all() and not (
        np.array_equal(labels.widths, layout.widths)
        or np.array_equal(labels.widths, layout.lengths)
    ):
        raise ValueError(
            f"y has {n_features} steps, so X seems to have shape (n_sequences, n_features, "
            "n_steps), as in aeon and sktime. Pass X.transpose(0, 2, 1)."
        )


def read_trusted(trusted: object, layout: Layout) -> np.ndarray:
    """Return whether each real step's label is marked as verified."""
    if trusted is None:
        return np.zeros(layout.n_steps, dtype=bool)
    values = layout.align_steps(trusted, "trusted")[0]
    mask = np.where(find_missing(values), False, np.asarray(values))
    _check_mask(mask)
    return mask.astype(bool)


def _check_mask(values: np.ndarray) -> None:
    if len(invalid := values[~np.isin(values, (0, 1))]):
        raise ValueError(
            f"trusted must be a mask of True and False, but it has {invalid[:1].tolist()[0]!r}."
        )
