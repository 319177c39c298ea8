import numpy as np
import pytest
import torch

import sktemporalnoise as stn
from sktemporalnoise.datasets import make_hmm_sequences

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="Needs a GPU.")

X, CLEAN = make_hmm_sequences(100, 40, 4, variance=0.3, persistence=0.8, random_state=0)
Y = stn.TemporalLabelNoise("linear", rate=0.2, random_state=0).fit_transform(CLEAN)
KNOWN_NOISE = [[0.8, 0.2], [0.2, 0.8]]


@pytest.fixture(
    params=[
        stn.TenorClassifier(),
        stn.TenorClassifier(bidirectional=True, n_layers=2),
        stn.TenorClassifier(module=torch.nn.LSTM(4, 8, batch_first=True)),
        stn.VolMinTimeClassifier(),
        stn.AnchorTimeClassifier(),
        stn.GRUClassifier(noise_function=KNOWN_NOISE, correction="backward"),
    ],
    ids=["tenor", "deep", "module", "volmin", "anchor", "backward"],
)
def model(request):
    return request.param.set_params(device="cuda", random_state=0)


def test_equal_seeds_give_equal_results(model):
    expected = model.fit(X, Y).predict_proba(X), np.asarray(model.noise_function_)
    assert next(model.net_.module_.parameters()).is_cuda
    assert model.score(X, CLEAN) > 0.95
    np.testing.assert_array_equal(model.fit(X, Y).predict_proba(X), expected[0])
    np.testing.assert_array_equal(model.noise_function_, expected[1])


def test_a_fit_agrees_with_the_cpu(model):
    labels, noise = model.fit(X, Y).predict(X), np.asarray(model.noise_function_)
    assert (model.set_params(device="cpu").fit(X, Y).predict(X) == labels).mean() > 0.99
    assert np.abs(np.asarray(model.noise_function_) - noise).mean() < 0.01


def test_a_model_saved_on_the_gpu_predicts_on_the_cpu(tmp_path):
    model = stn.TenorClassifier(device="cuda", random_state=0).fit(X, Y)
    stn.save(model, tmp_path / "model")
    loaded = stn.load(tmp_path / "model")
    assert next(loaded.net_.module_.parameters()).is_cpu
    expected = model.predict_proba(X)
    # cuDNN multiplies with 10 bits of mantissa by default.
    np.testing.assert_allclose(loaded.predict_proba(X), expected, atol=2e-3)
    np.testing.assert_allclose(model.create_stream().predict_proba(X[0]), expected[0], atol=2e-3)
