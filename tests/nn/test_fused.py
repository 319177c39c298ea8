"""The fused kernel against autograd."""

import numpy as np
import pytest
from skorch.callbacks import Callback

from sktemporalnoise import GRUClassifier, TemporalLabelNoise, TenorClassifier
from sktemporalnoise.datasets import make_hmm_sequences

X, CLEAN = make_hmm_sequences(40, 60, 4, n_classes=3, variance=0.3, random_state=0)
Y = TemporalLabelNoise("linear", rate=0.2, random_state=0).fit_transform(CLEAN)
QUICK = {"max_epochs": 1, "n_members": 2, "early_stopping": False, "random_state": 0}


@pytest.mark.parametrize(
    "model",
    [
        TenorClassifier(refine=False, **QUICK),
        TenorClassifier(refine=False, bidirectional=True, batch_size=20, **QUICK),
        TenorClassifier(refine=False, bidirectional=True, n_layers=2, hidden_size=7, **QUICK),
        TenorClassifier(refine=False, encoder_size=0, n_layers=2, **QUICK),
        GRUClassifier(noise_function=0.1 + 0.7 * np.eye(3), correction="backward", **QUICK),
    ],
)
def test_training_equals_that_with_autograd(model):
    fused = model.fit(X, Y).net_, model.predict_proba(X), model.noise_function_
    model.set_params(callbacks=[Callback()]).fit(X, Y)
    assert type(model.net_) is not type(fused[0])
    np.testing.assert_allclose(fused[1], model.predict_proba(X), atol=2e-3)
    np.testing.assert_allclose(fused[2], model.noise_function_, atol=1e-4)


def test_n_jobs_does_not_change_the_result():
    serial, parallel = (TenorClassifier(n_jobs=n, **QUICK).fit(X, Y) for n in (1, 2))
    np.testing.assert_array_equal(parallel.predict_proba(X), serial.predict_proba(X))
