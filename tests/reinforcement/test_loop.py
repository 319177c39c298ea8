"""The mathematics of the EM loop, and what all five estimators share."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KernelDensity
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from sktemporalnoise.reinforcement import (
    ReinforcedEstimator,
    ReinforcedLinearRegression,
    ReinforcedLogisticRegression,
    ReinforcedLSSVR,
    ReinforcedPCA,
)
from sktemporalnoise.reinforcement._likelihoods import RegressorLikelihood
from sktemporalnoise.reinforcement._penalties import POWER, compute_weights

ESTIMATORS = [
    ReinforcedLinearRegression(),
    ReinforcedLSSVR(),
    ReinforcedLogisticRegression(),
    ReinforcedPCA(),
    ReinforcedEstimator(Ridge()),
    ReinforcedEstimator(DecisionTreeClassifier(max_depth=3, random_state=0)),
    ReinforcedEstimator(KernelDensity()),
]
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
each_penalty = pytest.mark.parametrize("penalty", ["l1", "l2"])


def make_line(n=100):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 2))
    y = X @ [1, -2] + rng.normal(size=n)
    y[: n // 7] += rng.uniform(3, 9, n // 7)
    return X, y


def compute_output(model, X):
    methods = ["predict_proba", "predict", "transform", "score_samples"]
    return next(getattr(model, name)(X) for name in methods if hasattr(model, name))


def optimize_reinforcement(p, strength, penalty):
    def compute_loss(r):
        return strength * (r if penalty == "l1" else r**2 / 2) - np.log(p + r)

    return minimize_scalar(compute_loss, bounds=(0, 10), options={"xatol": 1e-10})


@each_estimator
def test_check_estimator(estimator):
    check_estimator(estimator)


@each_penalty
@pytest.mark.parametrize("strength", [0.5, 30])
def test_weights_come_from_the_best_reinforcement(penalty, strength):
    p = np.geomspace(1e-4, 10, 9)
    r = [optimize_reinforcement(one, strength, penalty).x for one in p]
    log_ratio = np.log(p) + np.log(strength) / POWER[penalty]
    assert_allclose(compute_weights(log_ratio, penalty), p / (p + r), rtol=1e-5)


@each_penalty
def test_reinforced_likelihood_never_falls(penalty):
    likelihood = RegressorLikelihood(LinearRegression(), *make_line(40))
    loop = ReinforcedEstimator(LinearRegression(), penalty=penalty, strength=50, max_iter=1)
    weights, values = np.ones(40), []
    for _ in range(6):
        weights, log_p, *_ = loop._run_em(likelihood, weights)
        values.append(-sum(optimize_reinforcement(p, 50, penalty).fun for p in np.exp(log_p)))
    assert (np.diff(values) > 0).all()


@each_penalty
@each_estimator
def test_mean_weight_is_met(estimator, penalty):
    X, y = make_line()
    model = clone(estimator).set_params(mean_weight=0.9, penalty=penalty)
    model.fit(X, y > 0 if is_classifier(model) else y)
    assert model.sample_weight_.mean() == pytest.approx(0.9)


@each_penalty
def test_fitted_strength_gives_the_same_fit(penalty):
    X, y = make_line()
    first = ReinforcedLinearRegression(penalty=penalty, tol=1e-6).fit(X, y)
    second = clone(first).set_params(strength=first.strength_).fit(X, y)
    assert_allclose(second.sample_weight_, first.sample_weight_, atol=1e-4)


@each_estimator
@pytest.mark.parametrize("case", ["constant", "all constant", "collinear", "wide", "duplicates"])
@pytest.mark.filterwarnings("error")
def test_degenerate_features_give_a_finite_result(estimator, case):
    X, y = make_line(30)
    X = {
        "constant": np.column_stack([X, np.full(30, 0.1)]),
        "all constant": np.full((30, 2), 0.1),
        "collinear": np.column_stack([X, X.sum(axis=1)]),
        "wide": np.random.default_rng(1).normal(size=(30, 50)),
        "duplicates": X[np.arange(30) % 3],
    }[case]
    model = clone(estimator).fit(X, y > 0 if is_classifier(estimator) else y)
    assert np.isfinite(compute_output(pickle.loads(pickle.dumps(model)), X)).all()
    assert ((model.sample_weight_ >= 0) & (model.sample_weight_ <= 1)).all()


@each_estimator
def test_masked_features_are_refused(estimator):
    X, y = make_line()
    with pytest.raises(ValueError, match="NaN"):
        clone(estimator).fit(np.ma.masked_greater(X, 2), y > 0)


@pytest.mark.parametrize(
    "estimator",
    [
        ReinforcedLinearRegression(),
        ReinforcedLSSVR(),
        ReinforcedEstimator(Ridge()),
        ReinforcedEstimator(DecisionTreeClassifier()),
    ],
    ids=repr,
)
def test_masked_targets_are_refused(estimator):
    X, y = make_line()
    masked = np.ma.masked_array(y > 0, np.arange(len(y)) < 3)
    with pytest.raises(ValueError, match="y contains NaN: 3 entries are masked"):
        clone(estimator).fit(X, masked)


def test_strength_is_checked():
    X, y = make_line()
    with pytest.raises(ValueError, match="only one of them"):
        ReinforcedLinearRegression(strength=1, mean_weight=0.9).fit(X, y)
    with pytest.raises(ValueError, match="data's units"):
        ReinforcedLinearRegression(strength=1).fit(X, 1e12 * y)


def test_reaching_max_iter_is_reported():
    with pytest.warns(ConvergenceWarning):
        model = ReinforcedLinearRegression(max_iter=2, tol=0).fit(*make_line())
    assert (model.n_iter_, model.converged_) == (2, False)
