"""Audits of several annotators, of shifted labels, and of what to review."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from sktemporalnoise import TemporalLabelNoise, audit_labels
from sktemporalnoise.datasets import make_hmm_sequences
from sktemporalnoise.noise import BoundaryLabelNoise

X, Y = make_hmm_sequences(30, 200, 2, n_classes=3, variance=0.3, persistence=0.93, random_state=0)
PROBA = softmax(-np.square(X[:, :, None] - np.arange(3)[:, None]).sum(axis=3) / 0.6, axis=2)


def flip_labels(rate, seed, burst=4):
    return TemporalLabelNoise("constant", rate=rate, burst=burst, random_state=seed).fit_transform(
        Y
    )


def delay_labels(y, n_steps):
    return y[..., (np.arange(y.shape[-1]) - n_steps).clip(0, y.shape[-1] - 1)]


@pytest.mark.parametrize("pred_probs", [None, PROBA], ids=["no features", "features"])
def test_the_consensus_beats_the_vote_and_rates_each_annotator(pred_probs):
    rates = {"al": 0.05, "bo": 0.2, "cy": 0.4}
    labels = np.dstack([flip_labels(rate, seed) for seed, rate in enumerate(rates.values())])
    y = [pd.DataFrame(columns, columns=list(rates)) for columns in labels]
    audit = audit_labels(None, y, pred_probs=pred_probs)
    vote = np.eye(3)[labels].sum(axis=2).argmax(axis=2)
    assert (np.array(audit.labels) != Y).mean() < 0.7 * (vote != Y).mean()
    table = audit.to_frame("annotators")
    assert table["annotator"].tolist() == ["cy", "bo", "al"]
    assert (table["n_labels"] == Y.size).all()
    assert_allclose(table["error_rate"], [0.4, 0.2, 0.05], atol=0.05)
    assert_allclose(table["recall_1"], [0.6, 0.8, 0.95], atol=0.08)
    assert audit.noise_functions["cy"].flip_rate().mean() == pytest.approx(0.4, abs=0.06)


def test_a_copied_annotator_is_not_a_second_vote():
    y = flip_labels(0.2, 0)
    single, copied = (audit_labels(None, v, pred_probs=PROBA) for v in (y, np.dstack([y, y])))
    assert (copied.labels != Y).mean() < (single.labels != Y).mean() + 0.02


def test_a_careless_annotator_is_found_without_overlap():
    annotators = np.arange(30) % 3
    y = np.where(annotators[:, None] == 0, flip_labels(0.6, 0), flip_labels(0.03, 1))
    audit = audit_labels(None, y, pred_probs=PROBA, annotators=annotators)
    assert (audit.labels != Y).mean() < 0.3 * (y != Y).mean()
    assert audit.to_frame("annotators")["annotator"][0] == 0


def test_memory_follows_the_labels_present():
    rng, peaks = np.random.default_rng(0), []
    for n_annotators in (4, 4, 200):  # The first only compiles.
        y = np.full((*Y.shape, n_annotators), -1, dtype=np.int8)
        for sequence, labels in enumerate(np.dstack([flip_labels(0.1, s) for s in range(2)])):
            y[sequence][:, rng.choice(n_annotators, 2, replace=False)] = labels
        tracemalloc.start()
        audit = audit_labels(None, y, pred_probs=PROBA, missing_label=-1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert (audit.labels == Y).mean() > 0.97
    assert peaks[2] < 2 * peaks[1]


def test_clock_offsets_are_reported_and_corrected():
    offsets = np.zeros(30, dtype=int)
    offsets[[2, 7]] = 9, -6
    y = np.array([delay_labels(row, offset) for row, offset in zip(Y, offsets, strict=True)])
    audit = audit_labels(X, y, estimator=LogisticRegression(), random_state=0)
    assert_array_equal(audit.offsets, offsets)
    assert_array_equal(audit.labels[:, 9:-9], Y[:, 9:-9])


@pytest.mark.parametrize("burst", [1, 8])
def test_noise_that_changes_over_time_is_not_an_offset(burst):
    y = TemporalLabelNoise("linear", rate=0.3, burst=burst, random_state=0).fit_transform(Y)
    assert not audit_labels(None, y, pred_probs=PROBA).offsets.any()


def test_doubt_is_higher_near_a_boundary_of_the_labels():
    y = BoundaryLabelNoise(jitter=2, random_state=0).fit_transform(Y)
    doubt = audit_labels(None, y, pred_probs=PROBA).doubt[:, 1:]
    is_boundary = np.diff(y) != 0
    assert doubt[is_boundary].mean() > 2 * doubt[~is_boundary].mean()


def test_a_shared_lag_is_corrected_given_trusted_labels():
    trusted = np.random.default_rng(0).random((30, 20)).repeat(10, axis=1) < 0.15
    y = np.where(trusted, Y, delay_labels(Y, 3))
    audit = audit_labels(X, y, trusted=trusted, random_state=0)
    assert np.median(audit.offsets) == 3
    assert (audit.labels != Y).mean() < 0.3 * (y != Y).mean()


def test_an_annotators_lag_is_reported():
    y = np.dstack([flip_labels(0.02, 0), flip_labels(0.02, 1), delay_labels(Y, 2)])
    table = audit_labels(None, y).to_frame("annotators").sort_values("annotator")
    assert table["lag"].tolist() == [0, 0, 2]


def test_verifying_only_the_most_doubtful_labels_does_not_harm_the_others():
    X, y_true = make_hmm_sequences(60, 500, 1, variance=0.1, persistence=0.98, random_state=0)
    y = BoundaryLabelNoise(jitter=3, random_state=0).fit_transform(y_true)
    first = audit_labels(X, y, estimator=LogisticRegression(), random_state=0)
    trusted = first.doubt > np.quantile(first.doubt, 0.98)
    labels = np.ma.dstack([y, np.ma.masked_array(y_true, ~trusted)])
    trusted = np.dstack([np.zeros_like(trusted), trusted])
    second = audit_labels(
        X, labels, estimator=LogisticRegression(), trusted=trusted, random_state=0
    )
    assert (second.labels != y_true).sum() < (first.labels != y_true).sum()


def test_reviewing_the_selected_runs_beats_random_review():
    y, rng = flip_labels(0.2, 0, burst=20), np.random.default_rng(0)
    selected = np.zeros(Y.shape, dtype=bool)
    for run in audit_labels(None, y, pred_probs=PROBA).select_for_review(200):
        selected[run["sequence"], run["start"] : run["stop"]] = True
    assert 150 < selected.sum() <= 200
    n_errors = [
        (audit_labels(None, np.where(mask, Y, y), pred_probs=PROBA, trusted=mask).labels != Y).sum()
        for mask in (selected, rng.permutation(selected.ravel()).reshape(Y.shape))
    ]
    assert n_errors[0] < 0.8 * n_errors[1]
