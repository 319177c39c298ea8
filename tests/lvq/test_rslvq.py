import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.datasets import load_wine, make_moons
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.utils.estimator_checks import check_estimator

from sktemporalnoise._noise_model import make_flip_matrix
from sktemporalnoise.lvq import NoiseTolerantRSLVQ
from sktemporalnoise.lvq._prototypes import Prototypes


def flip_labels(y, rates, seed=0):
    rng, n_classes = np.random.default_rng(seed), y.max() + 1
    wrong = rng.random(len(y)) < np.broadcast_to(rates, n_classes)[y]
    return (y + wrong * rng.integers(1, n_classes, len(y))) % n_classes


def make_gaussians(n, n_classes=2, seed=1):
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n)
    return rng.normal(3 * np.eye(3)[y]), y


def fit_stream(X, y, size, **params):
    clf = NoiseTolerantRSLVQ(random_state=0, **params)
    for start in range(0, len(X), size):
        clf.partial_fit(X[start : start + size], y[start : start + size], classes=np.unique(y))
    return clf


def test_scikit_learn_contract():
    check_estimator(NoiseTolerantRSLVQ())


def test_tabular_models_need_no_torch():
    code = (
        "import sys, sktemporalnoise.lvq, sktemporalnoise.feature_selection;"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def take_gradient_step(rates):
    """Return a row of class 1, six prototypes of bandwidth 2, and their update over alpha."""
    rng = np.random.default_rng(0)
    x, before = rng.normal(size=(1, 4)), rng.normal(size=(3, 2, 4))
    model = Prototypes(before.copy(), before.copy(), np.full(2, 4.0), np.zeros((3, 4)), np.ones(3))
    model.update_positions(x, np.array([1]), make_flip_matrix(rates, 3), 0.1, None)
    alpha = 0.1 * 2**4 / 4
    return x, before.reshape(6, 4), (model.current - before).reshape(6, 4) / alpha


def test_a_step_follows_the_gradient_of_the_noisy_likelihood():
    rates = [0.1, 0.3, 0.2]
    x, W, update = take_gradient_step(rates)

    def compute_log_likelihood(w):
        assignment = softmax(-cdist(x, w.reshape(6, 4), "sqeuclidean")[0] / 8)
        return np.log(assignment @ make_flip_matrix(rates, 3)[:, 1].repeat(2))

    assert_allclose(update.ravel(), approx_fprime(W.ravel(), compute_log_likelihood), atol=1e-6)


def test_a_rate_of_zero_gives_the_uncorrected_update():
    x, W, update = take_gradient_step([0.0, 0.0, 0.0])
    density = np.exp(-cdist(x, W, "sqeuclidean")[0] / 8)
    own = density * [0, 0, 1, 1, 0, 0]
    assert_allclose(update, (own / own.sum() - density / density.sum())[:, None] * (x - W) / 4)


def test_the_public_attributes_are_the_whole_model():
    X, y = load_wine(return_X_y=True)
    clf = NoiseTolerantRSLVQ(random_state=0).fit(X, flip_labels(y, 0.2))
    distances = cdist(X / clf.scale_, clf.prototypes_ / clf.scale_, "sqeuclidean")
    assignment = softmax(-distances / (2 * clf.bandwidth_**2), axis=1)
    expected = assignment @ (clf.prototype_labels_[:, None] == clf.classes_)
    assert_allclose(clf.predict_proba(X), expected, atol=1e-9)


@pytest.mark.parametrize("rates", [[0, 0], [0.2, 0.2], [0.02, 0.35], [0.3, 0.3, 0.3]])
def test_rates_are_learned_from_tables_and_streams(rates):
    X, y = make_gaussians(40_000, len(rates))
    noisy = flip_labels(y, rates)
    table = NoiseTolerantRSLVQ(random_state=0).fit(X[:3000], noisy[:3000])
    for clf in table, fit_stream(X, noisy, 500):
        assert_allclose(clf.noise_function_.flip_rate(0), rates, atol=0.04)
        assert clf.score(X, y) > 0.96


def test_probabilities_are_those_of_the_true_class():
    X, y = make_gaussians(20_000)
    plain, given = (fit_stream(X, flip_labels(y, 0.3), 1000, flip_rate=rate) for rate in (0, 0.3))
    assert plain.predict_proba(X).max(axis=1).mean() < 0.75
    assert given.predict_proba(X).max(axis=1).mean() == pytest.approx(given.score(X, y), abs=0.03)
    assert_allclose(given.noise_function_(0), [[0.7, 0.3], [0.3, 0.7]])


def test_boundaries_can_be_nonlinear():
    X, y = make_moons(1000, noise=0.15, random_state=0)
    assert NoiseTolerantRSLVQ(random_state=0).fit(X, flip_labels(y, 0.2)).score(X, y) > 0.96


def test_training_stops_before_it_memorises_flips():
    X, y = load_wine(return_X_y=True)
    stopped, long = (
        NoiseTolerantRSLVQ(flip_rate=0, n_passes=n, random_state=0).fit(X, flip_labels(y, 0.3))
        for n in ("auto", 200)
    )
    assert stopped.score(X, y) > long.score(X, y) + 0.1


@pytest.mark.parametrize(
    ("name", "published_accuracy"), [("ionosphere", 0.8238), ("vehicle", 0.7515)]
)
def test_real_data_is_classified_as_well_as_in_the_talk(data_directory, name, published_accuracy):
    data = np.load(data_directory / "tabular" / f"{name}.npz")
    X, y = data["X"], np.unique(data["y"], return_inverse=True)[1]
    splits = StratifiedShuffleSplit(10, test_size=0.3, random_state=0).split(X, y)
    clf = NoiseTolerantRSLVQ(random_state=0)
    scores = [
        clf.fit(X[a], flip_labels(y[a], 0.2, seed)).score(X[b], y[b])
        for seed, (a, b) in enumerate(splits)
    ]
    assert np.mean(scores) > published_accuracy


@pytest.mark.parametrize("size", [1, 7, 1500])
def test_any_batch_size_learns_and_keeps_exact_moments(size):
    X, y = make_gaussians(1500, 3)
    X = X * [1e-6, 1, 1e6] + [0, 1e9, 0]
    clf = fit_stream(X, flip_labels(y, 0.2), size)
    assert clf.score(X, y) > 0.95
    assert_allclose(clf.scale_, X.std(axis=0), rtol=1e-6)
    assert clf.n_samples_seen_ == 1500


@pytest.mark.parametrize("size", [1, 100])
def test_sentinels_at_any_point_of_a_stream_leave_the_scale_intact(size):
    X, y = make_gaussians(3000)
    corrupted = X.copy()
    corrupted[:20], corrupted[1500::50] = -9999, 1e12
    clf = fit_stream(corrupted, flip_labels(y, 0.2), size)
    assert_allclose(clf.scale_, X.std(axis=0), rtol=0.05)
    assert clf.score(X, y) > 0.96


def test_the_scale_follows_a_lasting_shift():
    X, y = make_gaussians(20_000)
    X[2000:, 2] *= 20
    assert fit_stream(X, y, 100).scale_[2] > X[:, 2].std() / 4


def test_prototypes_of_a_distant_class_are_in_the_units_of_the_features():
    X, y = make_gaussians(2000)
    X[:40, 2], y[:40] = X[:40, 2] + 50, 2
    clf = NoiseTolerantRSLVQ(random_state=0).fit(X, y)
    assert_allclose(clf.prototypes_[clf.prototype_labels_ == 2, 2], 50, rtol=0.3)


def test_a_stream_needs_constant_memory():
    X, y = make_gaussians(50_000)
    short, long = (len(pickle.dumps(fit_stream(X[:n], y[:n], 500))) for n in (1000, 50_000))
    assert long == short


def test_a_batch_may_be_sorted_by_class():
    X, y = make_gaussians(3000, 3)
    noisy = flip_labels(y, 0.2)
    order = np.argsort(noisy)
    assert fit_stream(X[order], noisy[order], 3000).score(X, y) > 0.95


@pytest.mark.parametrize("rate", [0, 0.2])
def test_a_class_may_arrive_late(rate):
    X, y = make_gaussians(30_000, 3)
    keep = (y < 2) | (np.arange(len(y)) > 15_000)
    X, y = X[keep], y[keep]
    assert fit_stream(X, flip_labels(y, rate), 100).score(X, y) > 0.95


def test_a_class_without_labels_has_zero_probability():
    X, y = make_gaussians(500)
    clf = NoiseTolerantRSLVQ(random_state=0).partial_fit(X, y, classes=[2, 1, 0])
    assert_array_equal(clf.predict_proba(X)[:, 2], 0)
    assert np.isfinite(clf.noise_function_(0)).all()


def test_a_stream_continues_a_fit():
    X, y = make_gaussians(5000)
    noisy = flip_labels(y, 0.35)
    clf = NoiseTolerantRSLVQ(random_state=0).fit(X[:1000], noisy[:1000])
    before = clf.noise_function_.flip_rate(0)
    clf.partial_fit(X[1000:1001], noisy[1000:1001])
    assert_allclose(clf.noise_function_.flip_rate(0), before, atol=0.01)
    assert before.mean() == pytest.approx(np.mean(noisy[:1000] != y[:1000]), abs=0.03)
    assert clf.score(X, y) > 0.95


def test_units_and_label_types_change_nothing():
    X, y = make_gaussians(300)
    expected = NoiseTolerantRSLVQ(random_state=0).fit(X, y).predict_proba(X)
    frame = pd.DataFrame(X * [1e-8, 1, 1e8] + [0, 1e3, 0], columns=list("abc"))
    clf = NoiseTolerantRSLVQ(random_state=0).fit(frame, pd.Categorical.from_codes(y, ["n", "y"]))
    assert_allclose(clf.predict_proba(frame), expected, atol=1e-6)
    assert_array_equal(clf.noise_function_.classes, ["n", "y"])


def test_constant_features_are_ignored():
    X, y = make_gaussians(300)
    rounded = np.where(y, 0.1 + 0.2, 0.3)
    clf = NoiseTolerantRSLVQ(random_state=0).fit(np.c_[X, np.full(300, 0.1), rounded], y)
    assert clf.score(np.c_[X, np.full((300, 2), 99)], y) > 0.95
    with pytest.warns(UserWarning, match="no better than the class shares"):
        clf.fit(np.ones((300, 2)), y)
    assert_allclose(clf.predict_proba([[1, 1]]), 0.5, atol=0.1)


def test_unlabelled_rows_are_not_trained_on():
    X, y = make_gaussians(1000)
    partial = np.where(np.arange(1000) < 700, -1, y)
    for clf in (
        NoiseTolerantRSLVQ(missing_label=-1, random_state=0).fit(X, partial),
        fit_stream(X, partial, 100, missing_label=-1),
    ):
        assert_array_equal(clf.classes_, [0, 1])
        assert clf.score(X, partial) == clf.score(X[700:], y[700:]) > 0.95


@pytest.mark.parametrize("rate", [0.5, [0.7, 0.4], [0.1] * 3, [-0.1, 0.1], [np.nan, 0]])
def test_impossible_rates_are_refused(rate):
    with pytest.raises(ValueError, match="flip_rate"):
        NoiseTolerantRSLVQ(flip_rate=rate).fit(*make_gaussians(20))


def test_a_stream_must_declare_its_classes_and_keep_to_them():
    X, y = make_gaussians(20)
    clf = NoiseTolerantRSLVQ()
    with pytest.raises(ValueError, match="classes must be passed"):
        clf.partial_fit(X, y)
    clf.partial_fit(X, y, classes=[0, 1])
    with pytest.raises(ValueError, match="not among the classes"):
        clf.partial_fit(X, y + 1)
    with pytest.raises(ValueError, match="not the same as before"):
        clf.partial_fit(X, y, classes=[0, 1, 2])
    assert clf.n_samples_seen_ == 20
