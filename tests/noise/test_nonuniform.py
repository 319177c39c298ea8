import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.dummy import DummyClassifier
from sklearn.utils.estimator_checks import check_estimator

from sktemporalnoise.noise import NoisyTrainingClassifier, NonUniformLabelNoise

each_pattern = pytest.mark.parametrize(
    "pattern", ["random", "truncated", "exponential", "boundary", "quadrant"]
)


def make_samples(n=20_000, centers=((-2, 0), (2, 0))):
    return make_blobs(n, centers=centers, random_state=0)


@each_pattern
def test_check_estimator(pattern):
    check_estimator(NonUniformLabelNoise(pattern))


@each_pattern
def test_rate_is_met_overall_and_by_class(pattern):
    X, y = make_samples(centers=[[-2, 0], [2, 0], [0, 3]])
    noise = NonUniformLabelNoise(pattern, rate=0.15, random_state=0)
    flipped = noise.fit_resample(X, y)[1] != y
    probability = noise.flip_probability(X, y)
    assert probability.mean() == pytest.approx(0.15)
    likely = probability >= np.quantile(probability, 0.8)
    assert flipped[likely].mean() == pytest.approx(probability[likely].mean(), abs=0.02)

    flipped = noise.set_params(rate={0: 0.3, 1: 0, 2: 0.1}).fit_resample(X, y)[1] != y
    assert_allclose(np.bincount(y, flipped) / np.bincount(y), [0.3, 0, 0.1], rtol=0.1)


@pytest.mark.parametrize(
    ("pattern", "formula"),
    [
        ("truncated", lambda z, k: k * (z + 2 > 0.5)),
        ("exponential", lambda z, k: (z > -2) * (1 - np.exp(-k * (z + 2) ** 2 / 2))),
        ("boundary", lambda z, k: np.exp(-((z / k) ** 2) / 2) / 2),
    ],
)
def test_formulas_hold_along_the_discriminant_axis(pattern, formula):
    X, y = make_samples()
    shear = np.array([[1e-6, 3e5], [1e-6, -1e6]])
    noise = NonUniformLabelNoise(pattern, rate=0.1, cutoff=0.5).fit(X @ shear + [0, 1e9], y)
    z = np.arange(-4, 3.0)
    for label, sign in enumerate([1, -1]):
        points = np.column_stack([sign * z, np.ones(7)]) @ shear + [0, 1e9]
        expected = formula(z, noise.strength_[label])
        assert_allclose(noise.flip_probability(points, [label] * 7), expected, atol=0.03)


def test_errors_go_to_the_nearest_other_class():
    X, y = make_samples(3000, centers=[[0], [4], [8]])
    noisy = NonUniformLabelNoise("exponential", random_state=0).fit_resample(X, y)[1]
    assert np.abs(noisy - y).max() == 1


def test_quadrants_of_named_columns():
    X = pd.DataFrame({"c": 0.0, "b": [1, 1, -1, -1], "a": [1, -1, -1, 1]})
    noise = NonUniformLabelNoise("quadrant", rate=0.25, features=["a", "b"]).fit(X, [0, 1, 0, 1])
    assert_allclose(noise.flip_probability(X, [0, 1, 0, 1]), [0.4, 0.3, 0.2, 0.1])


@each_pattern
def test_dtype_and_missing_labels_are_kept(pattern):
    X, y = make_samples(200)
    noise = NonUniformLabelNoise(pattern, missing_label="?", random_state=0)
    missing = np.arange(200) % 4 == 0
    by_text = noise.fit_resample(X, np.where(missing, "?", np.array(["no", "yes"])[y]))[1]
    by_float = noise.fit_resample(X, np.where(missing, np.nan, y).astype(np.float32))[1]
    by_mask = noise.fit_resample(X, np.ma.array(y, mask=missing))[1]
    assert by_float.dtype == np.float32
    for found in (by_text == "?", np.isnan(by_float), by_mask.mask):
        assert_array_equal(found, missing)
    assert_array_equal(by_text == "yes", by_float == 1)
    assert (by_float != y)[~missing].any()


@each_pattern
def test_singular_covariance(pattern):
    X = np.random.default_rng(0).normal(size=(40, 100))
    X[:, 2], X[:, 3], y = 0.1, X[:, 4], np.arange(40) % 2
    noise = NonUniformLabelNoise(pattern).fit(X, y)
    assert noise.flip_probability(X, y).mean() == pytest.approx(0.2)


def test_corrupts_training_labels():
    noise = NonUniformLabelNoise("boundary", rate=[0.2, 0], random_state=0)
    model = NoisyTrainingClassifier(DummyClassifier(), noise).fit(*make_samples())
    assert_allclose(model.estimator_.class_prior_, [0.4, 0.6], atol=0.01)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"pattern": "truncated", "rate": 0.7}, "can flip from 0.0% to"),
        ({"rate": [0.1]}, "for each of the classes"),
        ({"pattern": "quadrant", "features": [0, 5]}, "two columns"),
        ({"pattern": "quadrant", "quadrant_weights": [1, 2]}, "four numbers"),
    ],
)
def test_infeasible_parameters_raise(params, message):
    with pytest.raises(ValueError, match=message):
        NonUniformLabelNoise(**params).fit(*make_samples(100))
