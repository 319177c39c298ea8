"""Detection of clock offsets, and its false positive rate."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from sktemporalnoise import TemporalLabelNoise, audit_labels
from sktemporalnoise.datasets import make_hmm_sequences
from sktemporalnoise.noise import BoundaryLabelNoise


def make_sequences(seed, variance=0.3, n_steps=600):
    return make_hmm_sequences(
        12, n_steps, 3, persistence=0.93, variance=variance, random_state=seed
    )


def delay_sequences(y, offsets):
    return BoundaryLabelNoise(jitter=0, offset=offsets).fit_transform(y)


def flip_labels(y, rate, burst, seed):
    noise = TemporalLabelNoise("constant", rate=rate, burst=burst, random_state=seed)
    return noise.fit_transform(y)


def audit_offsets(X, y, variance=0.3, flip_rate=0.0):
    """Return the offsets against the exact per-step probabilities of labels with `flip_rate`."""
    distances = np.square(X[:, :, None] - np.arange(2)[:, None]).sum(axis=3)
    proba = flip_rate + (1 - 2 * flip_rate) * softmax(-distances / (2 * variance), axis=2)
    return audit_labels(None, y, pred_probs=proba).offsets


@pytest.mark.parametrize("n_shifted", [1, 2, 3])
def test_shifted_sequences_do_not_raise_their_own_threshold(n_shifted):
    X, y = make_sequences(1)
    expected = 5 * (np.arange(12) < n_shifted)
    audit = audit_labels(
        X, delay_sequences(y, expected), estimator=LogisticRegression(), random_state=0
    )
    assert_array_equal(audit.offsets, expected)
    assert_array_equal(audit.labels[:, :-5], y[:, :-5])


@pytest.mark.parametrize("n_shifted", [1, 3, 9])
@pytest.mark.parametrize("offset", [2, -5, 30])
def test_small_and_large_offsets_are_found_in_few_or_many_sequences(n_shifted, offset):
    X, y = make_sequences(1)
    expected = offset * (np.arange(12) < n_shifted)
    assert_array_equal(audit_offsets(X, delay_sequences(y, expected)), expected)


@pytest.mark.parametrize("burst", [1, 8])
def test_offsets_are_found_in_flipped_labels(burst):
    X, y = make_sequences(2, n_steps=2000)
    expected = 5 * (np.arange(12) < 3)
    y = delay_sequences(flip_labels(y, 0.1, burst, 0), expected)
    assert_array_equal(audit_offsets(X, y, flip_rate=0.1), expected)


def test_a_sequence_with_random_labels_does_not_mask_an_offset():
    X, y = make_sequences(3)
    expected = 5 * (np.arange(12) == 0)
    y = delay_sequences(y, expected)
    y[5] = np.random.default_rng(0).integers(2, size=600)
    assert_array_equal(audit_offsets(X, y), expected)


@pytest.mark.parametrize("variance", [0.3, 4], ids=["strong features", "weak features"])
@pytest.mark.parametrize(("rate", "burst"), [(0, 1), (0.25, 1), (0.25, 8)])
def test_false_offsets_are_absent_from_clean_labels_and_rare_under_flips(variance, rate, burst):
    false_offset_count = 0
    for seed in range(20):
        X, y = make_sequences(seed, variance)
        offsets = audit_offsets(X, flip_labels(y, rate, burst, seed), variance, rate)
        false_offset_count += np.count_nonzero(offsets)
    # Of 240 sequences. The significance test has a small but nonzero false positive rate.
    assert false_offset_count <= (1 if rate else 0)
