"""Measure the CPU time and peak memory of the tabular estimators at two sizes, beside a peer.

OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/frenay/speed.py
"""

import time
import tracemalloc
from functools import partial

import numpy as np
from sklearn.decomposition import PCA
from sklearn.feature_selection import SequentialFeatureSelector, mutual_info_classif
from sklearn.linear_model import HuberRegressor, LogisticRegression, Ridge, SGDClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, SVR

from sktemporalnoise import reinforcement
from sktemporalnoise.feature_selection import NoiseTolerantMISelector, noise_tolerant_mutual_info
from sktemporalnoise.lvq import NoiseTolerantRSLVQ
from sktemporalnoise.nonuniform import NonUniformNoiseClassifier

# Our method, a scikit-learn peer, the number of rows and of features, and whether y holds classes.
CASES = [
    (NoiseTolerantRSLVQ(random_state=0).fit, SVC().fit, 4000, 10, True),
    (
        partial(NoiseTolerantRSLVQ().partial_fit, classes=[0, 1]),
        partial(SGDClassifier("log_loss").partial_fit, classes=[0, 1]),
        20_000,
        10,
        True,
    ),
    (NonUniformNoiseClassifier().fit, LogisticRegression().fit, 4000, 10, True),
    (noise_tolerant_mutual_info, mutual_info_classif, 4000, 10, True),
    (
        NoiseTolerantMISelector().fit,
        SequentialFeatureSelector(KNeighborsClassifier(20), direction="backward").fit,
        2000,
        6,
        True,
    ),
    (reinforcement.ReinforcedLinearRegression().fit, HuberRegressor().fit, 10_000, 10, False),
    (reinforcement.ReinforcedLogisticRegression().fit, LogisticRegression().fit, 10_000, 10, True),
    (reinforcement.ReinforcedPCA(2).fit, PCA(2).fit, 10_000, 10, False),
    (reinforcement.ReinforcedEstimator(Ridge()).fit, Ridge().fit, 10_000, 10, False),
    (reinforcement.ReinforcedLSSVR().fit, SVR().fit, 150, 3, False),
]


def make_table(n_rows, n_features, has_classes):
    """Return features, and either labels with 20% flips or targets with heavy-tailed noise."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n_rows)
    X = rng.normal(size=(n_rows, n_features))
    X[:, :3] += 1.5 * y[:, None]
    return X, y ^ (rng.random(n_rows) < 0.2) if has_classes else X[:, 0] + rng.standard_t(2, n_rows)


def measure_seconds(method, table):
    start = time.process_time()
    method(*table)
    return time.process_time() - start


def measure_peak_bytes(method, table):
    tracemalloc.start()
    method(*table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def get_method_name(method):
    method = getattr(method, "func", method)
    owner = f"{type(method.__self__).__name__}." if hasattr(method, "__self__") else ""
    return owner + method.__name__


if __name__ == "__main__":
    print("method, shape, seconds, time at 10x, memory at 10x, peer, its seconds")
    for method, peer, n_rows, n_features, has_classes in CASES:
        small, large = (make_table(n, n_features, has_classes) for n in (n_rows, 10 * n_rows))
        method(*small)  # Compiles the kernels.
        memory_ratio = measure_peak_bytes(method, large) / measure_peak_bytes(method, small)
        seconds = measure_seconds(method, small)
        print(
            f"{get_method_name(method)}, {n_rows} x {n_features}, {seconds:.3f}, "
            f"{measure_seconds(method, large) / seconds:.1f}, {memory_ratio:.1f}, "
            f"{get_method_name(peer)}, {measure_seconds(peer, small):.3f}",
            flush=True,
        )
