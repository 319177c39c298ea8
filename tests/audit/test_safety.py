"""The default audit keeps correct labels where nothing identifies an error."""

import numpy as np
import pytest

from sktemporalnoise import audit_labels
from sktemporalnoise.datasets import make_hmm_sequences


@pytest.mark.parametrize("seed", range(4))
def test_a_rare_class_is_kept(seed):
    X, y = make_hmm_sequences(
        30, 100, 2, weights=[0.99, 0.01], variance=0.5, persistence=0.8, random_state=seed
    )
    assert (audit_labels(X, y, random_state=0).labels != y)[y == 1].mean() <= 0.05


def test_uninformative_features_change_nothing_and_say_so():
    _, y = make_hmm_sequences(30, 100, weights=[0.9, 0.1], persistence=0.9, random_state=0)
    X = np.random.default_rng(0).normal(size=(30, 100, 4))
    with pytest.warns(UserWarning, match="no better than the class shares"):
        audit = audit_labels(X, y, random_state=0)
    assert (audit.labels == y).all()
    assert audit.unchecked.mean() > 0.9
    lower, upper = audit.error_rate_bounds
    assert lower < 0.02 < y.mean() - 0.02 < upper


@pytest.mark.parametrize(("gain", "offset"), [(1, 3), (-1, 0)])
def test_a_recording_with_a_sensor_fault_keeps_its_labels(gain, offset):
    X, y = make_hmm_sequences(10, 200, 4, variance=0.2, persistence=0.9, random_state=0)
    X[0] = gain * X[0] + offset
    assert (audit_labels(X, y, random_state=0).labels != y)[0].mean() <= 0.05


def test_expert_events_with_weak_features_are_kept(data_directory):
    stored = np.load(data_directory / "annotated" / "gait.npz")
    X, y = (np.split(stored[k], stored["lengths"].cumsum()[:-1]) for k in ("X", "reference"))
    X = [
        np.log1p(x[: len(x) // 32 * 32].reshape(-1, 32, x.shape[1]).astype(float).std(1)) for x in X
    ]
    y = [labels[31::32] for labels in y]
    audit = audit_labels(X, y, groups=stored["subject"], random_state=0)
    assert np.concatenate(audit.labels)[np.concatenate(y) == 1].mean() > 0.95


@pytest.mark.parametrize("seed", [0, 3])
def test_clean_sleep_stages_are_kept(data_directory, seed):
    stored = np.load(data_directory / "windows" / "sleep.npz")
    masks = [stored["subject"] == subject for subject in np.unique(stored["subject"])]
    X, y = ([np.concatenate(array[mask]) for mask in masks] for array in (stored["X"], stored["y"]))
    audit = audit_labels(X, y, random_state=seed)
    assert (np.concatenate(audit.labels) != np.concatenate(y)).mean() < 0.005
