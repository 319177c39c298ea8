"""Measure NoiseTolerantRSLVQ on the talk's data sets.

python benchmarks/frenay/lvq.py batch DATA_DIRECTORY
python benchmarks/frenay/lvq.py stream DATA_DIRECTORY
python benchmarks/frenay/lvq.py replay DATA_DIRECTORY
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from _tables import flip_labels, load_table
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from sktemporalnoise.lvq import NoiseTolerantRSLVQ

# The talk's accuracy with its noise model at 20% noise, in batch and on a stream.
PUBLISHED_ACCURACY = {
    "breast_tissue": (59.61, 61.7),
    "bupa": (65.06, 69.6),
    "ecoli": (83.23, 84.7),
    "glass": (73.90, 76.5),
    "haberman": (73.02, 74.5),
    "ionosphere": (82.38, 87.3),
    "iris": (94.02, 95.2),
    "parkinsons": (77.22, 80.4),
    "sonar": (73.73, 81.2),
    "vehicle": (75.15, 73.9),
    "vertebral": (79.60, 79.6),
    "votes": (92.04, 93.5),
    "wdbc": (95.14, 94.7),
    "wine": (95.19, 97.4),
}


def score_batch(X, y, X_test, y_test, rate, seed):
    noisy = flip_labels(y, rate, y.max() + 1, np.random.default_rng(seed))
    models = {
        "logistic": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
        "SVC": make_pipeline(StandardScaler(), SVC()),
        "plain": NoiseTolerantRSLVQ(flip_rate=0, random_state=seed),
        "tolerant": NoiseTolerantRSLVQ(random_state=seed),
    }
    scores = {name: model.fit(X, noisy).score(X_test, y_test) for name, model in models.items()}
    return scores | {"rate": models["tolerant"].noise_function_.flip_rate(0).mean()}


def score_stream(X, y, X_test, y_test, rate, seed, *, fresh=True):
    """Draw 10,000 training rows, flipping their labels at each draw or only once."""
    rng, classes, scaler = np.random.default_rng(seed), np.unique(y), StandardScaler().fit(X)
    X, X_test = scaler.transform(X), scaler.transform(X_test)  # Only SGDClassifier needs this.
    models = {
        "SGD": SGDClassifier("log_loss", average=True, random_state=seed),
        "plain": NoiseTolerantRSLVQ(flip_rate=0, random_state=seed),
        "tolerant": NoiseTolerantRSLVQ(random_state=seed),
    }
    fixed_labels = flip_labels(y, rate, len(classes), rng)
    for rows in rng.integers(len(X), size=(20, 500)):
        noisy = flip_labels(y[rows], rate, len(classes), rng) if fresh else fixed_labels[rows]
        for model in models.values():
            model.partial_fit(X[rows], noisy, classes=classes)
    scores = {name: model.score(X_test, y_test) for name, model in models.items()}
    return scores | {"rate": models["tolerant"].noise_function_.flip_rate(0).mean()}


EXPERIMENTS = {
    "batch": score_batch,
    "stream": score_stream,
    "replay": partial(score_stream, fresh=False),
}


def print_table(experiment, data_directory, rate, n_splits):
    rows = []
    for name, talk in PUBLISHED_ACCURACY.items():
        X, y = load_table(name, data_directory)
        splits = StratifiedShuffleSplit(n_splits, test_size=0.3, random_state=0).split(X, y)
        runs = [experiment(X[a], y[a], X[b], y[b], rate, s) for s, (a, b) in enumerate(splits)]
        if not rows:
            print(f"{rate:.0%} noise", *runs[0], "talk at 20%", sep=", ")
        rows.append(
            [
                [*(100 * v for v in run.values()), talk[experiment is not score_batch]]
                for run in runs
            ]
        )
        print(name, *np.mean(rows[-1], axis=0).round(1), sep=", ", flush=True)
    by_split = np.mean(rows, axis=0)
    print("mean", *by_split.mean(axis=0).round(1), sep=", ")
    print("standard error", *(by_split.std(axis=0) / np.sqrt(n_splits - 1)).round(1), sep=", ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("experiment", choices=EXPERIMENTS)
    parser.add_argument("data_directory", type=Path, help="the directory that holds tabular/")
    parser.add_argument("--rate", type=float, default=0.2)
    parser.add_argument("--splits", type=int, default=30)
    args = parser.parse_args()
    print_table(EXPERIMENTS[args.experiment], args.data_directory, args.rate, args.splits)
