"""The objective that the networks and Q(t) are trained to minimise."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ._losses import gather_rows, invert_noise
from ._noise import FixedNoise

# Bounds the gradient towards a singular Q, where the log-determinant is minus infinity.
_RIDGE = 1e-4
# Determinants are slow. Each batch takes this many, and successive batches cycle through the knots.
_DETERMINANTS_PER_BATCH = 8

# Maps the arguments `targets` and `is_cross_entropy` of `compute_step_losses` to the batch's loss.
type RiskFunction = Callable[[Tensor, bool], Tensor]


class Targets(NamedTuple):
    """The labels of a batch."""

    rows: Tensor  # knot * n_classes + label, where a trusted label has the knot after the last
    weights: Tensor  # each step's weight in the batch's loss; 0 where the label is missing
    posterior: Tensor | None  # if known, the probability of each true class


class Objective(nn.Module):
    """``volume_weight * volume(Q) + multiplier * R + penalty / 2 * R**2``, for a corrected loss R.

    The defaults give R. With a `penalty`, `AugmentedLagrangian` increases it and `multiplier`.
    Q's parameters get a gradient in every `update_interval`-th batch, at `learning_rate`.
    """

    table: Tensor
    inverse_table: Tensor | None

    def __init__(
        self,
        noise: nn.Module,
        *,
        correction: str = "forward",
        volume: str = "logdet",
        volume_weight: float = 0.0,
        penalty: float = 0.0,
        learning_rate: float = 0.0,
        update_interval: int = 1,
    ) -> None:
        super().__init__()
        self.noise, self.correction, self.learning_rate = noise, correction, learning_rate
        self.volume, self.volume_weight = volume, volume_weight
        self.multiplier, self.penalty = 1.0, penalty
        self.update_interval, self.n_batches, self.risk = update_interval, 0, 0.0
        self.is_fixed = isinstance(noise, FixedNoise)
        table = _make_table(noise()).detach()
        inverse = invert_noise(table.mT) if correction == "backward" else None
        self.register_buffer("table", table, persistent=False)
        self.register_buffer("inverse_table", inverse, persistent=False)

    def forward(self, compute_risk: RiskFunction, targets: Targets) -> Tensor:
        """Return the objective or, in evaluation mode, the labels' negative log-likelihood.

        Given a posterior of the true labels, return its cross-entropy instead.
        """
        if targets.posterior is not None:
            return compute_risk(targets.posterior, True)
        if self.training and self.inverse_table is not None:
            return compute_risk(gather_rows(self.inverse_table, targets.rows), True)
        if not self.training:
            table = self.table if self.is_fixed else _make_table(self.noise())
            return compute_risk(gather_rows(table, targets.rows), False)
        table, volume = self.table, None
        if not self.is_fixed and self.n_batches % self.update_interval == 0:
            Q = self.noise()
            table, volume = _make_table(Q), self._compute_volume(Q)
            self.table = table.detach()
        risk = compute_risk(gather_rows(table, targets.rows), False)
        self.risk, self.n_batches = risk.item(), self.n_batches + 1
        objective = risk * (self.multiplier + self.penalty / 2 * risk) if self.penalty else risk
        return objective if volume is None else objective.add(volume, alpha=self.volume_weight)

    def _compute_volume(self, Q: Tensor) -> Tensor:
        if self.volume == "frobenius":
            return Q.square().sum(dim=(1, 2)).sqrt().mean()
        stride = -(-len(Q) // _DETERMINANTS_PER_BATCH)
        Q = Q[self.n_batches // self.update_interval % stride :: stride]
        gram = Q.mT @ Q + _RIDGE * torch.eye(Q.shape[-1]).to(Q)
        return gram.logdet().mean() / 2


def _make_table(Q: Tensor) -> Tensor:
    """Return P(label | true class), indexed by knot, label and class, and then the identity."""
    return torch.cat([Q.mT, torch.eye(Q.shape[-1]).to(Q)[None]])
