"""The confidence band covers the true noise about as often as it says."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator

from sktemporalnoise import NoiseFunction, TemporalLabelNoise
from sktemporalnoise.datasets import make_hmm_sequences
from sktemporalnoise.hmm import NoiseTolerantHMM
from sktemporalnoise.inspection import NoiseFunctionDisplay, _band, noise_function_band


def simulate_data(seed, shape, burst=1):
    X, y = make_hmm_sequences(*shape, 4, variance=0.1, persistence=0.8, random_state=seed)
    noise = TemporalLabelNoise("constant", rate=0.25, burst=burst, random_state=seed).fit(y)
    return X, noise.transform(y)


class ConfusionCounter(BaseEstimator):
    """Estimate Q in closed form: the mean feature of `simulate_data` reveals the true class."""

    def fit(self, X, y, *, times=None):
        counts = np.zeros((2, 2))
        np.add.at(counts, ((np.concatenate(X).mean(axis=1) > 0.5) * 1, np.concatenate(y)), 1)
        self.noise_function_ = NoiseFunction(counts / counts.sum(axis=1, keepdims=True))
        return self


@pytest.mark.parametrize(("shape", "burst"), [((30, 30), 1), ((30, 30), 8), ((1, 900), 8)])
def test_coverage_is_the_confidence(shape, burst):
    covered = []
    for seed in range(75):
        X, y = simulate_data(seed, shape, burst)
        band = noise_function_band(
            ConfusionCounter().fit(X, y), X, y, n_repeats=4, random_state=seed
        )
        covered += [band.lower[0, k, k] < 0.75 < band.upper[0, k, k] for k in (0, 1)]
    three_standard_errors = 3 * np.sqrt(0.9 * 0.1 / len(covered))
    assert np.mean(covered) == pytest.approx(0.9, abs=three_standard_errors)


def test_the_band_contains_the_estimate_and_is_drawn():
    X, y = simulate_data(0, (30, 30))
    model = NoiseTolerantHMM(noise_model="smooth", random_state=0).fit(X, y)
    band = noise_function_band(model, X, y, n_repeats=2, random_state=0)
    assert ((band.lower < model.noise_function_) & (model.noise_function_ < band.upper)).all()
    assert len(NoiseFunctionDisplay.from_estimator(model, band=band).bands_) == 2


def test_a_class_in_one_group_only_has_no_limits():
    X, y = simulate_data(0, (30, 30))
    X[0], y[0] = X[0] + 5, 2
    model = NoiseTolerantHMM(random_state=0).fit(X, y)
    band = noise_function_band(model, X, y, groups=np.arange(30) // 3, random_state=0)
    np.testing.assert_allclose([band.lower[0, 2, 2], band.upper[0, 2, 2]], [0, 1])
    assert band.upper[0, 0, 0] - band.lower[0, 0, 0] < 0.3


@pytest.mark.parametrize("has_axis", [False, True])
def test_blocks_of_one_recording_keep_their_annotators(has_axis, monkeypatch):
    X, y = make_hmm_sequences(1, 900, 4, variance=0.1, random_state=0)
    noises = [TemporalLabelNoise("constant", rate=0.25, random_state=seed) for seed in range(3)]
    y = np.stack([noise.fit_transform(y) for noise in noises], axis=-1)
    y, params = (y, {}) if has_axis else (y[..., 0], {"annotators": np.arange(900)[None] % 3})
    model = NoiseTolerantHMM(random_state=0).fit(X, y, **params)
    fitted, get_noise_function = [], _band.get_noise_function
    monkeypatch.setattr(
        _band, "get_noise_function", lambda model: fitted.append(model) or get_noise_function(model)
    )
    noise_function_band(model, X, y, n_repeats=2, random_state=0, **params)
    assert [len(model.noise_functions_) for model in fitted] == [3] * (1 + 2 * 2)


def test_data_with_other_classes_raise():
    X, y = simulate_data(0, (30, 10))
    with pytest.raises(ValueError, match="fitted on"):
        noise_function_band(NoiseTolerantHMM().fit(X, y), X, y + 1)
