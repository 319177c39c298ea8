import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from sktemporalnoise._data import MISSING, read_label_layout, read_steps, read_targets

FRAME_TYPES = [
    pd.DataFrame,
    lambda data: pd.DataFrame(data).convert_dtypes(),
    pl.DataFrame,
    pa.table,
]
VOTES = np.array([[[0, 0, 1], [1, -1, 1], [-1, -1, -1]], [[2, 1, 1], [-1, 0, -1], [2, 2, 2]]])
PLURALITY = [0, 1, MISSING, 1, 0, 2]


def read_without_features(y, **options):
    return read_targets(y, read_label_layout(y), **options)


@pytest.mark.parametrize(
    "y",
    [
        VOTES,
        list(VOTES),
        VOTES.tolist(),
        np.where(VOTES < 0, np.nan, VOTES),
        np.ma.masked_less(VOTES - 5 * (VOTES < 0), 0),
        np.array(["a", "b", "c", None])[VOTES],
        np.array(["a", "b", "c", ""])[VOTES],
    ],
)
def test_annotator_axis_gives_sparse_annotations_and_plurality(y):
    targets = read_without_features(y, missing_label=-1)
    steps, annotators = np.nonzero(VOTES.reshape(6, 3) >= 0)
    assert_array_equal(targets.labels, PLURALITY)
    assert_array_equal(targets.annotations.names, [0, 1, 2])
    assert_array_equal(targets.annotations.steps, steps)
    assert_array_equal(targets.annotations.annotators, annotators)
    assert_array_equal(targets.annotations.labels, VOTES[VOTES >= 0])


@pytest.mark.parametrize("make_frame", FRAME_TYPES)
@pytest.mark.parametrize("classes", [("rest", "walk"), (3, 5), (False, True)])
def test_data_frame_columns_are_matched_by_name(make_frame, classes):
    a, b = classes
    y = [
        make_frame({"ann": [a, b], "bob": [None, b], "eve": [None, None]}),
        make_frame({"eve": [None], "bob": [a], "ann": [b]}),
    ]
    trusted = [np.zeros((2, 3), dtype=bool), np.array([[False, True, False]])]
    targets = read_without_features(y, trusted=trusted)
    assert targets.classes.tolist() == [a, b]
    assert targets.annotations.names.tolist() == ["ann", "bob", "eve"]
    assert_array_equal(targets.annotations.annotators, [0, 0, 1, 0, 1])
    assert_array_equal(targets.labels, [0, 1, 0])
    assert_array_equal(targets.trusted, [False, False, True])
    with pytest.raises(ValueError, match=r"differ in their columns.*\['bob', 'eve', 'joe'\]"):
        read_without_features([y[0], make_frame({"ann": [a], "joe": [b]})])


def test_ties_favour_no_class_or_annotator_and_ignore_column_order():
    first = np.random.default_rng(0).integers(3, size=5000)
    frame = pd.DataFrame({"ann": first, "bob": (first + 1) % 3})
    labels = read_without_features(frame).labels
    assert_array_equal(read_without_features([frame[["bob", "ann"]]]).labels, labels)
    assert_array_equal(read_without_features(2 - frame).labels, 2 - labels)
    assert (labels == first).mean() == pytest.approx(0.5, abs=0.05)


def test_trusted_label_overrides_plurality_and_conflicts_are_refused():
    trusted = np.zeros(VOTES.shape, dtype=bool)
    trusted[0, :, 2] = True
    targets = read_without_features(VOTES, trusted=trusted, missing_label=-1)
    assert_array_equal(targets.labels, [1, *PLURALITY[1:]])
    assert_array_equal(targets.trusted, np.arange(6) < 2)
    per_step = np.arange(6).reshape(2, 3) == 1
    assert (
        read_without_features(VOTES, trusted=per_step, missing_label=-1).annotations.trusted.sum()
        == 2
    )
    with pytest.raises(ValueError, match="conflicting labels at step 0 of sequence 0"):
        read_without_features(VOTES, trusted=~per_step, missing_label=-1)


@pytest.mark.parametrize("n_annotators", [2, 3])
@pytest.mark.parametrize("event_rate", [0.02, 0.5])
def test_binary_annotators_are_not_one_hot(n_annotators, event_rate):
    y = np.random.default_rng(0).random((4, 30, n_annotators)) < event_rate
    assert len(read_without_features(y).annotations.steps) == y.size


@pytest.mark.parametrize("annotators", [["eve", "ann"], [("eve", "eve", None), ("ann",) * 3]])
def test_annotators_are_given_per_sequence_or_per_step(annotators):
    y = np.reshape(PLURALITY, (2, 3))
    annotations = read_without_features(y, annotators=annotators, missing_label=-1).annotations
    assert annotations.names[annotations.annotators].tolist() == ["eve"] * 2 + ["ann"] * 3
    assert_array_equal(annotations.steps, [0, 1, 3, 4, 5])


@pytest.mark.parametrize("y", [VOTES, np.reshape(PLURALITY, (2, 3))])
def test_zero_weights_remove_labels_and_groups_become_indices(y):
    weights = [[1, 1, 1], [0, 2, 0]]
    targets = read_without_features(
        y, sample_weight=weights, groups=["s10", "s2"], missing_label=-1
    )
    assert_array_equal(targets.classes, [0, 1])
    assert_array_equal(targets.labels, [0, 1, MISSING, MISSING, 0, MISSING])
    assert_array_equal(targets.sample_weight, np.ravel(weights))
    assert_array_equal(targets.groups, [1, 1, 1, 0, 0, 0])


def test_annotations_skip_padding():
    X = np.ones((2, 3, 1))
    X[0, 2] = np.nan
    targets = read_targets(VOTES, read_steps(X)[0], missing_label=-1)
    assert_array_equal(targets.labels, [0, 1, 1, 0, 2])
    with pytest.raises(ValueError, match="trailing steps that have labels"):
        read_targets(VOTES, read_steps(X[::-1])[0], missing_label=-1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": [VOTES[0], VOTES[1, :, :2]]}, r"same 3 annotator columns.*\(3, 2\)"),
        ({"y": np.eye(3)[VOTES[..., 0]], "classes": np.arange(3)}, "one-hot encoded"),
        ({"annotators": ["a", "b"]}, "Leave annotators out"),
        ({"trusted": VOTES[..., :2] == 0}, "trusted needs the same 3 annotator columns"),
        ({"trusted": VOTES}, "mask of True and False"),
        ({"groups": [1, np.nan]}, "groups is missing"),
        ({"groups": [1, 2, 3]}, "groups needs one value for each of the 2 sequences"),
        ({"sample_weight": [1, -1]}, "sample_weight must be finite.* -1.0 at step 0 of sequence 1"),
        ({"sample_weight": [np.nan, 1]}, "sample_weight must be finite"),
        ({"sample_weight": [0, 0]}, "sample_weight is zero"),
    ],
)
def test_invalid_metadata_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        read_without_features(**{"y": VOTES, "missing_label": -1, **options})


def test_memory_follows_the_labels_present():
    rng = np.random.default_rng(0)
    y = np.full((50, 1000, 200), np.nan, dtype=np.float32)
    np.put_along_axis(y, rng.integers(200, size=(50, 1000, 2)), rng.integers(3, size=2), axis=2)
    y[0, 0, :2] = 0, 1
    tracemalloc.start()
    read_without_features(y)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < y.nbytes / 3
