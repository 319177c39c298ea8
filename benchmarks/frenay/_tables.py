"""The tables and the label noise that the benchmarks share."""

import numpy as np
from sklearn import datasets

BUNDLED = {
    "iris": datasets.load_iris,
    "wdbc": datasets.load_breast_cancer,
    "wine": datasets.load_wine,
}


def load_table(name, data_directory):
    """Return the features and the class indices of a UCI data set."""
    if name in BUNDLED:
        return BUNDLED[name](return_X_y=True)
    data = np.load(data_directory / "tabular" / f"{name}.npz")
    return data["X"].astype(float), np.unique(data["y"], return_inverse=True)[1]


def flip_labels(y, rate, n_classes, rng):
    """Replace each label, with probability `rate`, by another class drawn uniformly."""
    return (y + (rng.random(len(y)) < rate) * rng.integers(1, n_classes, len(y))) % n_classes
