import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from sklearn.datasets import make_blobs
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import check_estimator

from sktemporalnoise.noise import NonUniformLabelNoise
from sktemporalnoise.nonuniform import NonUniformNoiseClassifier
from sktemporalnoise.nonuniform._flips import _Objective


def make_gaussians(n=2000, seed=0):
    return make_blobs(n, centers=[[-2, 0], [2, 0]], random_state=seed)


def make_noisy_gaussians(pattern, rate, n=2000):
    X, y = make_gaussians(n)
    noise = NonUniformLabelNoise(pattern, rate=rate, random_state=0)
    return X, y, noise.fit_resample(X, y)[1], noise


def test_check_estimator():
    check_estimator(NonUniformNoiseClassifier(n_folds=2))


@pytest.mark.parametrize("rate_range", [(0.05, 0.3), (0.35, 0.4)])
def test_likelihood_is_a_distribution_with_the_right_gradient(rate_range):
    rng = np.random.default_rng(0)
    logits, regions = rng.normal(size=(50, 3)), rng.integers(4, size=50)
    labels = rng.integers(3, size=50)
    objective = _Objective(logits, regions, labels, 4)
    theta = rng.uniform(*rate_range, sum(objective.block_sizes))
    value, gradient = objective(theta)
    assert_allclose(gradient, approx_fprime(theta, lambda t: objective(t)[0]), atol=1e-5, rtol=1e-5)

    model = objective.unpack_model(theta)
    joints = np.array(
        [model.compute_joint(logits, regions, np.full(50, label)) for label in range(3)]
    )
    assert_allclose(joints.sum(axis=0), model.predict_proba(logits))
    log_likelihood = np.log(joints[labels, np.arange(50)].sum(axis=1)).sum()
    assert 50 * value == pytest.approx(
        objective.compute_prior_cost(model, theta)[0] - log_likelihood
    )


@pytest.mark.parametrize("pattern", ["boundary", "truncated", "exponential", "quadrant"])
def test_beats_a_uniform_model_and_none(pattern):
    X, y, observed, noise = make_noisy_gaussians(pattern, 0.15)
    kind = "quadrant" if pattern == "quadrant" else "boundary"
    model, uniform, plain = (
        NonUniformNoiseClassifier(noise_model=kind).fit(X, observed),
        NonUniformNoiseClassifier(noise_model="uniform").fit(X, observed),
        LogisticRegression().fit(X, observed),
    )
    X, y = make_gaussians(5000, seed=1)
    truth = noise.flip_probability(X, y)
    errors = [np.abs(m.flip_rate(X)[np.arange(5000), y] - truth).mean() for m in (model, uniform)]
    assert errors[0] < 0.6 * errors[1]
    assert log_loss(y, model.predict_proba(X)) < 0.9 * log_loss(y, plain.predict_proba(X))
    assert model.score(X, y) > plain.score(X, y) - 0.005


def test_undoes_the_shift_of_one_sided_noise():
    X, _, observed, _ = make_noisy_gaussians("random", [0.3, 0])
    model = NonUniformNoiseClassifier().fit(X, observed)
    assert_allclose(model.noise_function_(0), [[0.7, 0.3], [0, 1]], atol=0.04)
    test = make_gaussians(seed=1)
    assert model.score(*test) > 0.97 > 0.92 > LogisticRegression().fit(X, observed).score(*test)


def test_unidentified_noise_usually_gives_the_uncorrected_classifier():
    centers, results = [[0, 0], [0.7, 0]], []
    test = make_blobs(5000, centers=centers, random_state=99)
    for seed in range(20):
        X, y = make_blobs(300, centers=centers, random_state=seed)
        model = NonUniformNoiseClassifier(LogisticRegression()).fit(X, y)
        loss = LogisticRegression().fit(X, y).score(*test) - model.score(*test)
        results.append([model.flip_rate(X).max(), loss])
    assert_array_equal(np.median(results, axis=0), 0)
    assert np.mean(results, axis=0)[1] < 0.003


def test_heavy_tails_do_not_raise_the_flip_rate_above_chance():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    X = rng.standard_cauchy((2000, 4)) + np.outer(y, [2, 2, 0, 0])
    model = NonUniformNoiseClassifier().fit(X, y ^ (rng.random(2000) < 0.2))
    assert model.noise_function_.flip_rate(0).max() < 0.5


def test_finds_little_noise_in_clean_labels():
    model = NonUniformNoiseClassifier().fit(*make_gaussians())
    assert model.noise_function_.flip_rate().max() < 0.02


def test_a_classifier_that_memorises_does_not_bias_the_posterior():
    """An in-sample posterior would repair no label. One sample's gain has a deviation of 0.02."""
    forest, test, results = RandomForestClassifier(10, random_state=0), make_gaussians(seed=9), []
    for seed in range(4):
        X, y = make_gaussians(500, seed)
        observed = NonUniformLabelNoise("random", rate=0.2, random_state=seed).fit_resample(X, y)[1]
        model = NonUniformNoiseClassifier(forest).fit(X, observed)
        gain = np.mean(model.label_posterior_.argmax(axis=1) == y) - np.mean(observed == y)
        results.append([gain, model.score(*test), forest.fit(X, observed).score(*test)])
    gain, corrected, uncorrected = np.mean(results, axis=0)
    bayes_accuracy = 0.977
    assert gain > 0.02
    assert corrected > (uncorrected + bayes_accuracy) / 2


def test_posterior_is_bayes_rule_on_the_readable_model():
    X, _, observed, _ = make_noisy_gaussians("boundary", 0.15)
    model = NonUniformNoiseClassifier().fit(X, observed)
    proba = model.predict_proba(X)
    margin = np.log(proba / proba[:, ::-1]).clip(min=0)
    near = np.exp(-((margin / model.boundary_width_) ** model.boundary_power_))
    rate = model.base_rate_ + model.boundary_rate_ * near
    assert_allclose(model.flip_rate(X), rate, atol=1e-9)
    joint = proba * np.where(observed[:, None] == [0, 1], 1 - rate, rate)
    assert_allclose(model.label_posterior(X, observed), joint / joint.sum(1)[:, None], atol=1e-9)


def test_missing_labels_are_left_out():
    X, _, observed, _ = make_noisy_gaussians("random", 0.2, n=300)
    known = np.arange(300) % 3 > 0
    labels = np.where(known, np.array(["a", "b"])[observed], None)
    model = NonUniformNoiseClassifier().fit(X, labels)
    proba = NonUniformNoiseClassifier().fit(X[known], observed[known]).predict_proba(X)
    assert_allclose(model.predict_proba(X), proba)
    assert_allclose(model.label_posterior_[~known], proba[~known])
    assert_allclose(model.label_posterior(X, labels)[~known], proba[~known])


@pytest.mark.parametrize("noise_model", ["boundary", "quadrant", "uniform"])
@pytest.mark.filterwarnings("error")
def test_constant_features_and_a_class_of_one(noise_model):
    y = np.r_[np.arange(20) % 2, 2]
    with pytest.warns(UserWarning, match="no better than the class shares"):
        model = NonUniformNoiseClassifier(noise_model=noise_model).fit(np.ones((21, 2)), y)
    assert np.isfinite(model.predict_proba([[1, 1]])).all()
    assert np.isfinite(model.label_posterior_).all()


def test_reaching_max_iter_is_reported():
    X, _, observed, _ = make_noisy_gaussians("random", 0.2, n=300)
    with pytest.warns(ConvergenceWarning):
        assert not NonUniformNoiseClassifier(max_iter=1).fit(X, observed).converged_
