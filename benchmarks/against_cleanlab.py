"""Time the default TenorClassifier against cleanlab's whole procedure, on the same noisy labels.

python benchmarks/against_cleanlab.py --data synth --data my_windows.npz
"""

import argparse
import time

import numpy as np
from _data import add_data_option, read_datasets
from _methods import Cleanlab
from _report import format_rst_table

from sktemporalnoise import TemporalLabelNoise, TenorClassifier
from sktemporalnoise.datasets import make_hmm_sequences


def measure_method(method, data, seed):
    """Return the seconds of a fit, the milliseconds of a prediction and the accuracy in %."""
    X, y, X_test, y_test = data.split("random", seed)
    y_noisy = TemporalLabelNoise(random_state=seed).fit_transform(y)
    start = time.perf_counter()
    model = method(random_state=seed).fit(X, y_noisy)
    fitted = time.perf_counter()
    model.predict(X_test)
    predicted = time.perf_counter()
    return fitted - start, 1000 * (predicted - fitted), 100 * model.score(X_test, y_test)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    parser.add_argument("--seeds", type=int, default=1)
    args = parser.parse_args(argv)
    datasets, methods = read_datasets(args.data), (TenorClassifier, Cleanlab)
    for method in methods:  # Imports and compiled code load before the clock starts.
        method(random_state=0).fit(*make_hmm_sequences(10, 10, 2, random_state=0))
    rows = [["Data", "Fit, s", "Predict, ms", "Accuracy, %"]]
    for data in datasets:
        runs = [
            [measure_method(method, data, seed) for method in methods] for seed in range(args.seeds)
        ]
        pairs = np.median(runs, axis=0).T
        rows.append([data.name, *(f"{ours:.1f} / {theirs:.1f}" for ours, theirs in pairs)])
    print(format_rst_table(f"TenorClassifier / cleanlab, the median of {args.seeds} seed(s)", rows))


if __name__ == "__main__":
    main()
