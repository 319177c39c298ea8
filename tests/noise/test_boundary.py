import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sktemporalnoise.datasets import make_hmm_sequences
from sktemporalnoise.noise import BoundaryLabelNoise

Y = make_hmm_sequences(6, 40, 1, n_classes=3, persistence=0.7, random_state=0)[1]


def corrupt_labels(y, **params):
    return BoundaryLabelNoise(**{"jitter": 0, "random_state": 0} | params).fit_transform(y)


def make_events(lengths, n_sequences=4000):
    """Return equal sequences whose k-th event has the label k."""
    return np.tile(np.arange(len(lengths)).repeat(lengths), (n_sequences, 1))


def measure_shifts(noisy, y):
    """Return each boundary's shift in the labels of `make_events`, as (n_sequences, n)."""
    labels = np.arange(y.max())[:, None, None]
    return ((noisy <= labels).sum(axis=2) - (y <= labels).sum(axis=2)).T


@pytest.mark.parametrize("lag", [0, 3, -2])
def test_lag_and_given_offsets_shift_each_sequence_and_repeat_its_end_label(lag):
    offsets = np.array([0, 5, -7, 1, 100, -100])
    source = (np.arange(40) - lag - offsets[:, None]).clip(0, 39)
    expected = np.take_along_axis(Y, source, axis=1)
    assert_array_equal(corrupt_labels(Y, lag=lag, offset=offsets), expected)


def test_jitter_is_independent_between_boundaries():
    y = make_events([30, 30, 30])
    shifts = measure_shifts(corrupt_labels(y, jitter=3, lag=2), y)
    assert_allclose(shifts.mean(axis=0), 2, atol=0.15)
    # Rounding adds a variance of 1/12. The tolerance is three standard errors.
    assert_allclose(np.cov(shifts.T), (9 + 1 / 12) * np.eye(2), atol=3 * 9 * np.sqrt(2 / len(y)))


def test_a_sampled_offset_is_shared_by_the_boundaries_of_a_sequence():
    y = make_events([30, 30, 30])
    first, second = measure_shifts(corrupt_labels(y, offset=4), y).T
    assert_array_equal(first, second)
    assert_allclose([first.mean(), first.std()], [0, 4], atol=0.2)


def test_crossed_boundaries_remove_the_event_without_adding_a_lag():
    y = make_events([30, 1, 30])
    noisy = corrupt_labels(y, jitter=4)
    assert (np.diff(noisy) >= 0).all()
    assert 0.4 < (noisy != 1).all(axis=1).mean() < 0.55
    assert abs(measure_shifts(noisy, y).mean()) < 0.15


def test_only_short_events_are_missed_and_they_take_the_previous_label():
    y = make_events([2, 6, 5, 9])
    noisy = corrupt_labels(y, miss_rate=0.3, max_missed_length=5)
    missed = (noisy != y).any(axis=1)
    assert missed.mean() == pytest.approx(0.3, abs=0.02)
    assert (noisy[missed] == np.where(y[0] == 2, 1, y[0])).all()


def test_missing_labels_are_not_boundaries():
    y = np.array([[np.nan, 0, np.nan, 0, 1, 1, np.nan, 1, 1]])
    assert_array_equal(corrupt_labels(y, miss_rate=1, max_missed_length=4), y)
    assert_array_equal(corrupt_labels(y, lag=2), [[np.nan, 0, np.nan, 0, 0, 0, np.nan, 1, 1]])


@pytest.mark.parametrize("offset", [[1, 2], [np.nan] * 6])
def test_invalid_offsets_raise(offset):
    with pytest.raises(ValueError, match="each of the 6 sequences"):
        corrupt_labels(Y, offset=offset)
