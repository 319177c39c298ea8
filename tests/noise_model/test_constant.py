import numpy as np
from numpy.testing import assert_allclose

from sktemporalnoise._noise_model import estimate_flip_matrix, make_flip_matrix


def test_flips_are_uniform_over_the_other_classes():
    expected = [[0.8, 0.1, 0.1], [0, 1, 0], [0.2, 0.2, 0.6]]
    assert_allclose(make_flip_matrix([0.2, 0, 0.4], 3), expected)


def test_the_m_step_recovers_the_matrix_from_its_expected_counts():
    Q = make_flip_matrix([0.1, 0.2, 0.3], 3)
    assert_allclose(estimate_flip_matrix(1000 * Q, prior_weight=0), Q)


def test_a_stray_class_receives_no_flips_and_has_the_overall_rate():
    counts = np.array([[800.0, 200, 1], [200, 800, 0], [0, 0, 0]])
    expected = [[0.8, 0.2, 0], [0.2, 0.8, 0], [0.1, 0.1, 0.8]]
    assert_allclose(estimate_flip_matrix(counts), expected, atol=0.002)


def test_estimated_rates_are_positive_and_below_chance():
    assert estimate_flip_matrix(np.eye(2)).min() > 0
    assert estimate_flip_matrix(1 - np.eye(2)).diagonal().min() > 0.5
