import numpy as np
import pytest

from sktemporalnoise._noise_model._statistics import estimate_dispersion, estimate_random_effects

RNG = np.random.default_rng(0)
RESIDUALS, INFORMATION = RNG.normal(size=(40, 1)), np.ones((40, 1))


def test_a_consistent_difference_between_annotators_is_estimated():
    annotators = np.arange(40) % 4
    effects = np.array([[3], [-1], [-1], [-1]])
    found = estimate_random_effects(RESIDUALS + effects[annotators], INFORMATION, annotators, 4)
    np.testing.assert_allclose(found, effects, atol=0.7)


def test_one_unusual_recording_is_not_its_annotators_habit():
    residuals = RESIDUALS + 50 * (np.arange(40) == 0)[:, None]
    annotators = np.r_[0, 1 + np.arange(39) % 9]
    assert not estimate_random_effects(residuals, INFORMATION, annotators, 10).any()


def test_the_dispersion_of_repeated_values_is_their_run_length():
    assert estimate_dispersion(RNG.normal(size=5000).repeat(6)) == pytest.approx(6, rel=0.15)
