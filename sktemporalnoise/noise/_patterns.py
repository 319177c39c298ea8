"""The named shapes of noise, and how a shape is given a mean flip rate."""

import numpy as np
from scipy.special import expit

from .._noise_model import TimeGrid

# In radians per unit of time: one and a half waves.
_FREQUENCY = 9.5
# Flip rates over a time that runs from 0 to 1. Each averages about 0.3, and stays under 0.5.
_CURVES = {
    "constant": lambda u: np.full_like(u, 0.3),
    "exponential": lambda u: 0.49 * np.exp(-1.08 * u),
    "linear": lambda u: 0.49 - 0.38 * u,
    "sigmoid": lambda u: 0.11 + 0.38 * expit(10 * u - 5),
    "sinusoidal": lambda u: 0.295 + 0.195 * np.sin(_FREQUENCY * u),
}
PATTERNS = {*_CURVES, "mixed"}
# The fraction of the distance from the mean rate to chance level that a peak may cover.
_HEADROOM = 0.95
_MIN_DIVISOR = 1e-12


def make_pattern_matrices(pattern: str, grid: TimeGrid, n_classes: int) -> np.ndarray:
    """Return Q at the grid's knots, with errors spread evenly over the other classes."""
    period = grid.clock.period
    u = grid.knots / period if period else grid.get_unit_knots()
    if pattern == "mixed":
        falling, rising = 0.49 * np.exp(-2 * u), 0.25 + 0.24 * expit(10 * u - 5)
        rates = np.where(np.arange(n_classes) < n_classes / 2, falling[:, None], rising[:, None])
    else:
        if period and pattern == "sinusoidal":
            u = u * 2 * np.pi / _FREQUENCY  # One whole wave, so that the cycle's ends meet.
        rates = np.tile(_CURVES[pattern](u)[:, None], n_classes)
    return _set_flip_rates(np.ones((len(grid), n_classes, n_classes)), rates)


def rescale_flip_rates(
    matrices: np.ndarray, counts: np.ndarray, rate: np.ndarray, below_chance: bool
) -> np.ndarray:
    """Give noise a mean flip rate, overall or for each class, on `counts[knot, class]` labels.

    The curves are multiplied by a constant. Where that would take a peak past 1 or, with
    `below_chance`, to chance level, their amplitude about the same mean is reduced.
    """
    curves = 1 - np.einsum("kii->ki", matrices)
    n_classes = curves.shape[1]
    axis = 0 if np.ndim(rate) else None
    counts = np.where(counts.sum(axis=axis) > 0, counts, 1)  # for a class without labels
    mean = np.average(curves, axis=axis, weights=counts)
    chance = 1 - 1 / n_classes
    max_amplitude = np.where(below_chance & (rate < chance), _HEADROOM * (chance - rate), 1 - rate)
    amplitude = curves.max(axis=axis) - mean
    gain = np.minimum(
        rate / np.maximum(mean, _MIN_DIVISOR), max_amplitude / np.maximum(amplitude, _MIN_DIVISOR)
    )
    return _set_flip_rates(matrices, np.clip(rate + gain * (curves - mean), 0, 1))


def _set_flip_rates(matrices: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Set the flip rates. Errors keep their distribution over classes, uniform if undefined."""
    n_classes = rates.shape[1]
    off_diagonal = 1 - np.eye(n_classes)
    Q: np.ndarray = matrices * off_diagonal
    Q += (Q.sum(axis=2, keepdims=True) == 0) * off_diagonal
    Q *= (rates / Q.sum(axis=2))[..., None]
    np.einsum("kii->ki", Q)[:] = 1 - rates
    return Q
