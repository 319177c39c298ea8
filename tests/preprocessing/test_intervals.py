import datetime as dt

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from sktemporalnoise.preprocessing import extract_intervals, rasterize_intervals

BACKENDS = pytest.mark.parametrize("make_table", [pd.DataFrame, pl.DataFrame, pa.table])
ROWS = {"start": [4, 0, 1], "stop": [9, 2, 3], "label": ["walk", "sit", "sit"]}
EXPECTED = ["sit", "sit", "sit", None, "walk", "walk"]
MIDNIGHT = dt.datetime(2024, 10, 27)
CONVERSIONS = {
    "numbers": lambda hour: hour,
    "timedeltas": lambda hour: dt.timedelta(hours=hour),
    "dates": lambda hour: MIDNIGHT.date() + dt.timedelta(days=hour),
    "naive": lambda hour: MIDNIGHT + dt.timedelta(hours=hour),
    "zoned": lambda hour: MIDNIGHT.replace(tzinfo=dt.UTC) + dt.timedelta(hours=hour),
}


def make_rows(*rows):
    return pd.DataFrame(rows, columns=["start", "stop", "label", "who"][: len(rows[0])])


@BACKENDS
@pytest.mark.parametrize("kind", CONVERSIONS)
def test_every_library_and_kind_of_time_gives_the_same_labels(make_table, kind):
    convert = CONVERSIONS[kind]
    bounds = {name: list(map(convert, ROWS[name])) for name in ("start", "stop")}
    table, times = make_table(ROWS | bounds), list(map(convert, range(6)))
    for container in (times, make_table({"time": times})["time"]):
        y = rasterize_intervals(table, container)
        assert y.tolist() == EXPECTED
        extracted = extract_intervals(y, container)
        assert rasterize_intervals(extracted, times).tolist() == EXPECTED
    assert type(extracted) is type(table)


def test_zones_are_compared_as_instants_across_a_clock_change():
    times = pd.date_range(MIDNIGHT, periods=6, freq="h", tz="UTC")
    table = pd.DataFrame(ROWS | {"start": times[[4, 0, 1]], "stop": times[[5, 1, 2]] + times.freq})
    berlin = times.tz_convert("Europe/Berlin")
    assert rasterize_intervals(table, berlin).tolist() == EXPECTED
    starts = extract_intervals(EXPECTED, berlin)["start"]
    assert starts.tolist() == berlin[[0, 4]].tolist()
    assert str(starts.dt.tz) == "Europe/Berlin"
    with pytest.raises(ValueError, match="with a time zone, but times holds datetimes"):
        rasterize_intervals(table, times.tz_localize(None))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_bound_within_rounding_of_a_step_is_on_it(dtype):
    times, bounds = (0.7 + np.arange(99) / 10).astype(dtype), np.arange(7, 107) / 10
    assert (times < bounds[:-1]).any()
    table = pd.DataFrame({"start": bounds[:-1], "stop": bounds[1:], "label": range(99)})
    assert_array_equal(rasterize_intervals(table, times), range(99))


@pytest.mark.parametrize(
    ("labels", "fill_value", "expected"),
    [
        ([3, 5], None, np.array([3, np.nan, 5])),
        ([3, 5], 0, np.array([3, 0, 5])),
        ([True, False], None, np.array([True, None, False])),
        (["a", None], "idle", np.array(["a", "idle", None])),
        (pd.Categorical(["a", "b"]), "idle", np.array(["a", "idle", "b"], dtype=object)),
    ],
)
def test_labels_keep_their_type(labels, fill_value, expected):
    table = pd.DataFrame({0: [0, 2], 1: [1, 3], 2: labels})
    y = rasterize_intervals(table, range(3), 0, 1, 2, fill_value=fill_value)
    assert_array_equal(y, expected, strict=True)


@BACKENDS
def test_blank_rows_are_ignored(make_table):
    columns = ROWS | {"who": ["al"] * 3}
    table = make_table({name: [None, *values] for name, values in columns.items()})
    assert rasterize_intervals(table, range(6)).tolist() == EXPECTED
    assert rasterize_intervals(table, range(6), annotator="who").shape == (6, 1)


def test_a_recording_may_have_no_intervals():
    empty = pd.DataFrame(columns=["start", "stop", "label"])
    assert rasterize_intervals(empty, range(2), fill_value="idle").tolist() == ["idle", "idle"]
    assert extract_intervals([None, None]).shape == (0, 3)


@BACKENDS
def test_annotators_get_a_column_each(make_table):
    table = make_table(ROWS | {"label": ["walk", "sit", "lie"], "who": ["bo", "bo", "al"]})
    y = rasterize_intervals(table, range(6), annotator="who")
    assert type(y) is type(table)
    assert nw.from_native(y).to_arrow().select(["al", "bo"]).to_pydict() == {
        "al": [None, "lie", "lie", None, None, None],
        "bo": ["sit", "sit", None, None, "walk", "walk"],
    }
    assert nw.from_native(extract_intervals(y)).rows() == [
        ("al", 1, 3, "lie"),
        ("bo", 0, 2, "sit"),
        ("bo", 4, 6, "walk"),
    ]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (make_rows((0, 1, "a"), (5, 4, "a")), {}, "Row 1 .* stop=4 before start=5"),
        (make_rows((0, 9, "a"), (1, 2, "a"), (5, 6, "b")), {}, "row 0 has 'a' .* row 2 has 'b'"),
        (make_rows((1000, 3000, "a")), {}, "span 1000 to 3000, but times spans 0 to 9"),
        (make_rows((0, 1, "a", "al"), (20, 30, "a", "bo")), {"annotator": "who"}, "'bo' span 20"),
        (make_rows((0, 1, "a", "al"), (2, 3, "a", None)), {"annotator": "who"}, "'who'.* row 1"),
        (make_rows((0, 1, "a"), (2, None, "a")), {}, "'stop' .* missing value in row 1"),
        (make_rows(("0,5", "1,5", "a")), {}, r"'start' .* starts with \['0,5'\]"),
        (make_rows((MIDNIGHT, MIDNIGHT, "a")), {}, "holds datetimes, but times holds numbers"),
        (make_rows((0, 1, "a")), {"stop": "end"}, "stop='end' is not a column"),
        (make_rows((0, 1, "a")), {"fill_value": 0}, "fill_value=0 mix text with numbers"),
        (make_rows((0, 1, "a")), {"times": [0, 2, 1]}, "step 2 has 1 after 2"),
        (make_rows((0, 1, "a")), {"times": [[0, 1]]}, r"for one recording, not \(1, 2\)"),
    ],
)
def test_bad_input_is_named(table, options, message):
    with pytest.raises(ValueError, match=message):
        rasterize_intervals(table, **{"times": range(10)} | options)


def test_several_sequences_are_numbered_and_padding_gets_no_row():
    padded = np.ma.masked_equal([[1, 1, 2], [2, 0, 0]], 0), [[0, 2, 4], [10, np.nan, np.nan]]
    ragged = [[1, 1, 2], [2]], [[0, 2, 4], [10]]
    for y, times in (padded, ragged, (padded[0], np.ma.masked_invalid(padded[1]))):
        rows = extract_intervals(y, times).to_numpy().tolist()
        assert rows == [[0, 0, 4, 1], [0, 4, 6, 2], [1, 10, 11, 2]]
    assert extract_intervals(padded[0], [0, 2, 4])["stop"].tolist() == [4, 6, 2]
    with pytest.raises(ValueError, match="times has 2 steps, but y has 3"):
        extract_intervals([1, 1, 2], [0, 2])


def test_runs_end_with_their_sequence_and_empty_sequences_keep_their_index():
    rows = extract_intervals([[1, 1], [], [1, None, 1], [None], [1]]).to_numpy().tolist()
    assert rows == [[0, 0, 2, 1], [2, 0, 1, 1], [2, 2, 3, 1], [4, 0, 1, 1]]


def test_each_annotator_column_keeps_its_label_type():
    y = pd.DataFrame({"activity": ["sit", "sit", "walk"], "intensity": [1, 2, 2]})
    assert extract_intervals(y)["label"].tolist() == ["sit", "walk", 1, 2]


@settings(max_examples=50, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.sampled_from(["a", "b", None]), st.floats(0.001, 100)), min_size=1),
    st.sampled_from([0, -50, 1.7e9]),
)
def test_rasterize_inverts_extract(steps, origin):
    y, durations = map(list, zip(*steps, strict=True))
    times = origin + np.cumsum(durations)
    restored = rasterize_intervals(extract_intervals(y, times), times)
    assert [label if label == label else None for label in restored] == y


def test_real_exports_give_the_labels_of_a_plain_loop(data_directory):
    paths = sorted((data_directory / "intervals").glob("sbj_*"))
    assert len(paths) == 30
    for path in paths:
        times = np.arange(30_000) + 30_000 * path.stem.endswith("10_20")
        if "elan" in path.name:
            table, columns, times = pd.read_csv(path, sep="\t", header=None), [3, 5, 8], times / 50
        else:
            table, columns = pd.read_csv(path), ["start", "end", "description"]
        expected = np.full(len(times), None)
        for start, stop, label in table[columns].to_numpy():
            expected[(start <= times) & (times < stop)] = label
        assert_array_equal(rasterize_intervals(table, times, *columns), expected)
