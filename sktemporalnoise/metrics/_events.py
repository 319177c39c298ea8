"""Metrics that count events, which are maximal runs of one label, instead of steps."""

from numbers import Real
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from .._data import MISSING, check_comparable, encode_labels, find_run_edges, flatten_steps
from .._utils import Interval, StepsLike, validate_params, warn_caller
from ._edit_distance import compute_edit_distance

_validate_threshold = validate_params(
    {"iou_threshold": [Interval(Real, 0, 1, closed="both")]}, prefer_skip_nested_validation=True
)


class _Runs(NamedTuple):
    """Maximal runs of one label within a sequence, the sequences lying end to end."""

    edges: np.ndarray  # run `r` holds the steps `edges[r]:edges[r + 1]`
    labels: np.ndarray
    sequences: np.ndarray
    is_event: np.ndarray  # whether the label is not the background


@_validate_threshold
def event_f1_score(
    y_true: StepsLike, y_pred: StepsLike, iou_threshold: float = 0.5, background: object = None
) -> float:
    """Return the harmonic mean of event precision and event recall.

    An event is a maximal run of one label within a sequence. Each predicted event is compared with
    the true event of its class that it overlaps best, by intersection over union (IoU). It is a
    true positive if the IoU reaches `iou_threshold` and no other predicted event has matched that
    true event. Counts are pooled over classes and sequences. This is the F1@k of Lea et al.,
    "Temporal convolutional networks for action segmentation and detection".

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_steps,) or (n_sequences, n_steps), or list of arrays
        The true and the predicted labels of one recording or of several. Padding, and the steps
        where either label is missing, are removed first, so they do not divide an event.
    iou_threshold : float, default=0.5
        The smallest IoU of a match. With 0, any overlap is enough.
    background : label, default=None
        The label that means "no event". By default, the runs of every class are events.

    Returns
    -------
    f1 : float
        Between 0 and 1. If there is no event to count, 0 with an `UndefinedMetricWarning`.

    Examples
    --------
    >>> from sktemporalnoise.metrics import event_f1_score
    >>> y_true = [0, 1, 1, 1, 1, 0, 0, 0, 0, 0]
    >>> y_pred = [0, 0, 1, 1, 1, 0, 1, 0, 0, 1]
    >>> event_f1_score(y_true, y_pred, background=0)
    0.5
    """
    n_matched, n_true, n_predicted = _count_matches(y_true, y_pred, iou_threshold, background)
    return _divide_counts(2 * n_matched, n_true + n_predicted, "y_true or y_pred")


@_validate_threshold
def event_precision_score(
    y_true: StepsLike, y_pred: StepsLike, iou_threshold: float = 0.5, background: object = None
) -> float:
    """Return the fraction of the predicted events that match a true event.

    Parameters
    ----------
    y_true, y_pred, iou_threshold, background
        As in :func:`event_f1_score`, which defines a match.

    Returns
    -------
    precision : float
        Between 0 and 1. If no event is predicted, 0 with an `UndefinedMetricWarning`.
    """
    n_matched, _, n_predicted = _count_matches(y_true, y_pred, iou_threshold, background)
    return _divide_counts(n_matched, n_predicted, "y_pred")


@_validate_threshold
def event_recall_score(
    y_true: StepsLike, y_pred: StepsLike, iou_threshold: float = 0.5, background: object = None
) -> float:
    """Return the fraction of the true events that a predicted event matches.

    Parameters
    ----------
    y_true, y_pred, iou_threshold, background
        As in :func:`event_f1_score`, which defines a match.

    Returns
    -------
    recall : float
        Between 0 and 1. If there is no true event, 0 with an `UndefinedMetricWarning`.
    """
    n_matched, n_true, _ = _count_matches(y_true, y_pred, iou_threshold, background)
    return _divide_counts(n_matched, n_true, "y_true")


def segmental_edit_score(y_true: StepsLike, y_pred: StepsLike, background: object = None) -> float:
    """Return how well the order of the predicted events agrees with that of the true events.

    A sequence scores one minus the Levenshtein distance between its two lists of event labels,
    divided by the length of the longer list; or 1 if both are empty. Timing is ignored, and
    over-segmentation is penalised.

    The time is linear in the number of steps, plus a term of the order of
    ``n_events * distance / 64`` for each sequence. At a fixed error rate the distance grows with
    `n_events`, so that term is quadratic in the number of events of one recording.

    Parameters
    ----------
    y_true, y_pred, background
        As in :func:`event_f1_score`.

    Returns
    -------
    score : float
        The mean over the sequences that have labels, between 0 and 1.

    Examples
    --------
    >>> from sktemporalnoise.metrics import segmental_edit_score
    >>> segmental_edit_score(list("aaabbbcc"), list("abbbbcbb"))
    0.75
    """
    true, predicted = _find_runs(y_true, y_pred, background)
    n_classes = int(max(true.labels.max(), predicted.labels.max())) + 1
    later_sequences = np.unique(true.sequences)[1:]
    transcripts = [
        np.split(labels[is_event], np.searchsorted(sequences[is_event], later_sequences))
        for _, labels, sequences, is_event in (true, predicted)
    ]
    errors = [
        compute_edit_distance(first, second, n_classes) / max(len(first), len(second), 1)
        for first, second in zip(*transcripts, strict=True)
    ]
    return float(1 - np.mean(errors))


def _find_runs(y_true: StepsLike, y_pred: StepsLike, background: object) -> list[_Runs]:
    """Return the true and the predicted runs over the steps that have both labels."""
    true_layout, true_values = flatten_steps(y_true, "y_true")
    layout, values = flatten_steps(y_pred, "y_pred")
    widths, true_widths = (
        np.array([each.n_steps]) if each.kind == "rows" else each.widths
        for each in (layout, true_layout)
    )
    if not np.array_equal(widths, true_widths):
        raise ValueError(
            f"y_true and y_pred need the same steps, but their sequences have the lengths "
            f"{true_widths} and {widths}."
        )
    encoded = encode_labels(true_values), encode_labels(values)
    (true_classes, true_codes), (classes, codes) = encoded
    kept = (true_codes != MISSING) & (codes != MISSING)
    if not kept.any():
        raise ValueError(f"None of the {len(kept)} steps has a label in both y_true and y_pred.")
    check_comparable(true_classes, classes)
    all_classes = np.union1d(true_classes, classes)
    if background is not None and isinstance(background, str) != isinstance(classes[0], str):
        raise ValueError(f"background={background!r} is not like the labels {classes.tolist()}.")
    is_event = np.array([label != background for label in all_classes.tolist()])
    sequences = np.repeat(np.arange(len(widths), dtype=np.int32), widths)[kept]
    results = []
    for own_classes, own_codes in encoded:
        steps = own_codes[kept]
        edges = find_run_edges(steps, sequences)
        labels = np.searchsorted(all_classes, own_classes)[steps[edges[:-1]]]
        results.append(_Runs(edges, labels, sequences[edges[:-1]], is_event[labels]))
    return results


def _count_matches(
    y_true: StepsLike, y_pred: StepsLike, iou_threshold: float, background: object
) -> tuple[int, int, int]:
    """Return the numbers of matched, true and predicted events."""
    true, predicted = _find_runs(y_true, y_pred, background)
    # The edges of both cut the steps into pieces: each is the intersection of one pair of runs.
    edges = np.sort(np.concatenate([true.edges, predicted.edges]), kind="stable")
    starts, intersections = edges[:-1], np.diff(edges)
    starts, intersections = starts[intersections > 0], intersections[intersections > 0]
    true_runs = np.searchsorted(true.edges, starts, side="right") - 1
    predicted_runs = np.searchsorted(predicted.edges, starts, side="right") - 1
    total_lengths = np.diff(true.edges)[true_runs] + np.diff(predicted.edges)[predicted_runs]
    iou = intersections / (total_lengths - intersections)
    same_label = true.labels[true_runs] == predicted.labels[predicted_runs]
    candidates = np.flatnonzero(same_label & true.is_event[true_runs] & (iou >= iou_threshold))
    candidates = candidates[np.lexsort((-iou[candidates], predicted_runs[candidates]))]
    best = candidates[np.diff(predicted_runs[candidates], prepend=-1) > 0]
    n_matched = np.count_nonzero(np.diff(true_runs[best], prepend=-1))
    return int(n_matched), int(true.is_event.sum()), int(predicted.is_event.sum())


def _divide_counts(numerator: int, denominator: int, name: str) -> float:
    if denominator == 0:
        message = f"The score is undefined and set to 0, since there is no event in {name}."
        warn_caller(message, UndefinedMetricWarning)
    return numerator / max(denominator, 1)
