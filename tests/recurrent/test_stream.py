import numpy as np
import pytest

from sktemporalnoise import GRUClassifier, TenorClassifier
from sktemporalnoise.datasets import make_hmm_sequences

X, Y = make_hmm_sequences(20, 100, 3, variance=0.5, persistence=0.8, random_state=0)
QUICK = {"max_epochs": 1, "early_stopping": False, "random_state": 0}


@pytest.mark.parametrize("n_chunks", [1, 7, 100])
@pytest.mark.parametrize(
    "model",
    [
        TenorClassifier(window_size=15, n_members=2, class_weight={0: 1, 1: 3}, **QUICK),
        GRUClassifier(window_size=20, n_layers=2, encoder_size=0, standardize=False, **QUICK),
    ],
)
def test_a_stream_gives_the_probabilities_of_the_whole_sequence(model, n_chunks):
    stream = model.fit(X, Y).create_stream()
    chunks = [stream.predict_proba(chunk) for chunk in np.array_split(X[0], n_chunks)]
    np.testing.assert_allclose(np.concatenate(chunks), model.predict_proba(X)[0], atol=1e-5)


def test_a_bidirectional_network_has_no_stream():
    with pytest.raises(ValueError, match="bidirectional=True"):
        GRUClassifier(bidirectional=True, **QUICK).fit(X, Y).create_stream()
