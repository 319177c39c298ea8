import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from sktemporalnoise._data import validate_labelled
from sktemporalnoise.datasets import make_hmm_sequences

X, y = make_hmm_sequences(4, 50, 2, random_state=0)
SECONDS = np.tile(1.7e9 + 60 * np.arange(50), (4, 1))
CONVERTERS = {
    "unix": np.asarray,
    "datetime": lambda seconds: seconds.astype(int).astype("datetime64[s]"),
    "timedelta": lambda seconds: (seconds - 1.7e9).astype(int).astype("timedelta64[s]"),
    "elapsed": lambda seconds: seconds - 1.7e9,
}
each_kind = pytest.mark.parametrize("convert", CONVERTERS.values(), ids=CONVERTERS)


@each_kind
def test_gaps_split_the_segments_but_not_the_layout(centroids, arrange, convert):
    times = SECONDS.copy()
    times[1, 10:] += 86400
    times[1, 20:] += 86400
    times[3, 5:] += 600
    features, labels = (arrange("padded", [50, 30, 0, 50], array) for array in (X, y))
    data = centroids().fit(features, labels, times=convert(times)).seen_
    assert_array_equal(data.offsets, [0, 50, 60, 70, 80, 80, 130])
    assert_array_equal(data.X.layout.offsets, data.offsets)
    assert_array_equal(data.layout.lengths, [50, 30, 0, 50])
    assert_array_equal(data.X.take_steps(np.arange(130)), features[~np.isnan(labels)])


def test_irregular_times_and_mixed_rates_have_no_gaps(centroids):
    intervals = np.random.default_rng(0).exponential([[1], [1], [1], [60]], y.shape)
    assert len(centroids().fit(X, y, times=intervals.cumsum(axis=1)).seen_.offsets) == 5


@each_kind
@pytest.mark.parametrize("order", [np.random.default_rng(0).permutation(50), np.arange(50)[::-1]])
def test_unsorted_times_are_refused(centroids, convert, order):
    with pytest.raises(ValueError, match=r"must increase.*of sequence 0\. Sort"):
        centroids().fit(X, y, times=convert(SECONDS[:, order]))


@pytest.mark.parametrize("period", [None, 24])
@pytest.mark.parametrize("interval", [0.1, 1, 5, 12, 23])
def test_hours_of_the_day_are_accepted(centroids, period, interval):
    hours = (20 + interval * np.arange(50)) % 24
    data = centroids(period=period).fit(X, y, times=hours).seen_
    assert_array_equal(data.positions, np.tile(hours, 4))
    assert len(data.offsets) == 5


@pytest.mark.parametrize(
    "convert",
    [
        pd.Index,
        list,
        pl.from_pandas,
        pa.array,
        lambda times: pa.chunked_array([pa.array(times)]),
        lambda times: times.convert_dtypes(dtype_backend="pyarrow"),
    ],
)
@pytest.mark.parametrize("start", ["2024-10-27", "2024-03-31"])
def test_zoned_times_of_each_library_follow_the_local_clock(centroids, convert, start):
    times = pd.Series(pd.date_range(start, periods=50, freq="10min", tz="Europe/Paris"))
    expected = 60 * (60 * times.dt.hour + times.dt.minute)
    for argument in (convert(times), [convert(times)] * 4):
        model = centroids(period="1D").fit(X, y, times=argument)
        assert_array_equal(model.seen_.positions, np.tile(expected, 4))
        assert len(model.seen_.offsets) == 5
    assert_array_equal(model.noise_function_.clock.to_positions(convert(times)), expected)


@each_kind
@pytest.mark.parametrize(("step", "value"), [(0, 0), (7, 0), (49, 4e9), (np.s_[:5], 0)])
def test_an_outlier_time_is_refused(centroids, convert, step, value):
    times = SECONDS.copy()
    times[2, step] = value
    with pytest.raises(ValueError, match=r"times has an outlier.*of sequence 2"):
        centroids().fit(X, y, times=convert(times))


@each_kind
def test_a_much_later_recording_is_no_outlier(centroids, convert):
    times = np.vstack([SECONDS] * 5)
    times[-1] += 365 * 86400
    model = centroids().fit(np.vstack([X] * 5), np.vstack([y] * 5), times=convert(times))
    assert np.ptp(model.seen_.positions) == np.ptp(times)


@pytest.mark.parametrize("origin", [0, 1.7e9])
@pytest.mark.parametrize("period", [None, 86400])
@pytest.mark.parametrize(("fit_unit", "later_unit"), [(1, 1000), (1000, 1)])
def test_another_unit_is_refused(centroids, origin, period, fit_unit, later_unit):
    times = SECONDS - 1.7e9 + origin
    model = centroids(period=period).fit(X, y, times=times * fit_unit)
    validate_labelled(model, X, y, (times + 1e8) * fit_unit, reset=False)
    with pytest.raises(ValueError, match="unit seems to differ"):
        validate_labelled(model, X, y, times * later_unit, reset=False)


def test_noise_function_holds_its_end_values_but_refuses_another_unit(centroids):
    noise = centroids().fit(X, y, times=SECONDS).noise_function_
    assert_array_equal(noise([0, 1e9, 3e9]), noise(SECONDS[0, [0, 0, -1]]))
    with pytest.raises(ValueError, match="unit seems to differ"):
        noise(SECONDS * 1000)


@pytest.mark.parametrize("times", [SECONDS[0] - 1.7e9, SECONDS[0] * 1000], ids=["epoch", "unit"])
def test_a_recording_in_another_epoch_or_unit_is_refused(centroids, times):
    with pytest.raises(ValueError, match="times has an outlier"):
        centroids().fit(X, y, times=np.vstack([SECONDS[:3], times]))


def test_elapsed_nanoseconds_are_not_taken_for_unix_times(centroids):
    times = 1e9 * np.arange(50)
    assert_array_equal(centroids().fit(X, y, times=times).seen_.positions, np.tile(times, 4))
