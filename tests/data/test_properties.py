"""However the same data are arranged and typed, they are read the same."""

import datetime as dt

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sktemporalnoise import TemporalLabelNoise
from sktemporalnoise._data._features import read_steps
from sktemporalnoise._data._labels import MISSING, encode_labels
from sktemporalnoise._data._layout import flatten_steps
from sktemporalnoise._data._times import Clock

fast_settings = settings(derandomize=True, database=None, deadline=None, max_examples=80)
layouts = st.sampled_from(["list", "object", "padded"])
seeds = st.integers(0, 1000).map(np.random.default_rng)
# The first sequence is long enough to hold every class.
lengths = st.lists(st.integers(0, 6), max_size=4).map(lambda rest: [3, *rest])
classes = st.sampled_from([[False, True], [-1, 1], [0, 5, 300], [2.0, 7.0], ["a", "bb", "é"]])

# Each takes one sequence's labels and where they are missing.
MARKERS = {
    "None": lambda y, gap: [None if g else v for v, g in zip(y.tolist(), gap, strict=True)],
    "NaN": lambda y, gap: [np.nan if g else v for v, g in zip(y.tolist(), gap, strict=True)],
    "pd.NA": lambda y, gap: np.where(gap, pd.NA, y.astype(object)),
    "mask": np.ma.masked_array,
    "missing_label": lambda y, gap: np.where(gap, -9, y.astype(object)),
    "nullable": lambda y, gap: pd.Series(y).convert_dtypes().mask(gap),
    "categorical": lambda y, gap: pd.Series(y, dtype="category").mask(gap),
}
markers = st.sampled_from(sorted(MARKERS))

# Each takes one sequence's times in hours, and comes with a day and an hour in its own units.
START = np.datetime64("2024-06-01T00", "h")
CLOCKS = {
    "int": (lambda h: h, 24, 1),
    "float list": (lambda h: (1.0 * h).tolist(), 24.0, 1),
    "datetime64": (lambda h: START + h, "1D", 3600),
    "nanoseconds": (lambda h: (START + h).astype("M8[ns]"), np.timedelta64(1, "D"), 3600),
    "datetime": (lambda h: (START + h).tolist(), dt.timedelta(1), 3600),
    "zoned": (lambda h: pd.Series(START + h).dt.tz_localize("Asia/Tokyo"), "24h", 3600),
    "timedelta": (lambda h: pd.to_timedelta(h, unit="h"), pd.Timedelta("1D"), 3600),
}


def draw_labels(rng, lengths, names, marker):
    """Return ragged labels with some missing, and the index that each should be read as."""
    codes = [rng.integers(-1, len(names), size=length) for length in lengths]
    codes[0] = np.arange(3) % len(names)
    y = [MARKERS[marker](np.array(names)[part], part == MISSING) for part in codes]
    return y, np.concatenate(codes)


@fast_settings
@given(seeds, lengths, layouts, layouts)
def test_layout_changes_nothing_and_is_restored(
    centroids, arrange, rng, lengths, X_layout, y_layout
):
    X, y = rng.normal(size=(len(lengths), 6, 2)), rng.integers(2, size=(len(lengths), 6))
    y[0, :2] = 0, 1
    features = arrange(X_layout, lengths, X)
    labels = arrange(y_layout if X_layout == "padded" else "list", lengths, y)
    model = centroids().fit(features, labels)
    assert_array_equal(model.seen_.X.to_array(), np.concatenate(arrange("list", lengths, X)))
    assert_array_equal(model.seen_.X.take_steps(np.arange(sum(lengths))), read_steps(features)[1])
    assert_array_equal(model.seen_.labels, np.concatenate(arrange("list", lengths, y)))
    proba, predicted = model.predict_proba(features), model.predict(features)
    assert type(proba) is type(features)
    for s, length in enumerate(lengths):
        assert_allclose(proba[s][:length], model.predict_proba(X[s][None])[0, :length])
        assert np.isnan(proba[s][length:]).all()
        assert np.ma.count(predicted[s]) == length
    assert model.score(features, predicted) == 1


@fast_settings
@given(seeds, lengths, classes, markers)
def test_any_label_type_and_missing_marker_is_read(centroids, rng, lengths, names, marker):
    y, codes = draw_labels(rng, lengths, names, marker)
    X = [rng.normal(size=(length, 1)) for length in lengths]
    model = centroids(missing_label=-9).fit(X, y)
    assert model.classes_.tolist() == names
    assert_array_equal(model.seen_.labels, codes)
    is_correct = np.concatenate(model.predict(X)) == np.array(names)[codes]
    assert model.score(X, y) == is_correct[codes != MISSING].mean()


@fast_settings
@given(seeds, lengths, classes, markers)
def test_noise_flips_every_label_and_no_missing_one(rng, lengths, names, marker):
    y, codes = draw_labels(rng, lengths, names, marker)
    noisy = TemporalLabelNoise(rate=1, missing_label=-9, random_state=0).fit_transform(y)
    assert [len(part) for part in noisy] == lengths
    after = encode_labels(flatten_steps(noisy, "y")[1], -9, np.array(names))[1]
    assert_array_equal(after == MISSING, codes == MISSING)
    assert_array_equal(after == codes, codes == MISSING)


@fast_settings
@given(seeds, lengths, st.sampled_from(sorted(CLOCKS)), st.booleans())
def test_any_kind_of_time_gives_the_same_positions(centroids, rng, lengths, kind, cyclic):
    convert, day, hour = CLOCKS[kind]
    hours = [rng.integers(-100, 100) + rng.integers(1, 9, length).cumsum() for length in lengths]
    X, y = [np.ones((n, 1)) for n in lengths], [np.arange(n) % 2 for n in lengths]
    model = centroids(period=day if cyclic else None).fit(X, y, times=list(map(convert, hours)))
    clock, positions, hours = model.seen_.clock, model.seen_.positions, np.concatenate(hours)
    if cyclic:
        assert_array_equal(positions / hour, hours % 24)
    else:
        assert_array_equal((positions - positions[0]) / hour, hours - hours[0])
    assert_array_equal(clock.to_positions(clock.to_times(positions)), positions)
    assert clock == Clock.from_times(convert(hours), day if cyclic else None)
