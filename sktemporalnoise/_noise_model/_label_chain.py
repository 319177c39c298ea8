"""A chain over the true labels, which combines a classifier's scores with the observed labels.

The prior of a path of true labels is a conditional random field. Each step adds the affinity of its
class with the previous one, the class's bias at that time, and multiples of its score and of that
score's change. The first step of a run adds a multiple of its log-probability too, since entering a
class takes more evidence than staying in it.

The observed labels follow Q(t), and their errors may persist (see `_bursts`). So a neighbour's
label counts as evidence only as far as true labels persist and errors don't.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._data import MISSING, LabelledSteps
from .._markov import ChainPosterior, run_forward_backward
from ._bursts import compute_reuse_ratios
from ._function import NoiseFunction
from ._grid import TimeGrid
from ._scored_labels import ScoredLabels
from ._smoothing import scale_flip_rates, split_noise
from ._stepwise import compute_stepwise_posterior

# Errors that outlast a dozen labels resemble a classifier that is wrong, and beyond some thirty
# cannot be told from one.
LONG_PERSISTENCE, MAX_PERSISTENCE = 0.92, 0.97
# Below this, the persistence is within its estimation error of 0.
_NEGLIGIBLE_PERSISTENCE = 0.02
# How often a classifier is taken to be confidently wrong, where the chain cannot tell.
_MISPREDICTION_RATE = 0.003
# The most entries of transition or noise matrices that are held at once.
MAX_ENTRIES = 2**20


@dataclass(frozen=True, eq=False)
class LabelChain:
    """The chain's parameters, apart from Q(t)."""

    affinity: np.ndarray  # (n_classes, n_classes)
    weight: float
    change_weight: float
    entry_weight: float
    bias: np.ndarray  # (n_knots, n_classes), or one row for all times
    persistence: float
    carry_over: float  # the share of the persistence that survives a change of the true class
    identified_share: np.ndarray | float = 1.0  # of each true class's flip rate
    long_persistence: float = LONG_PERSISTENCE  # above it, the posterior is overconfident

    @property
    def dispersion(self) -> float:
        """How many labels tell as much about the flip rates as one independent label would."""
        return (1 + self.persistence) / (1 - self.persistence)

    @property
    def has_bursts(self) -> bool:
        """Whether errors persist at all. If not, one transition matrix serves all steps."""
        return self.persistence >= _NEGLIGIBLE_PERSISTENCE

    @property
    def is_bursty(self) -> bool:
        """Whether labels say so little that each refit of Q to their posterior only flattens it."""
        return self.dispersion > 2

    @property
    def has_varying_shares(self) -> bool:
        """Whether the class shares follow time, so that the bias has a row for each knot."""
        return len(self.bias) > 1

    @property
    def reuse(self) -> np.ndarray:
        """The probability of reusing the last draw, for each previous and present true class."""
        return self.persistence * np.where(np.eye(len(self.affinity)), 1, self.carry_over)

    def compute_posterior(
        self, scored: ScoredLabels, Q: np.ndarray, score_scale: float | None = None
    ) -> np.ndarray:
        """Return the probability of each true class at each step, given Q at each knot.

        Errors persist from label to label, so the labelled steps are inferred first, on their own.
        The chain is overconfident if errors last long, and about classes whose noise
        is not identified. Given the `score_scale` that calibrates the scores, no label is then
        doubted more than its own step doubts it.
        """
        labelled, Q = scored.drop_missing(), scale_flip_rates(Q, self.identified_share)
        chunks = labelled.iter_chunks(MAX_ENTRIES // Q[0].size) if self.has_bursts else [labelled]
        states = [
            self.infer_given_labels(*self.compute_potentials(chunk), chunk, Q, self.has_bursts)[
                0
            ].states
            for chunk in chunks
        ]
        posterior = np.concatenate([np.empty((0, scored.n_classes)), *states])
        is_overconfident = np.full(scored.n_classes, self.persistence > self.long_persistence)
        is_overconfident |= np.less(self.identified_share, 0.5)
        if score_scale is not None and is_overconfident.any():
            stepwise = compute_stepwise_posterior(labelled, Q, score_scale, _MISPREDICTION_RATE)
            given = np.arange(len(labelled)), labelled.labels
            limited = is_overconfident[posterior.argmax(axis=1)] & (
                stepwise[given] > posterior[given]
            )
            posterior[limited] = stepwise[limited]
        return self.fill_unlabelled(scored, posterior)

    def fill_unlabelled(self, scored: ScoredLabels, posterior: np.ndarray) -> np.ndarray:
        """Extend the posterior of the labelled steps to all steps."""
        if len(posterior) == len(scored):
            return posterior
        labelled, (potentials, stay) = scored.labels != MISSING, self.compute_potentials(scored)
        potentials[labelled] = np.log(posterior + 1e-30)
        states = self.infer_prior(potentials, stay, scored.offsets).states
        states[labelled] = posterior
        return states

    def predict_proba(self, scored: ScoredLabels) -> np.ndarray:
        """Return the probability of each true class given the scores alone."""
        return self.infer_prior(*self.compute_potentials(scored), scored.offsets).states

    def compute_potentials(self, scored: ScoredLabels) -> tuple[np.ndarray, np.ndarray]:
        """Return each step's log-potentials in the prior, and its factors for staying."""
        potentials = self.entry_weight * scored.log_proba
        stay = np.exp(-potentials)
        potentials += self.weight * scored.scores
        potentials += self.change_weight * scored.score_changes
        potentials += self.bias.take(scored.knots, axis=0, mode="clip")
        return potentials, stay

    def infer_prior(
        self, potentials: np.ndarray, stay: np.ndarray, offsets: np.ndarray
    ) -> ChainPosterior:
        """Infer the true labels without the observed ones."""
        start = np.ones(len(self.affinity))
        return run_forward_backward(potentials, start, np.exp(self.affinity), offsets, stay=stay)

    def infer_given_labels(
        self,
        potentials: np.ndarray,
        stay: np.ndarray,
        scored: ScoredLabels,
        Q: np.ndarray,
        has_bursts: bool = True,
    ) -> tuple[ChainPosterior, np.ndarray | None]:
        """Infer the true labels of labelled steps. With bursts, also return the reuse ratios."""
        log_emissions = potentials + scored.compute_likelihoods(Q, log=True)
        if not has_bursts:
            return self.infer_prior(log_emissions, stay, scored.offsets), None
        pairs, pair_index = scored.pairs
        ratios = compute_reuse_ratios(pairs, *split_noise(Q))
        affinity, start = np.exp(self.affinity), np.ones(len(self.affinity))
        transitions = ratios * (affinity * self.reuse)
        transitions += affinity * (1 - self.reuse)
        chain = start, transitions, scored.offsets, pair_index, stay
        return run_forward_backward(log_emissions, *chain), ratios


def infer_true_labels(
    scores: np.ndarray,
    data: LabelledSteps,
    chain: LabelChain,
    noise: NoiseFunction,
    score_scale: float,
) -> np.ndarray:
    """Return the posterior of new data, given a chain fitted on the grid of `noise`."""
    grid = TimeGrid.from_positions(data.clock, data.positions, MAX_ENTRIES // scores.shape[1] ** 2)
    bias = chain.bias.take(noise._grid.find_nearest_knots(grid.knots), axis=0, mode="clip")
    scored, Q = ScoredLabels.from_steps(scores, data, grid), noise._evaluate_at(grid.knots)
    return replace(chain, bias=bias).compute_posterior(scored, Q, score_scale)
