import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import periodogram
from sklearn.utils.estimator_checks import check_estimator

from sktemporalnoise.preprocessing import WindowFeatures

X = np.random.default_rng(0).normal(3, 2, size=(4, 100, 2))


@pytest.mark.filterwarnings("ignore:X is 2-D")
def test_check_estimator():
    check_estimator(WindowFeatures(8), on_skip=None)


@pytest.mark.parametrize("window_size", [20, 25])
def test_features_match_numpy_and_scipy(window_size):
    transformer = WindowFeatures(window_size, 7, 50, bands=[(2.5, 10), (10, 25)])
    frames = [pd.DataFrame(x, columns=["ankle", "hip"]) for x in X]
    features = transformer.fit_transform(frames)[1]
    assert len(features) == (100 - window_size) // 7 + 1
    window = X[1, 14 : 14 + window_size, 1]
    frequencies, density = periodogram(window, 50, "hann")
    power = density * 50 / window_size
    expected = {
        "hip_mean": window.mean(),
        "hip_log_variance": np.log(window.var()),
        "hip_log_power_2.5-10Hz": np.log(power[(frequencies >= 2.5) & (frequencies < 10)].sum()),
        "hip_log_power_10-25Hz": np.log(power[frequencies >= 10].sum()),
    }
    row = pd.Series(features[2], transformer.get_feature_names_out())
    assert row.filter(like="hip").to_dict() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("window_size", [3, 4, 16, 17, 100])
def test_default_bands_partition_the_spectrum(window_size):
    transformer = WindowFeatures(window_size, sampling_rate=0.3).fit(X)
    selected = transformer._select_frequencies(transformer.bands_)
    assert selected.any(axis=0).all()
    assert selected.sum(axis=1).tolist() == [0] + [1] * (window_size // 2)


def test_layouts_agree_and_a_short_sequence_is_one_window(arrange):
    lengths, transformer = [100, 5, 0, 33], WindowFeatures(16, 8).fit(X)
    ragged = transformer.transform(arrange("list", lengths, X))
    padded = transformer.transform(arrange("padded", lengths, X))
    assert list(map(len, ragged)) == [11, 1, 0, 3]
    assert_allclose(ragged[1][0, 0], X[1, :5, 0].mean())
    assert_allclose(ragged[3], transformer.transform(X)[3, :3])
    for features, padded_features in zip(ragged, padded, strict=True):
        assert_allclose(padded_features[: len(features)], features)
        assert np.isnan(padded_features[len(features) :]).all()


def test_a_change_of_unit_shifts_the_log_powers_even_in_constant_windows():
    signal = X[..., :1].copy()
    signal[0] = 0.1
    volts, microvolts = (WindowFeatures(10).fit_transform(signal * unit) for unit in (1e-6, 1))
    assert_allclose(microvolts[..., 1:] - volts[..., 1:], np.log(1e12))
    assert np.isfinite(WindowFeatures(10).fit_transform(np.zeros((1, 30, 1)))).all()


def test_a_glitch_affects_only_its_own_window():
    glitched = X.astype(np.float32)
    glitched[0, 15] = 3e38
    features, expected = (WindowFeatures(10).fit_transform(signal) for signal in (glitched, X))
    assert np.isfinite(features).all()
    assert_allclose(np.delete(features, 1, axis=1), np.delete(expected, 1, axis=1), atol=1e-3)


@pytest.mark.parametrize("bands", [[(30, 40)], [(1, 2)], [(10, 5)], [5, 10]])
def test_a_band_without_frequencies_is_refused(bands):
    with pytest.raises(ValueError, match=r"bands=.* 5 Hz up to 25 Hz"):
        WindowFeatures(10, sampling_rate=50, bands=bands).fit(X)
