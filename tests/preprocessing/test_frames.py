import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from sktemporalnoise._data import convert_to_array
from sktemporalnoise.hmm import NoiseTolerantHMM
from sktemporalnoise.preprocessing import sequences_from_frame

COLUMNS = {"sequence": "subject", "time": "minute", "target": "label"}


@pytest.fixture(name="frame")
def make_frame():
    rng = np.random.default_rng(0)
    lengths = np.arange(3, 15)
    return pd.DataFrame(
        {
            "subject": np.repeat(np.arange(12), lengths),
            "minute": np.concatenate([np.arange(length) for length in lengths]),
            "pulse": rng.normal(size=lengths.sum()),
            "count": rng.integers(9, size=lengths.sum()),
            "label": rng.integers(2, size=lengths.sum()),
        }
    )


def test_each_subject_becomes_a_sequence_of_its_features(frame):
    X, y, times = sequences_from_frame(frame, **COLUMNS)
    assert len(X) == 12
    for subject, rows in frame.groupby("subject"):
        pd.testing.assert_frame_equal(X[subject], rows[["pulse", "count"]].astype(float))
        assert_array_equal(y[subject], rows["label"])
        assert_array_equal(times[subject], rows["minute"])


@pytest.mark.parametrize(
    "modify",
    [
        lambda f: f,
        lambda f: f.set_axis(np.zeros(len(f), dtype=int)),
        lambda f: f.set_index(["subject", "minute"]),
        lambda f: f.set_index("subject", drop=False),
        lambda f: f.assign(subject="s" + f["subject"].astype(str)),
        lambda f: f.assign(subject=pd.Categorical(f["subject"], range(20, -1, -1))),
        lambda f: f.astype({"minute": "category", "label": "category"}),
        lambda f: f.convert_dtypes(),
        lambda f: f.astype(object),
    ],
)
def test_shuffled_and_retyped_tables_give_the_same_sequences(frame, modify):
    expected = sequences_from_frame(frame, **COLUMNS)
    actual = sequences_from_frame(modify(frame.sample(frac=1, random_state=0)), **COLUMNS)
    for actual_parts, expected_parts in zip(actual, expected, strict=True):
        for a, b in zip(actual_parts, expected_parts, strict=True):
            assert_array_equal(a, b)


def test_columns_may_be_given_by_position_or_left_out(frame):
    X, y, times = sequences_from_frame(frame, sequence=0, target=-1)
    assert X[0].columns.tolist() == ["minute", "pulse", "count"]
    assert len(y) == 12
    assert times is None
    X, y, _ = sequences_from_frame(frame)
    assert [x.shape for x in X] == [frame.shape]
    assert y is None


def test_several_columns_can_name_a_sequence(frame):
    frame["late"] = frame["minute"] > 1
    X, _, _, groups = sequences_from_frame(
        frame, sequence=["subject", "late"], time="minute", return_groups=True
    )
    assert [len(x) for x in X[:4]] == [2, 1, 2, 2]
    assert groups[:3].tolist() == [(0, False), (0, True), (1, False)]


@pytest.mark.parametrize(
    ("convert", "max_gap"),
    [
        (lambda t: t, 2),
        (lambda t: pd.to_timedelta(t, unit="min"), dt.timedelta(minutes=2)),
        (lambda t: pd.to_datetime(t, unit="m"), "2min"),
        (lambda t: pd.to_datetime(t, unit="m", utc=True), np.timedelta64(2, "m")),
        (lambda t: pd.to_datetime(t, unit="D").date, "2D"),
        (lambda t: pd.to_datetime(t, unit="D").to_period("D"), "2D"),
    ],
)
def test_gaps_split_a_recording_but_not_its_group(convert, max_gap):
    frame = pd.DataFrame({"id": list("aaaaab"), "t": convert([0, 1, 3, 6, 7, 8]), "x": range(6)})
    X, _, _, groups = sequences_from_frame(
        frame, sequence="id", time="t", max_gap=max_gap, return_groups=True
    )
    assert [x["x"].tolist() for x in X] == [[0, 1, 2], [3, 4], [5]]
    assert groups.tolist() == ["a", "a", "b"]


def test_the_hour_that_repeats_in_autumn_is_in_order_and_no_duplicate():
    stamps = pd.date_range("2024-10-27 01:00", periods=8, freq="30min", tz="Europe/Paris")
    frame = pd.DataFrame({"t": stamps, "x": range(8)}).iloc[::-1]
    X, _, times = sequences_from_frame(frame, time="t", max_gap="30min")
    assert X[0]["x"].tolist() == list(range(8))
    assert times[0].equals(stamps)


def test_subjects_in_different_zones_keep_their_own_clocks():
    zones = [ZoneInfo("Asia/Tokyo")] * 2 + [ZoneInfo("America/Lima")] * 2
    stamps = [dt.datetime(2024, 1, 1, h, tzinfo=z) for h, z in zip([9, 8] * 2, zones, strict=True)]
    frame = pd.DataFrame({"id": [0, 0, 1, 1], "t": stamps, "x": range(4)})
    times = sequences_from_frame(frame, sequence="id", time="t")[2]
    assert [[time.hour for time in part] for part in times] == [[8, 9], [8, 9]]


@pytest.mark.parametrize("dtype", ["Int64", "category", "string", "boolean"])
def test_null_labels_reach_the_estimator_as_missing(frame, dtype):
    frame["label"] = frame["label"].astype(dtype).mask(frame["subject"] < 2)
    X, y, times = sequences_from_frame(frame, **COLUMNS)
    hmm = NoiseTolerantHMM(noise_model=None).fit(X, y, times=times)
    assert hmm.classes_.astype(int).tolist() == [0, 1]


def test_missing_features_of_any_dtype_become_nan(frame):
    frame = frame.convert_dtypes().assign(empty=None, flag=True).astype({"flag": object})
    frame.loc[0, ["pulse", "count", "flag"]] = pd.NA
    X = sequences_from_frame(frame, **COLUMNS)[0]
    assert np.isnan(X[0].to_numpy()).sum(axis=1).tolist() == [4, 1, 1]


@pytest.mark.parametrize(
    ("modify", "options", "message"),
    [
        (lambda f: pd.concat([f, f[5:6]]), {}, "'minute' has duplicate times"),
        (lambda f: f.astype({"minute": str}), {}, "'minute' must be all numbers.*to_datetime"),
        (lambda f: f.assign(minute=f["minute"].mask(f.index == 4)), {}, "'minute' is missing"),
        (lambda f: f.assign(subject=f["subject"].mask(f.index == 4)), {}, "'subject' is missing"),
        (lambda f: f.assign(ward="east"), {}, "'ward' is not numeric.*'east'"),
        (
            lambda f: f.assign(ward=f["count"].astype(str).mask(f.index == 9, "?")),
            {},
            r"value '\?'",
        ),
        (lambda f: f.astype({"count": str}), {}, "'count' is not numeric"),
        (lambda f: f.assign(born=pd.Timestamp("2000")), {}, "'born' is not numeric"),
        (lambda f: f.drop(columns=["pulse", "count"]), {}, "no features"),
        (lambda f: f.rename(columns={"count": "minute"}), {}, "'minute' 2 times"),
        (lambda f: f[:0], {}, "no rows"),
        (lambda f: f, {"sequence": "patient"}, "'patient' is not among"),
        (lambda f: f, {"time": 9}, "time=9 is past"),
        (lambda f: f, {"max_gap": "5min"}, "does not suit the time column 'minute'"),
        (lambda f: f, {"max_gap": 5, "time": None}, "max_gap=5 requires times"),
    ],
)
def test_errors_name_the_column(frame, modify, options, message):
    with pytest.raises(ValueError, match=message):
        sequences_from_frame(modify(frame), **{**COLUMNS, **options})


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_each_library_gives_the_same_sequences(frame, convert):
    start = pd.Timestamp("2024-10-27 02:55+02:00").tz_convert("Europe/Paris")
    frame = frame.assign(
        subject=pd.Categorical("s" + frame["subject"].astype(str)),
        minute=start + pd.to_timedelta(frame["minute"], unit="min"),
        label=frame["label"].astype("Int64").mask(frame["count"] == 0),
    ).sample(frac=1, random_state=0, ignore_index=True)
    expected = sequences_from_frame(frame, **COLUMNS, return_groups=True)
    actual = sequences_from_frame(convert(frame), **COLUMNS, return_groups=True)
    assert type(actual[0][0]) is type(convert(frame))
    for actual_parts, expected_parts in zip(actual, expected, strict=True):
        for a, b in zip(actual_parts, expected_parts, strict=True):
            assert convert_to_array(a).tolist() == convert_to_array(b).tolist()
