import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sktemporalnoise.datasets import make_hmm_sequences


def test_defaults_are_the_papers_synth():
    X, y = make_hmm_sequences(random_state=0)
    assert X.shape == (1000, 100, 50)
    assert_allclose([y.mean(), (y[:, 1:] == y[:, :-1]).mean()], 0.5, atol=0.01)
    for label in (0, 1):
        assert_allclose([X[y == label].mean(), X[y == label].var()], [label, 1.5], atol=0.01)


@pytest.mark.parametrize("persistence", [0, 0.5, 0.9])
def test_weights_hold_at_any_persistence(persistence):
    _, y = make_hmm_sequences(
        4000, 50, 1, n_classes=4, weights=[1, 0, 5, 14], persistence=persistence, random_state=0
    )
    assert_allclose(np.bincount(y.ravel()) / y.size, [0.05, 0, 0.25, 0.7], atol=0.01)
    assert np.corrcoef(y[:, 1:].ravel(), y[:, :-1].ravel())[0, 1] == pytest.approx(
        persistence, abs=0.01
    )
    assert abs(np.corrcoef(y[1:, 0], y[:-1, -1])[0, 1]) < 0.05


def test_seeds_are_reproducible_and_the_global_state_is_unchanged():
    before = np.random.get_state()  # noqa: NPY002
    assert (make_hmm_sequences(2, 3)[0] != make_hmm_sequences(2, 3)[0]).all()
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002
    for seed in (int, np.random.RandomState):
        first, second = (make_hmm_sequences(2, 3, random_state=seed(1))[0] for _ in range(2))
        assert_array_equal(first, second)


@pytest.mark.parametrize("weights", [[1], [1, 1, 1], [-1, 2], [0, 0], [np.nan, 1]])
def test_invalid_weights_raise(weights):
    with pytest.raises(ValueError, match="each of the n_classes=2"):
        make_hmm_sequences(weights=weights)
