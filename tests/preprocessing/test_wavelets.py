import numpy as np
import pandas as pd
import pytest
import pywt
from numpy.testing import assert_allclose
from sklearn.utils.estimator_checks import check_estimator

from sktemporalnoise.preprocessing import WaveletFeatures


@pytest.fixture(name="signals")
def make_signals():
    return np.random.default_rng(0).normal(size=(3, 101, 2))


@pytest.mark.filterwarnings("ignore:X is 2-D")
def test_check_estimator():
    check_estimator(WaveletFeatures())


@pytest.mark.parametrize("wavelet", ["haar", "coif1", "db4", "bior2.2"])
def test_an_impulse_gives_pywavelets_filters_centred_on_it(wavelet):
    impulse = np.eye(1, 1024, 500)
    features = WaveletFeatures(wavelet=wavelet, n_scales=5).fit_transform(impulse[..., None])[0]
    details = pywt.swt(impulse[0], wavelet, 5, trim_approx=True)[:0:-1]
    for feature, detail in zip(features.T, details, strict=True):
        assert_allclose(np.trim_zeros(feature), np.trim_zeros(detail))
        assert np.average(np.arange(1024), weights=feature**2) == pytest.approx(500, abs=0.501)


@pytest.mark.parametrize("wavelet", ["coif1", "db4"])
@pytest.mark.parametrize("length", [2, 7, 101])
def test_the_ends_are_mirrored(signals, wavelet, length):
    X, wavelets = signals[:, :length], WaveletFeatures(wavelet=wavelet)
    mirrored = np.pad(X, [(0, 0), (1001, 1001), (0, 0)], mode="symmetric")
    expected = wavelets.fit_transform(mirrored)[:, 1001:-1001]
    assert_allclose(wavelets.transform(X), expected, atol=1e-10)


def test_the_level_is_left_out(signals):
    wavelets = WaveletFeatures().fit(signals)
    assert_allclose(wavelets.transform(signals + 100), wavelets.transform(signals), atol=1e-8)


def test_sequences_and_channels_do_not_mix_in_any_layout(signals):
    wavelets = WaveletFeatures(n_scales=3)
    ragged = [signals[0], signals[1, :40], signals[2]]
    signals[1, 40:] = np.nan
    listed, padded = wavelets.fit_transform(ragged), wavelets.fit_transform(signals)
    assert np.isnan(padded[1, 40:]).all()
    for s, x in enumerate(ragged):
        alone = np.hstack([wavelets.fit_transform(x[None, :, [c]])[0] for c in range(2)])
        assert_allclose(listed[s], alone)
        assert_allclose(padded[s, : len(x)], alone)


def test_features_are_named_after_the_columns(signals):
    wavelets = WaveletFeatures(n_scales=2).fit([pd.DataFrame(signals[0], columns=["I", "V5"])])
    names = wavelets.get_feature_names_out().tolist()
    assert names == ["I_scale2", "I_scale4", "V5_scale2", "V5_scale4"]


def test_invalid_input_is_reported(signals):
    with pytest.warns(UserWarning, match=r"pass X\[None\]"):
        WaveletFeatures().fit(signals[0])
    with pytest.raises(ValueError, match="Unknown wavelet"):
        WaveletFeatures(wavelet="sinc").fit(signals)
