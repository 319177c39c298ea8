"""The likelihood of the label chain, its gradient, and its maximum."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from scipy.special import expit, logit

from .._utils import map_tasks
from ._bursts import compute_burst_gradients
from ._label_chain import LONG_PERSISTENCE, MAX_PERSISTENCE, LabelChain
from ._scored_labels import ScoredLabels
from ._smoothing import count_labels, join_noise, split_noise

# The sample that is fitted: its steps, and its steps times the entries of a transition matrix.
_MAX_STEPS, _MAX_ENTRIES = 2**14, 2**21
_INITIAL_STEPS, _INITIAL_ENTRIES = 2**12, 2**19
# Starting (stickiness, score weight) for true labels that are brief, persistent and constant.
_INITIAL_DYNAMICS = (0.0, 1.0), (2.5, 0.3), (5.0, 0.02)
_INITIAL_PERSISTENCE, _INITIAL_CARRY_OVER = 0.8, 0.8
_INITIAL_ITERATIONS, _MAX_ITERATIONS = 5, 50
# Fits within this many nats per step are tied.
_TIE_MARGIN = 0.005
_MIN_SHARD_STEPS = 2**11
_TOLERANCE = 1e-6  # nats per step


class ChainFit(NamedTuple):
    """A maximum of the likelihood."""

    chain: LabelChain
    Q: np.ndarray
    log_likelihood: float  # of the sample, with the log-priors


class ChainLikelihood:
    """The probability of a sample of the labels given the scores, under weak Gaussian priors.

    Parameters
    ----------
    scored : ScoredLabels
        Labelled steps.
    Q : ndarray of shape (n_knots, n_classes, n_classes)
        The initial noise.
    bias_basis : ndarray of shape (n_knots or 1, n_functions)
        Each class's bias is a sum of standard normal multiples of these, in units of the scores.
    rate_basis : ndarray of shape (n_functions, n_knots, n_classes), default=None
        Each class's log-odds of a flip move by standard normal multiples of these.
    """

    def __init__(
        self,
        scored: ScoredLabels,
        Q: np.ndarray,
        bias_basis: np.ndarray,
        rate_basis: np.ndarray | None = None,
    ) -> None:
        n_classes = scored.n_classes
        self.sample = scored.sample_windows(min(_MAX_STEPS, _MAX_ENTRIES // n_classes**2))
        rates, self.destinations = split_noise(Q)
        self.log_odds, self.bias_basis = logit(rates), bias_basis
        self.rate_basis = np.empty((0, *rates.shape)) if rate_basis is None else rate_basis
        self.off_diagonal, self.has_bursts = ~np.eye(n_classes, dtype=bool), True
        # name: (size, prior standard deviation, bounds)
        parameters = {
            "stickiness": (1, 5, (-20, 20)),
            "log_weight": (1, 2, (-7, 4)),
            "change_weight": (1, 1, (-20, 20)),
            "entry_weight": (1, 1, (0, 3)),
            "log_burst": (1, 3, (0, -np.log1p(-MAX_PERSISTENCE))),
            "fresh_share": (1, 0.5, (0, 1)),
            "switches": (self.off_diagonal.sum(), 1, (-20, 20)),
            "biases": (bias_basis.shape[1] * n_classes, 1, (-20, 20)),
            "rates": (len(self.rate_basis) * n_classes, 1, (-20, 20)),
        }
        sizes, *columns = zip(*parameters.values(), strict=True)
        self.prior_std, self.bounds = (np.repeat(column, sizes, axis=0) for column in columns)
        self.splits = np.cumsum(sizes)[5:-1]

    def fit(self, start: LabelChain | None = None) -> ChainFit:
        """Maximise the likelihood.

        A burst of errors resembles a short run of another class, and each explanation is a local
        maximum. So, without a `start`, a short fit begins in each. Long bursts are the cautious
        explanation, so they win a tie.
        """
        if start is not None:
            return self._continue_fit(self._pack_parameters(start))
        independent, bursty = map(self._begin_fit, (0.0, _INITIAL_PERSISTENCE))
        lead = independent.fun - bursty.fun
        if lead > -_TIE_MARGIN and self._unpack_parameters(bursty.x)[0].has_bursts:
            fit = self._continue_fit(bursty.x)
            if fit.chain.persistence > LONG_PERSISTENCE or (lead > 0 and fit.chain.has_bursts):
                return fit
        return self._continue_fit(independent.x)

    def _begin_fit(self, persistence: float) -> OptimizeResult:
        n_steps = min(_INITIAL_STEPS, _INITIAL_ENTRIES // self.off_diagonal.size)
        sample, results = self.sample.sample_windows(n_steps), []
        for stickiness, weight in _INITIAL_DYNAMICS:
            affinity, bias = stickiness * ~self.off_diagonal, np.zeros((1, sample.n_classes))
            chain = LabelChain(affinity, weight, 0, 0, bias, persistence, _INITIAL_CARRY_OVER)
            x = self._pack_parameters(chain)
            results.append(self._minimize_loss(x, sample, _INITIAL_ITERATIONS))
        return min(results, key=lambda result: result.fun)

    def _continue_fit(self, x: np.ndarray) -> ChainFit:
        """Fit until convergence. A chain that starts without bursts stays so, which is faster."""
        self.has_bursts = self._unpack_parameters(x)[0].has_bursts
        result = self._minimize_loss(x, self.sample, _MAX_ITERATIONS)
        return ChainFit(*self._unpack_parameters(result.x), -result.fun * len(self.sample))

    def _minimize_loss(
        self, x: np.ndarray, sample: ScoredLabels, max_iterations: int
    ) -> OptimizeResult:
        options = {"maxiter": max_iterations, "maxcor": 30, "ftol": _TOLERANCE}
        # Two shards, whatever the number of threads, so that the result does not depend on it.
        shards = list(sample.iter_chunks(max(-(-len(sample) // 2), _MIN_SHARD_STEPS)))
        return minimize(
            self._compute_loss, x, (shards,), jac=True, bounds=self.bounds, options=options
        )

    def _pack_parameters(self, chain: LabelChain) -> np.ndarray:
        shape = len(self.bias_basis), self.sample.n_classes
        bias = np.broadcast_to(chain.bias / chain.weight, shape)
        return np.hstack(
            [
                chain.affinity[0, 0],
                np.log(chain.weight),
                chain.change_weight,
                chain.entry_weight,
                -np.log1p(-chain.persistence),
                1 - chain.carry_over,
                chain.affinity[self.off_diagonal],
                np.linalg.lstsq(self.bias_basis, bias)[0].ravel(),
                np.zeros(len(self.rate_basis) * self.sample.n_classes),
            ]
        )

    def _unpack_parameters(self, x: np.ndarray) -> tuple[LabelChain, np.ndarray]:
        scalars, switches, biases, rates = np.split(x, self.splits)
        stickiness, log_weight, change, entry, log_burst, fresh_share = scalars.tolist()
        weight = float(np.exp(log_weight))
        persistence = float(-np.expm1(-log_burst)) if self.has_bursts else 0.0
        affinity, n_classes = stickiness * ~self.off_diagonal, self.sample.n_classes
        affinity[self.off_diagonal] = switches
        bias = weight * self.bias_basis @ biases.reshape(-1, n_classes)
        shift = np.einsum("mki,mi->ki", self.rate_basis, rates.reshape(-1, n_classes))
        Q = join_noise(expit((self.log_odds + shift).clip(-25, 25)), self.destinations)
        return LabelChain(affinity, weight, change, entry, bias, persistence, 1 - fresh_share), Q

    def _compute_loss(self, x: np.ndarray, shards: list[ScoredLabels]) -> tuple[float, np.ndarray]:
        """Return the loss per step and its gradient."""
        fits = map_tasks(partial(self._compute_log_likelihood, *self._unpack_parameters(x)), shards)
        log_likelihood, gradient = map(sum, zip(*fits, strict=True))
        z, n_steps = x / self.prior_std, sum(map(len, shards))
        return (z @ z / 2 - log_likelihood) / n_steps, (z / self.prior_std - gradient) / n_steps

    def _compute_log_likelihood(
        self, chain: LabelChain, Q: np.ndarray, sample: ScoredLabels
    ) -> tuple[float, np.ndarray]:
        """Return the log-likelihood and its gradient, which is a difference of expected counts."""
        potentials, stay = chain.compute_potentials(sample)
        prior = chain.infer_prior(potentials, stay, sample.offsets)
        posterior, ratios = chain.infer_given_labels(potentials, stay, sample, Q, self.has_bursts)

        d_potentials, rates = posterior.states - prior.states, split_noise(Q)[0]
        d_bias = count_labels(d_potentials, sample.labels, sample.knots, len(Q)).sum(axis=2)
        d_bias = d_bias if chain.has_varying_shares else d_bias.sum(axis=0, keepdims=True)
        d_affinity = posterior.transitions.reshape(-1, *Q[0].shape).sum(axis=0) - prior.transitions
        d_reuse, d_rates = np.zeros(Q[0].shape), np.zeros(rates.shape)
        if ratios is not None:
            d_reuse, d_rates = compute_burst_gradients(
                sample.pairs[0], rates, ratios, chain.reuse, posterior.transitions
            )
        counts = count_labels(posterior.states, sample.noisy, sample.knots, len(Q))
        d_rates += counts.sum(axis=2) * (1 - rates) - np.einsum("kii->ki", counts)
        d_carried = d_reuse[self.off_diagonal].sum()
        gradient = np.hstack(
            [
                np.trace(d_affinity),
                chain.weight * _sum_products(d_potentials, sample.scores)
                + _sum_products(d_bias, chain.bias),
                _sum_products(d_potentials, sample.score_changes),
                _sum_products(d_potentials - posterior.stays + prior.stays, sample.log_proba),
                (1 - chain.persistence) * (np.trace(d_reuse) + chain.carry_over * d_carried),
                -chain.persistence * d_carried,
                d_affinity[self.off_diagonal],
                chain.weight * (self.bias_basis.T @ d_bias).ravel(),
                np.einsum("mki,ki->mi", self.rate_basis, d_rates).ravel(),
            ]
        )
        return posterior.log_likelihood.sum() - prior.log_likelihood.sum(), gradient


def _sum_products(a: np.ndarray, b: np.ndarray) -> float:
    """Unlike a BLAS dot product, this gives the same result for any number of threads."""
    return float(np.einsum("ij,ij->", a, b))
