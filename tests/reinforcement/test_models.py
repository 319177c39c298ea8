"""Each estimator against the plain model, on clean data and with gross outliers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import poisson
from sklearn import config_context
from sklearn.datasets import load_diabetes, load_wine
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KernelDensity, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from sktemporalnoise.reinforcement import (
    ReinforcedEstimator,
    ReinforcedLinearRegression,
    ReinforcedLogisticRegression,
    ReinforcedLSSVR,
    ReinforcedPCA,
)
from sktemporalnoise.reinforcement._lssvr import _KernelRidge

N_SAMPLES, N_OUTLIERS = 200, 30
KINDS = ["none", "targets", "leverage", "cluster", "sentinels"]


def add_outliers(X, y, kind, rng):
    X, y = X.copy(), y.copy()
    if kind == "targets":
        y[:N_OUTLIERS] += rng.uniform(20, 50, N_OUTLIERS)
    elif kind == "leverage":
        X[:N_OUTLIERS] += rng.normal(0, 20, X[:N_OUTLIERS].shape)
    elif kind == "cluster":
        X[:N_OUTLIERS], y[:N_OUTLIERS] = 0.1 * X[:N_OUTLIERS] + 6, -40
    elif kind == "sentinels":
        X[:N_OUTLIERS:2, 0], y[1:N_OUTLIERS:2] = 1e9, -1e12
    return X, y


def assert_near_the_clean_fit(errors, kind):
    reinforced, clean = np.mean(errors, axis=0)
    assert reinforced <= (1.1 if kind == "none" else 1.5) * clean


def get_clean_rows(kind):
    return slice(0 if kind == "none" else N_OUTLIERS, None)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("kind", KINDS)
def test_linear_regression(kind, penalty):
    errors, rows, coef = [], get_clean_rows(kind), np.array([1, -2, 0.5, 0, 3])
    for rng in np.random.default_rng(0).spawn(10):
        X = rng.normal(size=(N_SAMPLES, 5))
        X, y = add_outliers(X, X @ coef + rng.normal(size=N_SAMPLES), kind, rng)
        fits = (
            ReinforcedLinearRegression(penalty=penalty).fit(X, y),
            LinearRegression().fit(X[rows], y[rows]),
        )
        errors.append([np.linalg.norm(np.r_[fit.coef_ - coef, fit.intercept_]) for fit in fits])
    assert_near_the_clean_fit(errors, kind)


def test_cluster_that_no_single_feature_shows():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(600, 20))
    y = 5 * Z[:, 1] + rng.normal(size=600)
    Z[:90] *= 0.3
    Z[:90, 0], y[:90] = 8, y[:90] * 0.3 + 12
    X = Z * np.r_[0.01, np.ones(19)] @ np.linalg.qr(rng.normal(size=(20, 20)))[0]
    weights = ReinforcedLinearRegression().fit(X, y).sample_weight_
    assert weights[:90].max() < 0.01 < 0.98 < weights[90:].mean()


def test_good_leverage_and_rare_categories_keep_their_weight():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=N_SAMPLES), np.arange(N_SAMPLES) >= N_SAMPLES - 5])
    X[100, 0] = 500
    y = X @ [2, 50] + rng.normal(size=N_SAMPLES)
    y[:N_OUTLIERS] += 1000
    model = ReinforcedLinearRegression().fit(X, y)
    assert model.sample_weight_[[100, -1, -2, -3, -4, -5]].min() > 0.9
    assert model.coef_[1] == pytest.approx(50, abs=1.5)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_linear_regression_is_weighted_least_squares(fit_intercept):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    model = ReinforcedLinearRegression(fit_intercept=fit_intercept, mean_weight=0.8).fit(X, y)
    plain = LinearRegression(fit_intercept=fit_intercept).fit(X, y, model.sample_weight_)
    assert_allclose(model.predict(X), plain.predict(X))


@pytest.mark.parametrize("slope", [0, 3])
def test_noiseless_targets_are_fitted_exactly(slope):
    X = np.linspace(0, 1, 40)[:, None]
    y = slope * X[:, 0] + 0.1
    y[::8] = 50
    model = ReinforcedLinearRegression().fit(X, y)
    assert_allclose([model.coef_[0], model.intercept_], [slope, 0.1], atol=1e-9)
    assert_allclose(model.sample_weight_, y != 50, atol=1e-9)


@pytest.mark.parametrize("model", [ReinforcedLinearRegression(), ReinforcedLSSVR()], ids=repr)
def test_regression_does_not_depend_on_units(model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_SAMPLES, 2))
    X, y = add_outliers(X, X @ [1, 2] + rng.normal(size=N_SAMPLES), "cluster", rng)
    expected = model.fit(X, y).predict(X[N_OUTLIERS:])
    X = X * [1e-9, 1e7] + [0, 1e12]
    for unit in (1e-12, 1e12):
        assert_allclose(model.fit(X, unit * y).predict(X[N_OUTLIERS:]) / unit, expected, atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_lssvr(kind):
    errors, rows, grid = [], get_clean_rows(kind), np.linspace(-4, 4, 100)[:, None]
    for rng in np.random.default_rng(0).spawn(2):
        X = rng.uniform(-4, 4, (N_SAMPLES, 1))
        X, y = add_outliers(X, 10 * np.sinc(X[:, 0]) + rng.normal(0, 0.5, N_SAMPLES), kind, rng)
        fits = ReinforcedLSSVR().fit(X, y), ReinforcedLSSVR(mean_weight=1).fit(X[rows], y[rows])
        errors.append([np.abs(f.predict(grid) - 10 * np.sinc(grid[:, 0])).mean() for f in fits])
    assert_near_the_clean_fit(errors, kind)


def test_lssvr_solves_the_weighted_system():
    X, y = np.random.default_rng(0).normal(size=(2, 30, 2))
    model = ReinforcedLSSVR(C=3, gamma=0.5, mean_weight=0.9).fit(X, y[:, 0])
    kernel = rbf_kernel(X / model.feature_scale_, gamma=0.5)
    system = np.pad(kernel + np.diag(1 / (3 * model.sample_weight_)), (0, 1), constant_values=1)
    system[-1, -1] = 0
    expected = np.linalg.solve(system, np.r_[y[:, 0], 0])
    assert_allclose(np.r_[model.dual_coef_, model.intercept_], expected, atol=1e-9)


def test_lssvr_residual_is_independent_of_its_own_weight():
    X, y = np.random.default_rng(0).normal(size=(2, 30, 2))
    model = _KernelRidge(X, y[:, 0])
    model.set_hyperparameters(10, 0.5)
    residuals = [model.fit_residuals(np.where(np.arange(30) == 7, w, 1))[7] for w in (1, 0.1, 0)]
    assert_allclose(residuals, residuals[0])


def test_lssvr_refuses_too_many_samples():
    with pytest.raises(ValueError, match="Nystroem"):
        ReinforcedLSSVR().fit(np.zeros((10_001, 1)), np.zeros(10_001))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("kind", ["none", "leverage", "cluster", "sentinels"])
@pytest.mark.filterwarnings("error")
def test_logistic_regression(kind, n_classes):
    errors, rows = [], get_clean_rows(kind)
    for rng in np.random.default_rng(0).spawn(2):
        y = rng.integers(n_classes, size=N_SAMPLES + 3000)
        X = (2.5 * np.eye(3)[y] + rng.normal(size=(len(y), 3))) * [1e-6, 1, 1e6]
        if kind == "leverage":
            X[:N_OUTLIERS] *= rng.normal(0, 30, (N_OUTLIERS, 3))
        elif kind == "cluster":
            X[:N_OUTLIERS, 1], y[:N_OUTLIERS] = 12, 0
        elif kind == "sentinels":
            X[:N_OUTLIERS, 1] = 1e9
        plain = make_pipeline(StandardScaler(), LogisticRegression())
        fits = (
            ReinforcedLogisticRegression().fit(X[:N_SAMPLES], y[:N_SAMPLES]),
            plain.fit(X[:N_SAMPLES][rows], y[:N_SAMPLES][rows]),
        )
        errors.append([1 - fit.score(X[N_SAMPLES:], y[N_SAMPLES:]) for fit in fits])
    assert_near_the_clean_fit(errors, kind)


def test_a_rare_class_is_not_taken_for_outliers():
    rng = np.random.default_rng(0)
    y = rng.random(1000) < 0.04
    X = rng.normal(size=(1000, 2)) + y[:, None] / 2
    model = ReinforcedLogisticRegression().fit(X, y)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.1)


def test_a_stray_label_does_not_disable_the_reinforcements():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1000)
    X = rng.normal(size=(1000, 2)) + np.outer(y, [5, 0])
    y[:50], y[-1] = 1 - y[:50], 2
    weights = ReinforcedLogisticRegression().fit(X, y).sample_weight_
    assert np.median(weights[:50]) < 0.1 < 0.98 < weights[50:].mean()


def test_missing_labels_get_no_weight():
    X, y = load_wine(return_X_y=True)
    known = np.arange(len(y)) % 5 > 0
    model = ReinforcedLogisticRegression().fit(X, np.where(known, y, np.nan))
    assert not model.sample_weight_[~known].any()
    assert_allclose(model.coef_, ReinforcedLogisticRegression().fit(X[known], y[known]).coef_)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize("kind", ["none", "leverage", "cluster", "sentinels"])
def test_pca(kind, unit):
    errors = []
    for rng in np.random.default_rng(0).spawn(5):
        X = (
            unit
            * add_outliers(
                rng.normal(0, [1] * 8 + [3, 5], (N_SAMPLES, 10)), np.zeros(N_SAMPLES), kind, rng
            )[0]
        )
        fits = ReinforcedPCA(2).fit(X), PCA(2).fit(X[get_clean_rows(kind)])
        errors.append([np.linalg.norm(fit.components_[:, :8]) for fit in fits])
    assert_near_the_clean_fit(errors, kind)


@pytest.mark.parametrize("shape", [(50, 4), (8, 20)])
def test_pca_without_reinforcement_is_pca(shape):
    X = np.random.default_rng(0).normal(size=shape)
    model, plain = ReinforcedPCA(3, mean_weight=1).fit(X), PCA(3).fit(X)
    for name in ("components_", "mean_", "explained_variance_", "explained_variance_ratio_"):
        assert_allclose(getattr(model, name), getattr(plain, name), atol=1e-10)
    scores = model.transform(X)
    assert_allclose(model.inverse_transform(scores), plain.inverse_transform(scores), atol=1e-10)


def test_pca_weights_follow_the_probabilistic_density():
    X = np.random.default_rng(0).normal(0, [3, 1, 1], (2000, 3))
    model = ReinforcedPCA(1, strength=1e7).fit(X)
    X[0] = [0, 6, 0]
    expected = 1e7 * np.exp(PCA(1).fit(X[1:]).score_samples(X[:1])[0])
    assert model.fit(X).sample_weight_[0] == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("routing", [False, True])
def test_wraps_a_pipeline_with_several_targets(routing):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_SAMPLES, 2))
    truth = X * [1, 1000]
    y = truth + rng.normal(0, [0.1, 100], (N_SAMPLES, 2))
    y[:N_OUTLIERS, 0] += 10
    with config_context(enable_metadata_routing=routing):
        model = ReinforcedEstimator(make_pipeline(StandardScaler(), Ridge())).fit(X, y)
    assert (np.abs(model.predict(X) - truth).mean(axis=0) < [0.03, 30]).all()


def test_wraps_a_density():
    X = np.random.default_rng(0).normal(size=(N_SAMPLES, 1))
    X[:5, 0] = [20, 30, 40, 50, 60]
    weights = ReinforcedEstimator(KernelDensity()).fit(X).sample_weight_
    assert weights[:5].max() < 0.05 < 0.95 < weights[5:].mean()


def test_takes_any_likelihood():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_SAMPLES, 1))
    y = rng.poisson(np.exp(1 + X[:, 0] / 2))
    y[:N_OUTLIERS] = 200
    model = ReinforcedEstimator(
        PoissonRegressor(alpha=0),
        log_likelihood=lambda fit, X, y: poisson.logpmf(y, fit.predict(X)),
    )
    assert model.fit(X, y).estimator_.coef_ == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ReinforcedEstimator(KNeighborsRegressor()), "must take sample_weight"),
        (ReinforcedEstimator(LinearSVC()), "Pass log_likelihood"),
        (ReinforcedEstimator(Ridge(), log_likelihood=lambda *_: 0.0), "one number for each"),
    ],
)
def test_unsuitable_estimators_are_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*load_wine(return_X_y=True))


def test_a_wide_class_is_not_taken_for_outliers(data_directory):
    data = np.load(data_directory / "tabular" / "ionosphere.npz")
    assert ReinforcedLogisticRegression().fit(data["X"], data["y"]).sample_weight_.mean() > 0.95
