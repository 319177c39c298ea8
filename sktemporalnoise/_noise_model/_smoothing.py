"""The smooth fit of Q(t) to counts of true against observed labels.

Each class's flip rate is a logistic spline. Splines of every size, down to a constant, are fitted
and averaged by their marginal likelihood, so the data choose how much detail there is.
"""

import numpy as np
from scipy.special import expit, gammaln, logit, softmax

from .._utils import compile_kernel
from ._grid import TimeGrid

_BASIS_SIZES = (2, 3, 4, 5, 6, 8, 11, 16, 24, 40)
# Prior standard deviations, in log-odds, of a curve's variation and of its drift from start to end.
_AMPLITUDE, _DRIFT = 1.0, 2.0
# With more classes than this, what a label is mistaken for is taken not to change over time.
_MAX_CLASSES_WITH_MOVING_ERRORS = 8


def count_labels(
    posterior: np.ndarray, labels: np.ndarray, knot: np.ndarray, n_knots: int
) -> np.ndarray:
    """Return `counts[k, i, j]`: how many steps at knot k are expected to be i and labelled j.

    Steps whose label is negative, as missing ones are, don't count.
    """
    n_classes = posterior.shape[1]
    counts = np.zeros((n_knots, n_classes, n_classes))
    _accumulate_counts(
        counts, np.asarray(posterior, float), labels.astype(np.intp), knot.astype(np.intp)
    )
    return counts


@compile_kernel
def _accumulate_counts(
    counts: np.ndarray, posterior: np.ndarray, labels: np.ndarray, knot: np.ndarray
) -> None:
    for t in range(len(labels)):
        if labels[t] >= 0:
            for i in range(posterior.shape[1]):
                counts[knot[t], i, labels[t]] += posterior[t, i]


def smooth_noise(counts: np.ndarray, grid: TimeGrid, dispersion: float = 1.0) -> np.ndarray:
    """Fit Q at the grid's knots to the result of `count_labels`.

    `dispersion` is how many steps are worth one independent label: more than 1 when errors come
    in runs.
    """
    counts = counts / dispersion
    wrong = counts * (1 - np.eye(counts.shape[1]))
    rates = _smooth_rates(wrong.sum(axis=2).T, counts.sum(axis=2).T, grid)
    return join_noise(rates.T, _smooth_destinations(wrong, grid))


def join_noise(rates: np.ndarray, destinations: np.ndarray) -> np.ndarray:
    """Return Q from each class's flip rate and the distribution of its wrong labels."""
    rates = rates[..., None]
    return np.asarray((1 - rates) * np.eye(rates.shape[-2]) + rates * destinations)


def split_noise(Q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Invert `join_noise`, keeping every probability strictly between 0 and 1."""
    wrong = (Q + 1e-9) * (1 - np.eye(Q.shape[-1]))
    rates = wrong.sum(axis=-1)
    return rates.clip(max=1 - 1e-9), wrong / rates[..., None]


def scale_flip_rates(Q: np.ndarray, factors: np.ndarray | float) -> np.ndarray:
    """Multiply each true class's flip rate by its factor."""
    rates, destinations = split_noise(Q)
    return join_noise(rates * factors, destinations)


def _smooth_rates(flips: np.ndarray, totals: np.ndarray, grid: TimeGrid) -> np.ndarray:
    """Smooth each class's flip rate, with the other classes' trend as a candidate shape."""
    other_flips, other_totals = flips.sum(axis=0) - flips, totals.sum(axis=0) - totals
    other_levels = _compute_mean_log_odds(other_flips, other_totals)
    others = _smooth_shares(other_flips, other_totals, other_levels, 2.0, grid)
    trends = logit(others) - other_levels[:, None]
    return _smooth_shares(flips, totals, _compute_mean_log_odds(flips, totals), 2.0, grid, trends)


def _compute_mean_log_odds(flips: np.ndarray, totals: np.ndarray) -> np.ndarray:
    return np.asarray(logit((flips.sum(axis=1) + 0.01) / (totals.sum(axis=1) + 1)))


def _smooth_destinations(wrong: np.ndarray, grid: TimeGrid) -> np.ndarray:
    """Estimate what each class is mistaken for, shrinking towards "any other class"."""
    n_classes = wrong.shape[1]
    off_diagonal = ~np.eye(n_classes, dtype=bool)
    if n_classes == 2:
        return off_diagonal.astype(float)
    wrong = wrong[:, off_diagonal].reshape(-1, n_classes, n_classes - 1)
    pooled = wrong.sum(axis=0)
    # A symmetric Dirichlet prior, averaged over its strength.
    prior = np.geomspace(0.05, 5000, 11)[:, None, None]
    total_prior, total = prior * (n_classes - 1), pooled.sum(axis=1, keepdims=True)
    log_marginal = (gammaln(pooled + prior) - gammaln(prior)).sum(axis=(1, 2))
    log_marginal -= (gammaln(total + total_prior) - gammaln(total_prior)).sum(axis=(1, 2))
    shares = np.tensordot(
        softmax(log_marginal), (pooled + prior) / (total + total_prior), 1
    ).ravel()
    if n_classes <= _MAX_CLASSES_WITH_MOVING_ERRORS:
        trials = wrong.sum(axis=2).T.repeat(n_classes - 1, axis=0)
        shares = _smooth_shares(wrong.reshape(len(wrong), -1).T, trials, logit(shares), 0.0, grid).T
    destinations = np.zeros((len(wrong), n_classes, n_classes))
    destinations[:, off_diagonal] = shares
    return destinations / destinations.sum(axis=2, keepdims=True)


def _smooth_shares(
    hits: np.ndarray,
    trials: np.ndarray,
    levels: np.ndarray,
    level_spread: float,
    grid: TimeGrid,
    trends: np.ndarray | None = None,
) -> np.ndarray:
    """Fit a curve to each row of binomial counts, with shape (n_curves, n_knots).

    A priori, a curve's log-odds are its level, give or take `level_spread`, plus nothing, its row
    of `trends`, or a spline. A constant is as likely as all the splines together, so a trend needs
    evidence.
    """
    level, offset = np.full((len(grid), 1), level_spread), levels[:, None]
    log_odds, log_marginal = _fit_logistic(hits, trials, offset, level, offset + 0 * hits)
    fits, log_marginals = [log_odds], [log_marginal]
    if trends is not None:
        design = np.stack(np.broadcast_arrays(level.T, 0.25 * trends), axis=2)
        shared, log_marginal = _fit_logistic(hits, trials, offset + trends, design, offset + trends)
        fits.append(shared)
        log_marginals.append(log_marginal + np.log(0.5))
    drift = _DRIFT * (grid.get_unit_knots()[:, None] - 0.5) * (grid.clock.period is None)
    sizes = np.array([size for size in _BASIS_SIZES if size <= len(grid)])
    priors = sizes**-0.5 / np.sum(sizes**-0.5)
    for size, prior in zip(sizes, priors, strict=True):
        design = np.hstack([level, drift, _AMPLITUDE * grid.make_spline_basis(size)])
        log_odds, log_marginal = _fit_logistic(hits, trials, offset, design, log_odds)
        fits.append(log_odds)
        log_marginals.append(log_marginal + np.log(prior))
    return np.asarray(
        np.einsum("mc,mck->ck", softmax(log_marginals, axis=0), expit(fits)).clip(1e-9, 1 - 1e-9)
    )


def _fit_logistic(
    hits: np.ndarray, trials: np.ndarray, offset: np.ndarray, design: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit log-odds `offset + design @ weights`, with standard normal weights, from `start`.

    Returns them and Laplace's approximation of each curve's log marginal likelihood.
    """
    transposed, log_odds = design.swapaxes(-1, -2), start
    for _ in range(30):
        share = expit(log_odds)
        precision = trials * share * (1 - share)
        hessian = (transposed * precision[:, None]) @ design + np.eye(design.shape[-1])
        working = precision * (log_odds - offset) + hits - trials * share
        weights = np.linalg.solve(hessian, transposed @ working[..., None])
        fitted = offset + (design @ weights)[..., 0]
        step = fitted - log_odds
        largest = np.abs(step).max(axis=1, keepdims=True)
        if largest.max() < 0.2:
            break
        log_odds = log_odds + step / np.maximum(largest / 2, 1)  # Newton's step can overshoot.
    fit = (hits * fitted - trials * np.logaddexp(0, fitted)).sum(axis=1)
    return fitted, fit - ((weights**2).sum(axis=(1, 2)) + np.linalg.slogdet(hessian)[1]) / 2
