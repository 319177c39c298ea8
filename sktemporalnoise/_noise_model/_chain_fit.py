"""Fit the label chain, and Q(t) with it, to a classifier's scores on held-out steps."""

from dataclasses import replace

import numpy as np
from scipy.special import logit

from ._anchors import estimate_initial_noise
from ._chain_likelihood import ChainFit, ChainLikelihood
from ._grid import TimeGrid
from ._identification import MIN_SHARE, assess_classes
from ._label_chain import LabelChain
from ._scored_labels import ScoredLabels
from ._smoothing import count_labels, join_noise, scale_flip_rates, smooth_noise, split_noise
from ._statistics import sum_by_index

_N_SPLINES = 8
# The class shares are taken to follow time if it explains this much of the predictions' variance.
_MIN_EXPLAINED_VARIANCE = 0.05
_SAMPLE_SIZE = 2**15
# The initial flip rate where a trend in the class shares has been mistaken for noise.
_MAX_RATE_UNDER_VARYING_SHARES = 0.1
# The gain in log-likelihood, plus one for each class, at which noise is significant: about the 1%
# point of a likelihood-ratio test. Real labels never follow the chain exactly, which adds a gain
# for each step.
_MIN_GAIN, _MIN_GAIN_PER_STEP = 4, 2.5e-4
# A share of a flip rate above this is not worth refitting the chain for.
_FULL_SHARE = 0.8


def fit_chain(
    scored: ScoredLabels, Q: np.ndarray, grid: TimeGrid, start: LabelChain | None = None
) -> LabelChain:
    """Fit the chain, given Q at each knot."""
    bias_basis = _make_bias_basis(grid, start is not None and start.has_varying_shares)
    return ChainLikelihood(scored.drop_missing(), Q, bias_basis).fit(start).chain


def fit_chain_and_noise(
    scored: ScoredLabels,
    Q: np.ndarray | None,
    grid: TimeGrid,
    start: LabelChain | None = None,
    *,
    is_tested: bool = False,
) -> tuple[LabelChain, np.ndarray]:
    """Fit the chain and the supported Q at each knot, from a rough Q or else from the anchors.

    The flip rates trade off against the chain's parameters, so a few coefficients that move them
    are optimised together with those. An M-step over all labels then re-estimates the curves.
    If `is_tested`, Q has passed the significance test on these labels already. `start` is an
    earlier fit to the same labels, whose errors were not bursty.
    """
    scored = scored.drop_missing()
    rates, destinations = split_noise(estimate_initial_noise(scored, grid) if Q is None else Q)
    splines, level = _make_splines(grid), np.ones(rates.shape)
    # A rough Q has the right shape, unless it has taken a trend in the class shares for noise.
    if shares_vary := _detect_varying_shares(scored, splines):
        rates = level * rates.mean(axis=0).clip(max=_MAX_RATE_UNDER_VARYING_SHARES)
    trend = logit(rates) - logit(rates).mean(axis=0)
    narrow_basis = np.array([(1.0 if Q is None else 0.3) * level, 0.3 * trend])
    wide_basis = np.array([2 * level, *(splines.T[..., None] * level)])
    Q, bias_basis = join_noise(rates, destinations), _make_bias_basis(grid, shares_vary)
    is_wide = shares_vary or start is not None
    fit = ChainLikelihood(scored, Q, bias_basis, wide_basis if is_wide else narrow_basis).fit(start)
    if not (is_wide or fit.chain.is_bursty):
        fit = ChainLikelihood(scored, fit.Q, bias_basis, wide_basis).fit(fit.chain)
    posterior = fit.chain.compute_posterior(scored, fit.Q)
    counts = count_labels(posterior, scored.noisy, scored.knots, len(grid))
    Q = _prevent_class_swap(smooth_noise(counts, grid, fit.chain.dispersion))
    return _keep_supported_noise(scored, fit._replace(Q=Q), grid, is_tested)


def shrink_unsupported_noise(
    scored: ScoredLabels, Q: np.ndarray, grid: TimeGrid
) -> tuple[LabelChain, np.ndarray]:
    """Fit the chain to an estimate of Q, and return it with the supported part of that Q."""
    scored = scored.drop_missing()
    fit = ChainLikelihood(scored, Q, _make_bias_basis(grid, False)).fit()
    return _keep_supported_noise(scored, fit, grid)


def restrict_chain(
    scored: ScoredLabels, chain: LabelChain, Q: np.ndarray, grid: TimeGrid
) -> LabelChain:
    """Return the chain whose posterior blames the labels only for the identified part of Q."""
    assessment = assess_classes(scored, chain, Q)
    share = assessment.compute_identified_share(chain.persistence)
    if ((share < _FULL_SHARE) & (assessment.rate > MIN_SHARE)).any():
        refitted = fit_chain(scored, scale_flip_rates(Q, share), grid, chain)
        chain = replace(refitted, persistence=chain.persistence)
    return replace(chain, identified_share=share)


def _keep_supported_noise(
    scored: ScoredLabels, fit: ChainFit, grid: TimeGrid, is_tested: bool = False
) -> tuple[LabelChain, np.ndarray]:
    assessment, is_significant = assess_classes(scored, fit.chain, fit.Q), True
    if not (is_tested or assessment.is_separable.all()):
        bias_basis = _make_bias_basis(grid, fit.chain.has_varying_shares)
        clean = replace(scored, trusted=np.ones(len(scored), dtype=bool))
        start = replace(fit.chain, persistence=0.0, carry_over=1.0)
        null = ChainLikelihood(clean, fit.Q, bias_basis)
        threshold = _MIN_GAIN + scored.n_classes + _MIN_GAIN_PER_STEP * len(null.sample)
        is_significant = fit.log_likelihood - null.fit(start).log_likelihood > threshold
    share = assessment.compute_supported_share(is_significant, fit.chain.persistence)
    if (share > _FULL_SHARE).all():
        return fit.chain, fit.Q
    Q = scale_flip_rates(fit.Q, share)
    return fit_chain(scored, Q, grid, fit.chain), Q


def _make_splines(grid: TimeGrid) -> np.ndarray:
    return grid.make_spline_basis(min(_N_SPLINES, len(grid)))


def _make_bias_basis(grid: TimeGrid, shares_vary: bool) -> np.ndarray:
    return 4 * _make_splines(grid) if shares_vary else np.full((1, 1), 2.0)


def _detect_varying_shares(scored: ScoredLabels, splines: np.ndarray) -> bool:
    """Return whether some classes are more frequent at some times, as sleep is at night.

    In the labels that looks like a trend in the noise. The features show it whatever the noise.
    """
    sample = scored.sample_windows(_SAMPLE_SIZE)
    proba = np.exp(sample.log_proba)
    proba -= proba.mean(axis=0)
    sums = splines.T @ sum_by_index(proba, sample.knots, len(splines))
    gram = splines.T * np.bincount(sample.knots, minlength=len(splines)) @ splines
    explained = (sums * np.linalg.lstsq(gram, sums)[0]).sum()  # by a regression on the splines
    chance = (splines.shape[1] - 1) / sample.first.sum()
    return bool(explained > (_MIN_EXPLAINED_VARIANCE + chance) * np.square(proba).sum())


def _prevent_class_swap(Q: np.ndarray) -> np.ndarray:
    """Mix in the identity until, on average, each label is most probable under its own class."""
    mean = Q.mean(axis=0)
    lead = np.where(np.eye(len(mean)), -1, mean - np.diag(mean)).max()
    return Q if lead < 0 else (Q + (lead + 1e-6) * np.eye(len(mean))) / (1 + lead + 1e-6)
