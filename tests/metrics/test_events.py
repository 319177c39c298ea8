from itertools import groupby

import numpy as np
import pytest
from sklearn.exceptions import UndefinedMetricWarning

from sktemporalnoise.metrics import (
    event_f1_score,
    event_precision_score,
    event_recall_score,
    segmental_edit_score,
)
from sktemporalnoise.metrics._edit_distance import compute_edit_distance

# The predicted events have IoU 3/4, 2/6 and 3/6 (with one true event), and 0 (the wrong class).
TRUE = list("aaaa..bbbbbb..aa")
PRED = list(".aaa..bb.bbb..bb")


def compute_levenshtein(first, second):
    offsets = previous = np.arange(len(second) + 1)
    for index, label in enumerate(first, 1):
        row = np.r_[index, np.minimum(previous[1:] + 1, previous[:-1] + (second != label))]
        previous = np.minimum.accumulate(row - offsets) + offsets
    return previous[-1]


def list_events(labels):
    runs = groupby(range(len(labels)), labels.__getitem__)
    return [(label, set(steps)) for label, steps in runs if label]


@pytest.mark.parametrize(("threshold", "n_matched"), [(0, 2), (0.5, 2), (0.75, 1), (0.8, 0)])
def test_worked_example(threshold, n_matched):
    arguments = TRUE, PRED, threshold, "."
    assert event_precision_score(*arguments) == n_matched / 4
    assert event_recall_score(*arguments) == n_matched / 3
    assert event_f1_score(*arguments) == 2 * n_matched / 7


def test_without_a_background_every_run_is_an_event():
    assert event_precision_score(TRUE, PRED) == 4 / 8
    assert event_recall_score(TRUE, PRED) == 4 / 5


def test_edit_score_of_worked_examples():
    assert segmental_edit_score(TRUE, PRED, background=".") == 1 - 2 / 4  # aba, abbb
    assert segmental_edit_score(list("kitten."), list("siiting"), ".") == 1 - 3 / 6
    assert segmental_edit_score([[0, 0], [1, 2]], [[0, 0], [1, 0]], 0) == (1 + 1 / 2) / 2


@pytest.mark.parametrize("threshold", [0.1, 0.25, 0.5])
def test_matches_agree_with_a_plain_loop(threshold):
    y_true, y_pred = np.random.default_rng(0).integers(3, size=(2, 20, 30))
    y_true, n_matched, n_predicted = np.repeat(y_true[:, :10], 3, axis=1), 0, 0
    for true, predicted in zip(map(list_events, y_true), map(list_events, y_pred), strict=True):
        ious = np.array(
            [[(a == b) * len(s & t) / len(s | t) for b, t in true] for a, s in predicted]
        )
        n_matched += len(set(ious.argmax(axis=1)[ious.max(axis=1) >= threshold]))
        n_predicted += len(predicted)
    assert event_precision_score(y_true, y_pred, threshold, 0) == n_matched / n_predicted


@pytest.mark.parametrize("lengths", [(0, 3), (1, 1), (63, 65), (128, 64), (700, 690), (90, 900)])
def test_edit_distance_agrees_with_the_full_table(lengths):
    rng = np.random.default_rng(0)
    first, second = (rng.integers(4, size=length) for length in lengths)
    for other in (second, np.roll(first, 150)):  # The rotation's alignment leaves the first band.
        assert compute_edit_distance(first, other, 4) == compute_levenshtein(first, other)


@pytest.mark.parametrize("metric", [event_f1_score, segmental_edit_score])
def test_layouts_agree_and_events_end_with_their_sequence(arrange, metric):
    y_true, y_pred = np.array([[1, 1, 1], [0, 0, 0], [1, 1, 0]]), np.ones((3, 3), dtype=int)
    y_pred[2] = 2
    for layout in ("list", "object", "padded"):
        assert metric(*(arrange(layout, [3, 0, 2], y) for y in (y_true, y_pred))) == 0.5


@pytest.mark.parametrize("metric", [event_f1_score, segmental_edit_score])
def test_a_missing_label_does_not_divide_an_event(metric):
    assert metric(["a", None, "a", "b"], ["a", "b", "a", "b"]) == 1


def test_no_events_give_zero_and_a_warning():
    with pytest.warns(UndefinedMetricWarning, match="no event in y_pred"):
        assert event_precision_score([0, 1], [0, 0], background=0) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 1], [0, 1, 1]), r"lengths \[2\] and \[3\]"),
        (([0, 1], ["a", "b"]), "labels such as 0"),
        (([None, 1], [0, None]), "None of the 2 steps"),
        (([0, 1], [0, 1], 50), "iou_threshold"),
        (([0, 1], [0, 1], 0.5, "0"), "background='0'"),
        (([0, 1], [0.2, 0.9]), "continuous"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        event_f1_score(*arguments)
