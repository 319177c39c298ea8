import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sktemporalnoise import NoiseFunction, TemporalLabelNoise
from sktemporalnoise.datasets import make_hmm_sequences

PATTERNS = ["constant", "exponential", "linear", "sigmoid", "sinusoidal", "mixed"]
CYCLE = np.array([[0.7, 0.3, 0.0], [0.0, 0.9, 0.1], [0.15, 0.25, 0.6]])


def make_labels(n_sequences=2000, n_steps=20, **options):
    return make_hmm_sequences(n_sequences, n_steps, 1, random_state=0, **options)[1]


def get_expected_rates(noise, y):
    return noise.noise_function_.flip_rate()[np.arange(y.shape[1]), y]


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("rate", [0, 0.1, 0.45, 0.9, 1])
@pytest.mark.parametrize("weights", [[9, 1], range(1, 31)])
def test_rate_is_the_mean_on_the_given_labels(pattern, rate, weights):
    y = np.sort(make_labels(20, 300, n_classes=len(weights), weights=weights), axis=1)
    noise = TemporalLabelNoise(pattern, rate=rate).fit(y)
    assert get_expected_rates(noise, y).mean() == pytest.approx(rate)
    chance = 1 - 1 / len(weights)
    assert rate >= chance or noise.noise_function_.flip_rate().max() < chance


def test_rate_results_with_120_classes():
    y = make_labels(n_classes=120)
    assert (TemporalLabelNoise(random_state=0).fit_transform(y) != y).mean() == pytest.approx(
        0.3, abs=0.01
    )


def test_patterns_have_their_shapes():
    rate = {
        p: TemporalLabelNoise(p).fit(make_labels(50)).noise_function_.flip_rate() for p in PATTERNS
    }
    slope = {pattern: np.diff(rate[pattern], axis=0) for pattern in PATTERNS}
    assert_allclose(rate["constant"], 0.3)
    assert_allclose(slope["linear"], -0.02, atol=0.001)
    assert_allclose(np.diff(np.log(rate["exponential"]), 2, axis=0), 0, atol=0.001)
    assert (slope["exponential"] < 0).all()
    assert (slope["sigmoid"] > 0).all() and slope["sigmoid"][:, 0].argmax() == 9
    assert np.count_nonzero(np.diff(slope["sinusoidal"][:, 0] > 0)) == 3
    assert (slope["mixed"] * [-1, 1] > 0).all()


@pytest.mark.parametrize("burst", [1, 8])
@pytest.mark.parametrize("form", [np.array, NoiseFunction, lambda Q: lambda t: Q[t]])
def test_flips_follow_a_known_function(form, burst):
    Q = np.array([np.eye(3), CYCLE, CYCLE[::-1, ::-1]])
    y = make_labels(30_000, 3, n_classes=3)
    noise = TemporalLabelNoise(form(Q), burst=burst, random_state=0)
    counts = np.zeros_like(Q)
    np.add.at(counts, (np.arange(3), y, noise.fit_transform(y)), 1)
    assert_allclose(counts / counts.sum(axis=2, keepdims=True), Q, atol=0.02)
    assert not counts[Q == 0].any()
    assert_allclose(noise.noise_function_, Q)


def test_rate_rescales_a_known_function_and_keeps_where_errors_go():
    y = make_labels(n_classes=3)
    noise = TemporalLabelNoise(CYCLE, rate=0.1).fit(y)
    assert get_expected_rates(noise, y).mean() == pytest.approx(0.1)
    wrong = ~np.eye(3, dtype=bool)
    Q = noise.noise_function_(0)
    assert_allclose(Q[wrong] / Q[0, 1], CYCLE[wrong] / CYCLE[0, 1])


def test_rescaled_one_sided_noise_stays_one_sided():
    noise = TemporalLabelNoise([[1, 0], [0.4, 0.6]], rate=0.35).fit([[0, 1]])
    assert_allclose(noise.noise_function_(0), [[1, 0], [0.7, 0.3]], atol=1e-12)


@pytest.mark.parametrize("rate", [[0.35, 0], {"b": 0, "a": 0.35, "absent": 1}])
def test_each_class_can_have_its_own_rate(rate):
    y = np.array(["a", "b"])[make_labels()]
    flipped = TemporalLabelNoise("sigmoid", rate=rate, random_state=0).fit_transform(y) != y
    assert flipped[y == "a"].mean() == pytest.approx(0.35, abs=0.01)
    assert not flipped[y == "b"].any()


@pytest.mark.parametrize("burst", [1, 2, 8])
def test_bursts_make_errors_persist_within_a_sequence(burst):
    y = make_labels(5000, n_classes=3)
    wrong = TemporalLabelNoise("constant", burst=burst, random_state=0).fit_transform(y) != y
    assert wrong.mean() == pytest.approx(0.3, abs=0.01)
    assert wrong[:, 1:][wrong[:, :-1]].mean() == pytest.approx(1 - 0.7 / burst, abs=0.01)
    assert wrong[1:, 0][wrong[:-1, -1]].mean() == pytest.approx(0.3, abs=0.04)


def test_noise_is_independent_of_labels_made_from_the_same_seed():
    for y in (make_labels(), (np.random.default_rng(0).random((2000, 20)) < 0.5).astype(int)):
        wrong = TemporalLabelNoise("constant", random_state=0).fit_transform(y) != y
        assert_allclose([wrong[y == 0].mean(), wrong[y == 1].mean()], 0.3, atol=0.015)


def test_a_longer_class_name_is_not_truncated():
    noise = TemporalLabelNoise(rate=1).fit([["a", "long"]])
    assert noise.transform(np.array([["a", "a"]])).tolist() == [["long", "long"]]


def test_missing_labels_stay_and_the_rest_have_the_rate():
    y = make_labels()
    gap = np.random.default_rng(0).random(y.shape) < np.linspace(0, 1, 20)
    noise = TemporalLabelNoise("linear", missing_label=9, random_state=0)
    marked = noise.fit_transform(np.where(gap, 9, y))
    assert_array_equal(marked == 9, gap)
    assert get_expected_rates(noise, y)[~gap].mean() == pytest.approx(0.3)
    assert_array_equal(noise.fit_transform(np.where(gap, np.nan, y)), np.where(gap, np.nan, marked))
    assert_array_equal(noise.fit_transform(np.ma.masked_array(y, gap)).filled(9), marked)


@pytest.mark.parametrize("layout", ["list", "object", "padded"])
@pytest.mark.parametrize("timed", [False, True])
def test_layout_is_kept_and_changes_nothing(arrange, layout, timed):
    y, lengths = make_labels(4), [18, 0, 5, 11]
    times = np.sort(np.random.default_rng(0).random(y.shape))
    noise = TemporalLabelNoise(burst=3, random_state=0)
    expected, noisy = (
        noise.fit_transform(
            arrange(kind, lengths, y), times=arrange(kind, lengths, times) if timed else None
        )
        for kind in ("list", layout)
    )
    assert type(noisy) is type(arrange(layout, lengths, y))
    for actual, reference in zip(noisy, expected, strict=True):
        assert_array_equal(actual[~np.isnan(actual)], reference)


def test_cyclic_noise_follows_the_local_clock():
    y = make_labels(1, 24 * 1000)
    times = pd.date_range("2020-01-01 05:00", periods=y.size, freq="h", tz="Europe/Paris")
    noise = TemporalLabelNoise("sinusoidal", period="1D", random_state=0)
    wrong = (noise.fit_transform(y, times=[times]) != y)[0]
    by_hour = pd.Series(wrong).groupby(times.hour).mean()
    assert_allclose(by_hour, 0.3 + 0.19 * np.sin(np.arange(24) * np.pi / 12), atol=0.05)
    with pytest.raises(ValueError, match="times= is needed"):
        noise.transform(y)


def test_a_known_function_may_name_classes_that_the_labels_lack():
    noise = TemporalLabelNoise(NoiseFunction(CYCLE, classes=["z", "y", "x"]), random_state=0)
    assert set(noise.fit_transform(np.full((9, 9), "z")).ravel()) == {"z", "y"}


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({}, [[1, 1]], "only one class"),
        ({"rate": [0.1]}, [[0, 1]], r"each of the classes \[0, 1\]"),
        ({"rate": {0: 0.1}}, [[0, 1]], r"each of the classes \[0, 1\]"),
        ({"rate": [0.1, 2]}, [[0, 1]], "from 0 to 1"),
        ({"pattern": "cubic"}, [[0, 1]], "'pattern' parameter"),
        ({"pattern": CYCLE}, [[0, 1]], "3 rows"),
    ],
)
def test_invalid_input_raises(options, y, message):
    with pytest.raises(ValueError, match=message):
        TemporalLabelNoise(**options).fit(y)
