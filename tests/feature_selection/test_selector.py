import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_selection import mutual_info_classif
from sklearn.utils.estimator_checks import check_estimator

from sktemporalnoise.feature_selection import NoiseTolerantMISelector


def fit_selector(X, y, size="auto", **params):
    return NoiseTolerantMISelector(n_features_to_select=size, random_state=0, **params).fit(X, y)


def make_checkerboard(n_features, n=500):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, n_features))
    return X, (X[:, 0] * X[:, 1] > 0) ^ (rng.random(n) < 0.2)


def test_scikit_learn_contract():
    check_estimator(NoiseTolerantMISelector())


def test_features_that_matter_only_together_are_found():
    selector = fit_selector(*make_checkerboard(12, n=800))
    assert_array_equal(selector.get_support(indices=True), [0, 1])
    assert_array_equal(np.sort(selector.ranking_), [1, *range(1, 12)])
    assert_allclose(selector.noise_function_.flip_rate(0), 0.2, atol=0.05)
    assert selector.mutual_info_ > 0.5


def test_true_features_are_chosen_more_often_than_by_plain_estimators():
    found = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.uniform(-1, 1, size=(300, 7))
        y = (X[:, :3] @ [1, 1, 0.4] > 0) ^ (rng.random(300) < 0.2)
        univariate = np.argsort(mutual_info_classif(X, y, random_state=0))[-3:]
        tolerant, plain = (fit_selector(X, y, 3, flip_rate=rate).support_ for rate in ("auto", 0))
        found.append([tolerant[:3].sum(), plain[:3].sum(), (univariate < 3).sum()])
    tolerant, plain, univariate = np.sum(found, axis=0)
    assert tolerant > max(plain, univariate)


def test_constant_features_go_first_and_a_repeated_one_stays_once():
    X, y = make_checkerboard(3)
    frame = pd.DataFrame({"a": X[:, 0], "one": 1, "b": X[:, 1], "noise": X[:, 2], "a2": X[:, 0]})
    selector = fit_selector(frame, y)
    assert set(selector.get_feature_names_out()) in ({"a", "b"}, {"a2", "b"})
    assert selector.ranking_.argmax() == 1


def test_discrete_features_and_duplicate_rows():
    X, y = make_checkerboard(6)
    for table, labels in (X > 0, y), (np.tile(X, (3, 1)), np.tile(y, 3)):
        assert_array_equal(fit_selector(table, labels, 2).get_support(indices=True), [0, 1])


def test_only_constant_features_hold_nothing():
    selector = fit_selector(np.ones((30, 3)), np.arange(30) % 2)
    assert (selector.n_features_to_select_, selector.mutual_info_) == (1, 0)


@pytest.mark.parametrize(("size", "expected"), [(1, 1), (3, 3), (0.5, 2), (0.01, 1), (1.0, 4)])
def test_the_size_is_a_count_or_a_share(size, expected):
    X, y = make_checkerboard(4, n=60)
    assert fit_selector(X, y, size).transform(X).shape == (60, expected)


def test_too_many_features_are_refused():
    with pytest.raises(ValueError, match="only 4 feature"):
        fit_selector(*make_checkerboard(4), 5)


def test_missing_labels_and_given_rates():
    X, y = make_checkerboard(4)
    labels = np.where(np.arange(500) % 5, np.where(y, "yes", "no"), "?")
    selector = fit_selector(X, labels, missing_label="?", flip_rate=[0.1, 0.25])
    assert_array_equal(selector.get_support(indices=True), [0, 1])
    assert_array_equal(selector.noise_function_.classes, ["no", "yes"])
    assert_allclose(selector.noise_function_(0), [[0.9, 0.1], [0.25, 0.75]])
