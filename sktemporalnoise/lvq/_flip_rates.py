"""Estimate a stream's flip rates by online EM, from predictions that precede each label."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._noise_model import Calibration, estimate_flip_matrix
from .._utils import compile_kernel
from ._prototypes import compute_step_decay

_INITIAL_RATE = 0.2  # for balanced classes; 0 would be a fixed point of EM
_INITIAL_WINDOW = 1000  # rows in the moving average; it lengthens as the step size decays
_PRIOR_WEIGHT = 200  # shrinks each class's rate toward the overall rate, in rows


@dataclass(eq=False)
class FlipRates:
    """The sufficient statistics of online EM."""

    joint: np.ndarray  # the moving average of P(true class, observed label)
    count: int = 0

    @classmethod
    def from_label_counts(cls, label_counts: np.ndarray) -> Self:
        """Assume that some labels were redrawn from the class shares, which preserves them."""
        n_classes = len(label_counts)
        shares = (label_counts + 1) / (label_counts.sum() + n_classes)
        redrawn = _INITIAL_RATE / (1 - 1 / n_classes)
        return cls((1 - redrawn) * np.diag(shares) + redrawn * np.outer(shares, shares))

    @classmethod
    def from_calibration(cls, fit: Calibration) -> Self:
        """Continue from the rates that were fitted to a table."""
        return cls(fit.posterior.mean(axis=0)[:, None] * fit.noise_matrix, len(fit.posterior))

    def estimate_matrix(self) -> np.ndarray:
        """Return Q: the M-step."""
        return estimate_flip_matrix(max(self.count, 1) * self.joint, prior_weight=_PRIOR_WEIGHT)

    def update_statistics(self, proba: np.ndarray, labels: np.ndarray) -> None:
        """Add a block of rows to the moving average: the E-step."""
        self.count += len(labels)
        joint = _count_expected_labels(proba, labels, self.estimate_matrix()) / len(labels)
        step = -np.expm1(-len(labels) * compute_step_decay(self.count) / _INITIAL_WINDOW)
        self.joint = self.joint + step * (joint - self.joint)


def compute_beta_prior_cost(relative_rate: float) -> tuple[float, float]:
    """Return the negative log of a Beta(3, 3) prior, and its derivative.

    It favours intermediate rates, because underestimating the rate costs more accuracy.
    """
    rest = 1 - relative_rate
    return -2 * np.log(relative_rate * rest), 2 / rest - 2 / relative_rate


@compile_kernel
def _count_expected_labels(proba: np.ndarray, labels: np.ndarray, Q: np.ndarray) -> np.ndarray:
    """Return the expected number of rows with each true class and observed label."""
    counts = np.zeros(Q.shape)
    for i, label in enumerate(labels):
        likelihood = 0.0
        for c in range(len(Q)):
            likelihood += proba[i, c] * Q[c, label]
        for c in range(len(Q)):
            counts[c, label] += proba[i, c] * Q[c, label] / likelihood
    return counts
