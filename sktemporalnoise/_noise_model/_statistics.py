"""Statistics of labels that are correlated in time and within recordings."""

import numpy as np
from scipy.special import fdtri
from scipy.stats import rankdata

_MAX_STEPS = 2**17
# The significance levels of an F-test on values and of one on their ranks. The second keeps a
# single unusual recording from passing for its annotator's habit.
_LEVELS = (0.01, 0.05)


def estimate_dispersion(residuals: np.ndarray) -> float:
    """Return how many steps are worth one independent step: the autocorrelation time.

    The sum over lags stops at the first autocovariance that is not positive.
    """
    residuals = residuals[:_MAX_STEPS]
    size = 2 << len(residuals).bit_length()
    covariances = np.fft.irfft(np.abs(np.fft.rfft(residuals, size)) ** 2)[: len(residuals)]
    n_lags = np.argmax(np.append(covariances, 0) <= 0)
    return float(1 + 2 * covariances[1:n_lags].sum() / covariances[0]) if n_lags else 1.0


def sum_by_index(values: np.ndarray, index: np.ndarray, size: int) -> np.ndarray:
    """Return the sum of the rows of `values` for each value of `index` below `size`."""
    return np.column_stack([np.bincount(index, column, size) for column in values.T])


def estimate_random_effects(
    residuals: np.ndarray, information: np.ndarray, annotators: np.ndarray, n_annotators: int
) -> np.ndarray:
    """Return how far each annotator's `residuals / information` departs from the mean.

    Both inputs have a row for each independent unit, such as a recording, and any columns. This is
    a one-way random-effects analysis of each column: the effects are shrunk towards 0, and are 0
    unless the annotators differ significantly more than the units of one annotator do.
    """
    present, index = np.unique(annotators, return_inverse=True)
    effects = np.zeros((n_annotators, residuals.shape[1]))
    if not 1 < len(present) < len(annotators):
        return effects
    information = information + 1e-9
    residuals = residuals - information * residuals.sum(axis=0) / information.sum(axis=0)
    means, totals, between, within = _analyze_variance(residuals, information, index)
    mean_total = totals.sum(axis=0) - (totals**2).sum(axis=0) / totals.sum(axis=0)
    variance = (between - within).clip(min=0) * (len(present) - 1) / (mean_total + 1e-12)

    z_scores, n_tests = residuals / np.sqrt(information), max(residuals.shape[1] - 1, 1)
    for values, level in zip((z_scores, rankdata(z_scores, axis=0)), _LEVELS, strict=True):
        *_, signal, noise = _analyze_variance(values - values.mean(axis=0), 0 * values + 1, index)
        threshold = fdtri(len(present) - 1, len(index) - len(present), 1 - level / n_tests)
        variance *= signal > threshold * noise
    effects[present] = means * variance / (variance + within / totals)
    return effects


def _analyze_variance(
    residuals: np.ndarray, weights: np.ndarray, index: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each group's mean and weight, and the mean squares between and within groups.

    The `residuals` are weighted already, and sum to 0.
    """
    n_groups = int(index.max()) + 1
    totals = sum_by_index(weights, index, n_groups)
    means = sum_by_index(residuals, index, n_groups) / totals
    within = (np.square(residuals - weights * means[index]) / weights).sum(axis=0)
    between = (totals * means**2).sum(axis=0) / (n_groups - 1)
    return means, totals, between, within / (len(index) - n_groups) + 1e-12
