"""The data choose how much detail the smooth Q(t) has."""

import numpy as np
import pytest

from sktemporalnoise._data._times import Clock
from sktemporalnoise._noise_model._grid import TimeGrid
from sktemporalnoise._noise_model._smoothing import join_noise, smooth_noise

STEPS = np.arange(100.0)
GRID = TimeGrid.from_positions(Clock(), STEPS)


def make_symmetric_noise(rate, n_classes=2):
    return join_noise(np.outer(rate, np.ones(n_classes)), (1 - np.eye(n_classes)) / (n_classes - 1))


def fit(Q, n_labels, grid=GRID, seed=0):
    return smooth_noise(np.random.default_rng(seed).multinomial(n_labels, Q).astype(float), grid)


def test_constant_noise_comes_back_flat():
    fits = [fit(make_symmetric_noise(0.3 + 0 * STEPS), 50, seed=seed) for seed in range(10)]
    assert np.median(np.ptp(fits, axis=1)) < 0.01


def test_a_short_spike_is_kept():
    rate = np.where((STEPS >= 40) & (STEPS < 46), 0.45, 0.05)
    estimate = fit(make_symmetric_noise(rate), 100)[:, 0, 1]
    assert estimate[42:44].min() > 0.38
    assert np.abs(estimate - rate).mean() < 0.03


def test_a_rare_class_borrows_the_others_trend():
    Q = make_symmetric_noise(0.25 + 0.2 * np.sin(STEPS / 8), 4)
    assert np.abs(fit(Q, [100, 100, 100, 3]) - Q)[:, 3, 3].mean() < 0.05


def test_what_a_class_is_mistaken_for_may_change():
    Q = make_symmetric_noise(0.3 + 0 * STEPS, 3)
    Q[:, 0, 1], Q[:, 0, 2] = np.linspace(0.3, 0, 100), np.linspace(0, 0.3, 100)
    assert np.abs(fit(Q, 100) - Q)[:, 0].mean() < 0.015


def test_a_cyclic_fit_joins_its_ends():
    grid = TimeGrid.from_positions(Clock("number", 100.0), STEPS)
    estimate = fit(make_symmetric_noise(0.25 + 0.2 * np.sin(2 * np.pi * STEPS / 100)), 20, grid)[
        :, 0, 1
    ]
    assert abs(estimate[0] - estimate[-1]) <= 1.5 * np.abs(np.diff(estimate)).max()


@pytest.mark.parametrize("n_labels", [0, 1, 10**7])
def test_no_labels_or_no_errors_give_a_valid_result(n_labels):
    estimate = fit(make_symmetric_noise(0 * STEPS, 3), n_labels)
    np.testing.assert_allclose(estimate.sum(axis=2), 1)
    assert np.einsum("kii->ki", estimate).min() > (0.98 if n_labels else 0.5)
