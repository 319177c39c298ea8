"""Measure NonUniformNoiseClassifier against a uniform noise model and against none.

python benchmarks/frenay/nonuniform.py simulated
python benchmarks/frenay/nonuniform.py forest
python benchmarks/frenay/nonuniform.py real DATA_DIRECTORY
"""

import argparse
from pathlib import Path

import numpy as np
from _tables import load_table
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sktemporalnoise.noise import NonUniformLabelNoise
from sktemporalnoise.nonuniform import NonUniformNoiseClassifier

LOGISTIC = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
PATTERNS = ["random", "truncated", "exponential", "boundary", "quadrant"]
SYMMETRIC = [("random", 0), *[(pattern, 0.15) for pattern in PATTERNS]]
ONE_SIDED = [(pattern, [0.25, 0]) for pattern in PATTERNS]


def make_gaussians(n_samples, gap):
    rng = np.random.default_rng(2027)
    y = rng.integers(2, size=n_samples)
    return rng.normal(size=(n_samples, 5)) + gap / 2**0.5 * np.outer(y, [1, 0, 1, 0, 0]), y


def compare_models(estimator, tables, train_size, noises, n_seeds):
    """Print means over the tables and seeds, on held-out samples with clean labels."""
    print("noise, accuracy and log loss (none / uniform / non-uniform), flip rate error (last two)")
    for pattern, rate in noises:
        runs = [
            score_models(estimator, *table, train_size, pattern, rate, seed)
            for table in tables
            for seed in range(100, 100 + n_seeds)
        ]
        row = "{:.1f} / {:.1f} / {:.1f}, {:.2f} / {:.2f} / {:.2f}, {:.2f} / {:.2f}"
        print(f"{pattern} {rate}, {row.format(*np.mean(runs, axis=0))}", flush=True)


def score_models(estimator, X, y, train_size, pattern, rate, seed):
    X, X_test, y, y_test = train_test_split(
        X, y, train_size=train_size, stratify=y, random_state=seed
    )
    noise = NonUniformLabelNoise(pattern, rate=rate, random_state=seed)
    kinds = ["uniform", "quadrant" if pattern == "quadrant" else "boundary"]
    models = [NonUniformNoiseClassifier(estimator, noise_model=kind) for kind in kinds]
    X, y = noise.fit_resample(X, y)
    fits = [model.fit(X, y) for model in [clone(estimator), *models]]
    truth, rows = noise.flip_probability(X_test, y_test), np.arange(len(y_test))
    return [
        *[100 * fit.score(X_test, y_test) for fit in fits],
        *[log_loss(y_test, fit.predict_proba(X_test).clip(1e-4, 1 - 1e-4)[:, 1]) for fit in fits],
        *[np.abs(fit.flip_rate(X_test)[rows, y_test] - truth).mean() for fit in fits[1:]],
    ]


def run_simulated():
    for n_train, gap in [(2000, 4), (300, 2)]:
        print(f"{n_train} samples, {gap} standard deviations apart")
        compare_models(LOGISTIC, [make_gaussians(10_000, gap)], n_train, SYMMETRIC + ONE_SIDED, 5)


def run_forest():
    compare_models(
        RandomForestClassifier(30, random_state=0), [make_gaussians(5000, 3)], 600, SYMMETRIC, 3
    )


def run_real(data_directory):
    names = ["bupa", "haberman", "ionosphere", "parkinsons", "sonar", "votes"]
    tables = [load_table(name, data_directory) for name in names]
    compare_models(LOGISTIC, tables, 0.7, SYMMETRIC + ONE_SIDED[:1], 3)


if __name__ == "__main__":
    commands = {
        "simulated": run_simulated,
        "forest": run_forest,
        "real": lambda: run_real(args.data_directory),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=commands)
    parser.add_argument("data_directory", type=Path, nargs="?", help="holds tabular/; for real")
    args = parser.parse_args()
    commands[args.command]()
