"""Measure the reinforced estimators against plain and robust ones, with 15% of gross outliers.

python benchmarks/frenay/reinforcement.py simulated
python benchmarks/frenay/reinforcement.py real DATA_DIRECTORY
"""

import argparse
from pathlib import Path

import numpy as np
from _tables import load_table
from sklearn.base import clone
from sklearn.datasets import load_diabetes
from sklearn.decomposition import PCA
from sklearn.linear_model import (
    HuberRegressor,
    LinearRegression,
    LogisticRegression,
    RANSACRegressor,
)
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sktemporalnoise.reinforcement import (
    ReinforcedLinearRegression,
    ReinforcedLogisticRegression,
    ReinforcedLSSVR,
    ReinforcedPCA,
)

OUTLIER_SHARE = 0.15
KINDS = ["none", "targets", "one-sided", "leverage", "cluster"]
# The first of each group is the plain model, which also gives the fit on the clean samples.
LINEAR = {
    "plain": LinearRegression(),
    "L1": ReinforcedLinearRegression(),
    "L2": ReinforcedLinearRegression(penalty="l2"),
    "Huber": HuberRegressor(),
    "RANSAC": RANSACRegressor(random_state=0),
}
KERNEL = {"plain": ReinforcedLSSVR(mean_weight=1), "L1": ReinforcedLSSVR()}
LOGISTIC = {
    "plain": make_pipeline(StandardScaler(), LogisticRegression()),
    "L1": ReinforcedLogisticRegression(),
}
COMPONENTS = {"plain": PCA(2), "L1": ReinforcedPCA(2)}


def add_outliers(X, y, kind, rng):
    """Return copies in which the first rows are outliers, and how many those are."""
    X, y, n = X.copy(), y.copy(), 0 if kind == "none" else int(OUTLIER_SHARE * len(X))
    labels = y.dtype.kind == "i"
    if kind == "targets" and labels:
        y[:n] = (y[:n] + rng.integers(1, y.max() + 1, n)) % (y.max() + 1)
    elif kind == "targets":
        y[:n] += 10 * y.std() * rng.normal(size=n)
    elif kind == "one-sided":
        y[:n] += y.std() * rng.uniform(5, 10, n)
    elif kind == "leverage":
        X[:n] += 10 * X.std(axis=0) * rng.normal(size=X[:n].shape)
    elif kind == "cluster" and labels:  # labelled 0, far beyond class 1
        first, second = X[y == 0].mean(axis=0), X[y == 1].mean(axis=0)
        X[:n], y[:n] = second + 5 * (second - first) + 0.3 * (X[:n] - X.mean(axis=0)), 0
    elif kind == "cluster":
        direction = rng.normal(size=X.shape[1])
        shift = 10 * X.std(axis=0) * direction / np.abs(direction).max()
        X[:n] = X.mean(axis=0) + shift + 0.3 * (X[:n] - X.mean(axis=0))
        y[:n] = y.mean() - 10 * y.std() + 0.3 * (y[:n] - y.mean())
    return X, y, n


def compare_models(name, models, draw_task, kinds=KINDS, n_seeds=20):
    """Print each model's mean error over that of the plain model on the clean samples alone."""
    errors = np.zeros((len(kinds), len(models) + 1))
    for row, kind in zip(errors, kinds, strict=True):
        for rng in np.random.default_rng(2027).spawn(n_seeds):
            X, y, error = draw_task(rng)
            X, y, n = add_outliers(X, y, kind, rng)
            fits = [clone(model).fit(X, y) for model in models.values()]
            row += [error(fit) for fit in [*fits, clone(models["plain"]).fit(X[n:], y[n:])]]
    print(f"{name}: {', '.join(kinds)}")
    for model, ratios in zip(models, (errors / errors[:, -1:]).T, strict=False):
        print(f"  {model}, " + ", ".join(f"{ratio:.2f}" for ratio in ratios), flush=True)


def make_regression_task(n_samples, n_features, distribution="normal", function=None):
    def draw_task(rng):
        X = getattr(rng, distribution)(size=(n_samples + 1000, n_features))
        truth = function(X) if function else X @ rng.choice([-2, -1, 1, 2], n_features)
        y = truth[:n_samples] + rng.normal(size=n_samples)
        test, truth = X[n_samples:], truth[n_samples:]
        return X[:n_samples], y, lambda fit: np.mean((fit.predict(test) - truth) ** 2) ** 0.5

    return draw_task


def make_subspace_task(n_samples, n_features):
    def draw_task(rng):
        axes = np.linalg.qr(rng.normal(size=(n_features, n_features)))[0]
        X = rng.normal(0, [5, 3] + [1] * (n_features - 2), (n_samples, n_features)) @ axes
        return X, np.zeros(n_samples), lambda fit: np.linalg.norm(fit.components_ @ axes[2:].T)

    return draw_task


def make_held_out_task(X, y, test_size):
    def draw_task(rng):
        A, B, a, b = train_test_split(X, y, test_size=test_size, random_state=rng.integers(2**31))
        if y.dtype.kind == "i":
            return A, a, lambda fit: 1 - fit.score(B, b)
        return A, a, lambda fit: np.mean((fit.predict(B) - b) ** 2) ** 0.5

    return draw_task


def run_simulated():
    for shape in [(50, 2), (300, 5), (1000, 30), (300, 5, "lognormal")]:
        compare_models(f"linear {shape}", LINEAR, make_regression_task(*shape))
    wave = make_regression_task(200, 2, "uniform", lambda X: 10 * np.sin(6 * X[:, 0]) * X[:, 1])
    compare_models("kernel", KERNEL, wave, n_seeds=5)
    rng = np.random.default_rng(2027)
    y = rng.integers(2, size=5000)
    X = rng.normal(size=(5000, 5)) + 1.5 * y[:, None]
    kinds = ["none", "targets", "leverage", "cluster"]
    compare_models("logistic", LOGISTIC, make_held_out_task(X, y, 4700), kinds, n_seeds=10)
    for shape in [(300, 10), (100, 100)]:
        compare_models(
            f"PCA {shape}",
            COMPONENTS,
            make_subspace_task(*shape),
            ["none", "leverage", "cluster"],
            10,
        )


def run_real(data_directory):
    compare_models(
        "diabetes", LINEAR, make_held_out_task(*load_diabetes(return_X_y=True), 0.3), n_seeds=10
    )
    for name in ["bupa", "glass", "ionosphere", "parkinsons", "vertebral"]:
        task = make_held_out_task(*load_table(name, data_directory), 0.3)
        compare_models(name, LOGISTIC, task, ["none", "targets", "leverage", "cluster"], n_seeds=10)


if __name__ == "__main__":
    commands = {"simulated": run_simulated, "real": lambda: run_real(args.data_directory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=commands)
    parser.add_argument("data_directory", type=Path, nargs="?", help="holds tabular/; for real")
    args = parser.parse_args()
    commands[args.command]()
