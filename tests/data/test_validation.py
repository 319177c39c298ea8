import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sktemporalnoise._data._features import read_features
from sktemporalnoise._data._labels import MISSING, AmbiguousLabelWarning, encode_labels
from sktemporalnoise._data._validation import validate_table
from sktemporalnoise.datasets import make_hmm_sequences

X, y = make_hmm_sequences(4, 6, 3, random_state=0)
FRAMES = [pd.DataFrame(x, columns=["a", "b", "c"]) for x in X]
DATES = pd.date_range("2024-01-01", periods=6)


def replace_entry(array, index, value):
    array = array.astype(object if isinstance(value, str) else float)
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (X[..., 0], y, r"pass X\[\.\.\., None\]"),
        (X, y[:, 0], r"np\.repeat\(y\[:, None\]"),
        (X, np.eye(2)[y], r"one-hot encoded, pass y\.argmax"),
        (X, list(np.eye(2)[y]), r"one-hot encoded, pass y\.argmax"),
        (X.transpose(0, 2, 1), y, r"aeon and sktime.*X\.transpose\(0, 2, 1\)"),
        ([X[0].T, X[1, :4].T], [y[0], y[1, :4]], r"\[x\.T for x in X\]"),
        ([X[0, :, 0], X[1, :4, 0]], [y[0], y[1, :4]], r"\[x\[:, None\] for x in X\]"),
        (X[..., None], y, r"4 dimensions.*X\.reshape"),
        (X[:, :0], y[:, :0], "no steps or no features"),
        (X.astype(str), y, "numeric|numbers"),
        (replace_entry(X, (1, 2, 1), "n/a"), y, "column 1 .*'n/a'"),
        (X, None, "requires y"),
        (X, y[:3], "y has 3 sequences where 4 are expected"),
        (X, [*y[:3], y[3, :5]], "has 5 for sequence 3, which has 6 steps"),
        (
            replace_entry(X, (2, 3, 0), np.nan),
            y,
            r"step 3 of sequence 2.*PerStep\(SimpleImputer\(\)\)",
        ),
        (replace_entry(X, (2, 0), np.nan), y, "step 0 of sequence 2, in feature 0"),
        (replace_entry(X, (2, 5), np.nan), y, "trailing steps that have labels"),
        (replace_entry(X, (2, 3, 0), np.inf), y, "X contains infinity"),
        (X * np.nan, y, "every step is padding"),
        ([FRAMES[0], FRAMES[1].add_prefix("_")], y[:2], "differ in their columns"),
        ([frame.assign(room="in") for frame in FRAMES], y, "column 'room'.*'in'.*PerStep"),
        ([frame.assign(when=DATES) for frame in FRAMES], y, "column 'when'.*times="),
        (X, y * 0, "only one class"),
        (X, y * np.nan, "missing label at every step"),
        (X, X[..., 0], "continuous.*np.digitize"),
        (X, y * 1j, "Complex"),
        (X, replace_entry(y, (0, 0), np.inf), "y contains infinity"),
        (X, replace_entry(y, (0, 0), "?"), "mixes numbers.*missing_label"),
        (X, y.astype("datetime64[D]"), "integers, booleans or strings"),
        (np.zeros((1, 5000, 1)), np.arange(5000)[None], "limit is 256 classes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_in_x_and_y_name_the_remedy(centroids, X, y, message):
    with pytest.raises(ValueError, match=message):
        centroids().fit(X, y)


@pytest.mark.parametrize(
    ("period", "metadata", "message"),
    [
        (None, {"times": np.arange(4)}, "times needs one value for each step"),
        (None, {"times": DATES.astype(str)}, "pandas.to_datetime"),
        (None, {"times": [*DATES[:5], 3]}, "all numbers, all datetimes"),
        (None, {"times": replace_entry(y, (0, 0), np.nan)}, "missing or infinite"),
        (None, {"times": [*DATES[:5], pd.NaT]}, "missing or infinite"),
        (None, {"times": np.ma.masked_equal(y, 0)}, "masked entries"),
        (24, {"times": DATES}, "take a duration, such as '1D'"),
        ("1D", {}, "take a number, such as 24"),
        ("daily", {"times": DATES}, "period must be a number or a duration"),
        ([1, 2], {}, "period must be a number or a duration"),
        (0, {}, "period must be positive"),
        (None, {"trusted": y + 1}, "mask of True and False"),
        (None, {"trusted": y[:2] == 1}, "trusted has 2 sequences"),
    ],
)
def test_errors_in_times_and_trusted_name_the_remedy(centroids, period, metadata, message):
    with pytest.raises(ValueError, match=message):
        centroids(period=period).fit(X, y, **metadata)


@pytest.mark.parametrize(
    ("X_new", "message"),
    [
        (X[0], r"fitted on sequences.*X\[None\]"),
        (X.transpose(0, 2, 1), r"X\.transpose\(0, 2, 1\)"),
        (X[..., :2], "X has 2 features, but Centroids is expecting 3"),
    ],
)
def test_errors_at_predict_name_the_remedy(centroids, X_new, message):
    with pytest.raises(ValueError, match=message):
        centroids().fit(X, y).predict(X_new)


def test_sparse_input_is_refused(centroids):
    for arguments in [(sparse.csr_array(X[0]), y[0]), (X, sparse.csr_array(y))]:
        with pytest.raises(TypeError, match="dense"):
            centroids().fit(*arguments)


def test_one_recording_passed_as_rows_is_warned_of(centroids):
    with pytest.warns(UserWarning, match=r"X\[None\] and y\[None\]"):
        assert centroids().fit(X[0], y[0]).predict(X[1]).shape == (6,)
    with warnings.catch_warnings(action="error"):
        centroids().fit(X[:1], y[:1])


def test_frames_are_matched_by_column_name_and_may_be_nullable(centroids):
    model = centroids().fit([FRAMES[0], *(frame[["c", "a", "b"]] for frame in FRAMES[1:])], y)
    assert_array_equal(model.feature_names_in_, ["a", "b", "c"])
    expected = centroids().fit(X, y).predict_proba(X)
    for dtype in ("Float64", object):
        frames = [frame[["b", "c", "a"]].astype(dtype) for frame in FRAMES]
        assert_allclose(model.predict_proba(frames), expected, rtol=1e-4)


@pytest.mark.parametrize("make_table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_long_frames_are_read_in_row_order_and_each_is_checked(make_table):
    values = np.arange(10_000).reshape(-1, 2)
    frame = make_table({"a": values[:, 0], "b": values[:, 1] / 1})
    swapped = make_table({"b": values[:, 1], "a": values[:, 0]})
    assert_array_equal(read_features([frame, frame, swapped]).to_array(), np.tile(values, (3, 1)))
    with pytest.raises(ValueError, match=r"sequence 2 has \['a', 'c'\]"):
        read_features([frame, frame, make_table({"a": [0], "c": [1]})])


def test_a_memmap_is_not_copied(tmp_path):
    np.save(tmp_path / "X.npy", X)
    stored = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert np.shares_memory(read_features(stored).to_array(), stored)


def test_minus_one_is_a_label_unless_it_is_declared_missing(centroids):
    assert_array_equal(centroids().fit(X, 2 * y - 1).classes_, [-1, 1])
    assert_array_equal(centroids(missing_label=-1).fit(X, replace_entry(y, 0, -1)).classes_, [0, 1])


@pytest.mark.parametrize("marker", [np.nan, pd.NA, "", -1])
def test_a_marker_that_numpy_turned_into_text_is_still_missing(marker):
    classes, codes = encode_labels(np.array(["b", str(marker), "None"]), missing_label=-1)
    assert (classes.tolist(), codes.tolist()) == (["None", "b"], [1, MISSING, 0])


def test_later_labels_must_be_among_the_classes():
    with pytest.raises(ValueError, match=r"labels \[7\] that are not among the classes \[0, 1\]"):
        encode_labels(np.array([0, 7]), classes=np.array([0, 1]))


def test_a_missing_label_or_mark_is_never_trusted(centroids):
    trusted = np.full(y.shape, True, dtype=object)
    trusted[1] = pd.NA
    seen = centroids().fit(X, replace_entry(y, 0, np.nan), trusted=trusted).seen_
    assert_array_equal(seen.trusted, np.arange(24) >= 12)


def test_zoned_times_use_the_local_clock_across_daylight_saving(centroids):
    times = pd.date_range("2024-03-28 09:00", periods=6, freq="D", tz="Europe/Paris")
    for form in (times, list(times), [pd.Series(times)] * 4, pd.DataFrame([times] * 4)):
        assert_array_equal(centroids(period="1D").fit(X, y, times=form).seen_.positions, 9 * 3600)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_each_library_gives_the_same_model(centroids, convert):
    frames = [FRAMES[0].round().astype(int), *FRAMES[1:3], FRAMES[3].reindex(range(8))]
    labels = [pd.DataFrame({"y": part}).convert_dtypes() for part in y]
    labels[3] = labels[3].reindex(range(8))
    model = centroids().fit(list(map(convert, frames)), [convert(part)["y"] for part in labels])
    assert_array_equal(model.feature_names_in_, ["a", "b", "c"])
    expected = centroids().fit(frames, y).predict_proba(frames)
    actual = model.predict_proba([convert(frame[["c", "a", "b"]]) for frame in frames])
    assert_allclose(np.concatenate(actual), np.concatenate(expected))
    with pytest.raises(ValueError, match="feature names"):
        model.predict([convert(FRAMES[0].add_prefix("_"))])
    with pytest.raises(ValueError, match=r"column 'when' is not numeric.*2024-01-01"):
        centroids().fit([convert(frame.assign(when=DATES)) for frame in FRAMES], y)
    with pytest.raises(ValueError, match=r"column 'when' is not numeric.*2024-01-01"):
        validate_table(None, convert(FRAMES[0].assign(when=DATES)), y[0])


def test_datetime_column_without_values_is_reported_as_missing():
    with pytest.raises(ValueError, match=r"contains NaN.*feature 'when'"):
        read_features([frame.assign(when=pd.NaT) for frame in FRAMES])


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        (["rest", "walk", "Walk"], r"case or spaces: \['Walk', 'walk'\]"),
        (["rest", "sit up", " sit  up"], "case or spaces"),
        (["rest", "walk", "NA"], r"missing value: \['NA'\].*missing_label='NA'"),
        (["rest", "None", "n/a "], r"missing value: \['None', 'n/a '\]"),
        ([0, 1, -1], r"missing value: \[-1\].*missing_label=-1"),
        ([1.0, 2.0, 999.0], r"missing value: \[999.0\]"),
    ],
)
def test_ambiguous_classes_warn_once_per_fit(centroids, classes, message):
    labels = np.resize(classes, y.shape)
    with pytest.warns(AmbiguousLabelWarning, match=message) as record:
        centroids().fit(X, labels).score(X, labels)
    assert len(record) == 1
    with pytest.warns(AmbiguousLabelWarning, match=message):
        validate_table(None, X[0], labels[0])


@pytest.mark.parametrize("classes", [[-1, 1], [-1, 0], [-2, -1, 0, 1], [0, 255], [97, 98, 99]])
def test_ordinary_classes_do_not_warn(centroids, classes):
    with warnings.catch_warnings(action="error"):
        centroids().fit(X, np.resize(classes, y.shape))
