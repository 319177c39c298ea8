import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.preprocessing import scale

from sktemporalnoise._data import ClippingScaler, LogTailScaler


def make_features(n_rows):
    """Return a Gaussian feature, a balanced and a rare indicator, and a sparse amount."""
    rng = np.random.default_rng(0)
    gaussian, uniform = rng.normal(1e6, 2, n_rows), rng.random((3, n_rows))
    amount = (uniform[2] < 0.2) * rng.exponential(size=n_rows)
    return np.column_stack([gaussian, uniform[0] < 0.5, uniform[1] < 0.02, amount])


def test_clean_features_are_standardised_as_usual():
    X = make_features(1000)[:, :2]
    assert_allclose(ClippingScaler().fit_transform(X), scale(X), atol=0.005)


@pytest.mark.parametrize("sentinel", [-9999, 1e30])
def test_sentinels_change_no_location_or_scale(sentinel):
    X = make_features(10_000)
    expected = ClippingScaler().fit(X)
    X[::15] = sentinel
    scaler = ClippingScaler().fit(X)
    assert_allclose(scaler.scale_, expected.scale_, rtol=0.1)
    assert_allclose(scaler.mean_, expected.mean_, rtol=0, atol=0.05)
    assert np.abs(scaler.transform(X)).max() == 8


def test_a_constant_feature_is_ignored_but_a_single_event_is_not():
    X = np.zeros((100_000, 3))
    X[:, 0], X[::2, 1], X[1::2, 1], X[7, 2] = 0.1, 0.3, 0.1 + 0.2, 1
    assert_allclose(ClippingScaler().fit(X).transform([[99, 99, 1]]), [[0, 0, 2]], atol=0.01)


def test_the_clipped_part_becomes_a_column_only_for_features_with_outliers():
    X = np.tile([[-1.0, -1], [1, 1]], (50, 1))
    X[:2, 1] = 9999
    Z = LogTailScaler(4).fit(X).transform([[1, -14], [9, 1]])
    assert_allclose(Z, [[1, -4, -np.log(11)], [4, 1, 0]])
