"""Searches and audits spread over a Dask cluster, and give what a serial run gives."""

import os
from unittest import mock

import joblib
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV, KFold
from threadpoolctl import threadpool_info, threadpool_limits

from sktemporalnoise import GRUClassifier, TemporalLabelNoise, TenorClassifier, audit_labels
from sktemporalnoise.datasets import make_hmm_sequences
from sktemporalnoise.metrics import noisy_log_likelihood_scorer

distributed = pytest.importorskip("distributed")

X, y_clean = make_hmm_sequences(12, 10, 3, random_state=0)
y = TemporalLabelNoise("linear", rate=0.2, random_state=0).fit_transform(y_clean)
TINY = {"max_epochs": 2, "n_members": 1, "random_state": 0}


@pytest.fixture(scope="module")
def client():
    # Dask sets thread counts in this process's environment, for its workers to inherit.
    environment = {key: value for key, value in os.environ.items() if "_THREADS" not in key}
    with (
        mock.patch.dict(os.environ, environment, clear=True),
        distributed.LocalCluster(
            host="127.0.0.1", n_workers=2, threads_per_worker=1, dashboard_address=None
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def call_on_one_thread(function):
    """Call a function as a worker would. The number of threads changes the last digits."""
    with threadpool_limits(1):
        return function()


def call_on_cluster(client, function):
    """Call a function under Dask's backend, and check that the workers did some of it."""

    def count_tasks():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    before = count_tasks()
    with joblib.parallel_config("dask", n_jobs=-1):
        result = function()
    assert count_tasks() > before
    return result


def test_a_search_equals_a_serial_one(client):
    def run_search():
        grid, scoring = {"hidden_size": [2, 4]}, noisy_log_likelihood_scorer
        return GridSearchCV(TenorClassifier(**TINY), grid, scoring=scoring, cv=KFold(2)).fit(X, y)

    serial, parallel = call_on_one_thread(run_search), call_on_cluster(client, run_search)
    for key in ("split0_test_score", "split1_test_score"):
        assert np.isfinite(serial.cv_results_[key]).all()
        assert_array_equal(parallel.cv_results_[key], serial.cv_results_[key])
    assert_array_equal(parallel.predict_proba(X), serial.predict_proba(X))


def test_an_audit_equals_a_serial_one(client):
    def run_audit():
        estimator = TenorClassifier(**TINY).set_params(random_state=None)
        return audit_labels(X, y, estimator=estimator, cv=3, random_state=0)

    serial, parallel = call_on_one_thread(run_audit), call_on_cluster(client, run_audit)
    assert_array_equal(parallel.proba, serial.proba)
    assert_array_equal(parallel.suspects, serial.suspects)
    assert_array_equal(np.asarray(parallel.noise_function), np.asarray(serial.noise_function))


def test_a_fit_keeps_to_the_threads_that_it_is_given(client):
    def count_threads(fit):
        if fit:
            GRUClassifier(max_epochs=2, n_members=1).fit(*make_hmm_sequences(4, 10, random_state=0))
        pools = {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}
        return {"torch": torch.get_num_threads(), **pools}

    for counts in client.run(count_threads, True).values():
        assert set(counts.values()) == {1}
    with threadpool_limits(2):  # From the suite's one BLAS thread, a lowered limit would not show.
        assert count_threads(False).items() <= count_threads(True).items()
