"""Measure NoiseTolerantHMM on simulated and real sequences with simulated errors.

python benchmarks/frenay/hmm.py DATA_DIRECTORY [--repeats N]
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from sktemporalnoise import TemporalLabelNoise
from sktemporalnoise.datasets import make_hmm_sequences
from sktemporalnoise.hmm import NoiseTolerantHMM

DATASETS = ["simulated", "har", "har70", "eeg_eye", "sleep"]
METHODS = {
    "supervised": {"noise_model": None},
    "talk": {"feature_weight": 1, "error_persistence": 0},
    "default": {},
}
ERRORS = {"none": {"rate": 0}, "flips": {"rate": 0.3}, "bursts": {"rate": 0.3, "burst": 8}}


def load_dataset(name, data_directory, seed):
    if name == "simulated":
        return make_hmm_sequences(300, 100, 3, n_classes=3, persistence=0.95, random_state=seed)
    stored = np.load(data_directory / "windows" / f"{name}.npz")
    return stored["X"], stored["y"]


def measure_methods(name, errors, data_directory, seed):
    """Return each method's test accuracy, and the default's repair accuracy and flip rate."""
    X, y = load_dataset(name, data_directory, seed)
    X, X_test, y, y_test = train_test_split(X, y, test_size=1 / 3, random_state=seed)
    y_noisy = TemporalLabelNoise("constant", **ERRORS[errors], random_state=seed).fit_transform(y)
    models = {key: NoiseTolerantHMM(**params).fit(X, y_noisy) for key, params in METHODS.items()}
    default = models["default"]
    return {key: model.score(X_test, y_test) for key, model in models.items()} | {
        "repair": np.mean(default.label_posterior(X, y_noisy).argmax(axis=-1) == y),
        "rate": default.noise_function_.flip_rate().mean(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--repeats", type=int, default=2)
    args = parser.parse_args()
    results = pd.DataFrame(
        {"data": name, "errors": errors} | measure_methods(name, errors, args.data_directory, seed)
        for name, errors, seed in product(DATASETS, ERRORS, range(1, args.repeats + 1))
    )
    print((100 * results.groupby(["data", "errors"], sort=False).mean()).round(1).to_csv())
