"""Count the threads that work during a cross-validation, serially and with two workers.

Run it with no ``*_NUM_THREADS`` variable set: python benchmarks/parallel.py
"""

import time
from contextlib import contextmanager

import joblib
import numpy as np
import psutil
import torch
from distributed import Client, LocalCluster
from sklearn.model_selection import KFold, cross_validate
from threadpoolctl import threadpool_info

from sktemporalnoise import TemporalLabelNoise, TenorClassifier
from sktemporalnoise.datasets import make_hmm_sequences
from sktemporalnoise.metrics import noisy_log_likelihood_scorer


def get_thread_seconds():
    return {t.id: t.user_time + t.system_time for t in psutil.Process().threads()}


class ProfiledClassifier(TenorClassifier):
    """Records how the CPU time of its fit is shared among the threads of its process."""

    def fit(self, X, y):
        before = get_thread_seconds()
        super().fit(X, y)
        self.seconds_ = [now - before.get(key, 0) for key, now in get_thread_seconds().items()]
        return self


def compute_scores(model, X, y):
    return {
        "likelihood": noisy_log_likelihood_scorer(model, X, y),
        "torch": torch.get_num_threads(),
        "pools": max(pool["num_threads"] for pool in threadpool_info()),
        "busy": sum(model.seconds_) / max(model.seconds_),
    }


@contextmanager
def start_dask():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        LocalCluster(host="127.0.0.1", **options) as cluster,
        Client(cluster),
        joblib.parallel_config("dask", n_jobs=-1),
    ):
        yield


def main():
    X, y = make_hmm_sequences(400, 100, random_state=0)
    y = TemporalLabelNoise("linear", rate=0.3, random_state=0).fit_transform(y)
    model = ProfiledClassifier(max_epochs=3, n_members=1, random_state=0)
    backends = {
        "serial": joblib.parallel_config,
        "loky": lambda: joblib.parallel_config("loky", n_jobs=2),
        "dask": start_dask,
    }
    print("backend  torch  BLAS/OpenMP  busy threads  seconds  largest change in a score")
    serial = None
    for name, backend in backends.items():
        with backend():
            cross_validate(model, X[:8], y[:8], cv=KFold(4))  # Workers import, and load kernels.
            start = time.perf_counter()
            found = cross_validate(model, X, y, scoring=compute_scores, cv=KFold(4))
            seconds = time.perf_counter() - start
        serial = found["test_likelihood"] if serial is None else serial
        print(
            f"{name:8} {found['test_torch'].max():5.0f} {found['test_pools'].max():12.0f} "
            f"{found['test_busy'].max():13.2f} {seconds:8.1f}  "
            f"{np.abs(found['test_likelihood'] - serial).max():.1e}"
        )


if __name__ == "__main__":
    main()
