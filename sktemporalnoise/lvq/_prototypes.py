"""The prototypes, and the gradient step that moves them."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from .._utils import compile_kernel

_JITTER = 0.1  # the initial spread of a class's prototypes, in standard deviations
_DECAY_UPDATES = 10_000  # after about this many updates, steps shrink as 1 / sqrt(updates)
_MAX_STEP = 0.5  # as a fraction of the distance to the row, so that no prototype overshoots it
_BANDWIDTH_STEP = 0.002  # the relative change in variance for a unit gradient
_MAX_BANDWIDTH_GRADIENT = 3.0  # bounds the influence of one row
_AVERAGING_ORDER = 4  # the average weights update t by about t ** 3, to forget the initialisation
_MIN_LOGIT = -500.0  # keeps every label's probability positive


@dataclass(eq=False)
class Prototypes:
    """A mixture of equal spherical Gaussians in standardised space, as many for each class.

    Gradient steps move `current`. Predictions use `average`, its mean over recent steps.
    """

    current: np.ndarray  # (n_classes, n_per_class, n_features)
    average: np.ndarray
    variances: np.ndarray  # the current and the average squared bandwidth
    class_means: np.ndarray
    class_counts: np.ndarray
    n_updates: int = 0

    @classmethod
    def initialize_at_origin(
        cls, shape: tuple[int, int, int], bandwidth: float, rng: np.random.Generator
    ) -> Self:
        """Start all prototypes together. With k-means, some would fit clusters of wrong labels."""
        current = _JITTER * rng.standard_normal(shape)
        variances = np.full(2, float(bandwidth) ** 2)
        return cls(current, current.copy(), variances, np.zeros(shape[::2]), np.zeros(shape[0]))

    def track_class_means(self, Z: np.ndarray, labels: np.ndarray) -> None:
        """Translate each class's prototypes by the change in its running mean."""
        counts, sums = _sum_by_class(Z, labels, len(self.class_counts))
        self.class_counts = self.class_counts + counts
        shift = (sums - counts[:, None] * self.class_means) / (self.class_counts[:, None] + 1)
        self.class_means = self.class_means + shift
        self.current, self.average = self.current + shift[:, None], self.average + shift[:, None]
        self.variances = self.variances.copy()  # A loaded model's arrays may be read-only.

    def update_positions(
        self,
        Z: np.ndarray,
        labels: np.ndarray,
        Q: np.ndarray,
        learning_rate: float,
        max_variance: float | None,
    ) -> np.ndarray:
        """Take one gradient step for each row, and return P(true class) from before each step.

        The bandwidth is learned unless `max_variance` is None.
        """
        proba = _ascend_gradient(
            Z,
            labels,
            Q,
            np.flatnonzero(self.class_counts),
            self.current,
            self.average,
            self.variances,
            self.n_updates,
            float(learning_rate),
            max_variance or 0.0,
        )
        self.n_updates += len(Z)
        return proba

    def predict_proba(self, Z: np.ndarray) -> np.ndarray:
        """Return P(true class), which is 0 for a class without any label so far."""
        flat = self.average.reshape(-1, Z.shape[1])
        logits = (Z @ flat.T - (flat**2).sum(axis=1) / 2) / self.variances[1]
        logits = logits.reshape(len(Z), *self.average.shape[:2])
        if self.class_counts.any():
            logits[:, self.class_counts == 0] = -np.inf
        return np.asarray(softmax(logits, axis=(1, 2)).sum(axis=2))


@compile_kernel
def compute_step_decay(n_updates: int) -> float:
    """Return the factor by which steps have shrunk."""
    return 1 / math.sqrt(1 + n_updates / _DECAY_UPDATES)


@compile_kernel
def _sum_by_class(
    Z: np.ndarray, labels: np.ndarray, n_classes: int
) -> tuple[np.ndarray, np.ndarray]:
    counts, sums = np.zeros(n_classes), np.zeros((n_classes, Z.shape[1]))
    for i in range(len(Z)):
        counts[labels[i]] += 1
        for k in range(Z.shape[1]):
            sums[labels[i], k] += Z[i, k]
    return counts, sums


@compile_kernel
def _ascend_gradient(
    Z: np.ndarray,
    labels: np.ndarray,
    Q: np.ndarray,
    seen_classes: np.ndarray,
    current: np.ndarray,
    average: np.ndarray,
    variances: np.ndarray,
    n_updates: int,
    learning_rate: float,
    max_variance: float,
) -> np.ndarray:
    """Ascend the gradient of log P(observed label | x) one row at a time, in place."""
    n_classes, n_per_class, n_features = current.shape
    proba = np.zeros((len(Z), n_classes))
    logits, density = np.empty((2, n_classes, n_per_class))
    for i in range(len(Z)):
        label, variance, max_logit = labels[i], variances[0], -np.inf
        for c in seen_classes:
            for j in range(n_per_class):
                distance = 0.0
                for k in range(n_features):
                    distance += (Z[i, k] - current[c, j, k]) ** 2
                logits[c, j] = -distance / (2 * variance)
                max_logit = max(max_logit, logits[c, j])

        total = total_given_label = 0.0
        for c in seen_classes:
            for j in range(n_per_class):
                density[c, j] = np.exp(max(logits[c, j] - max_logit, _MIN_LOGIT))
                total += density[c, j]
                total_given_label += density[c, j] * Q[c, label]

        # This changes the logits by about `learning_rate`, for any bandwidth and dimension.
        decay = compute_step_decay(n_updates + i)
        step = min(learning_rate * variance / n_features, _MAX_STEP) * decay
        average_step = _AVERAGING_ORDER / (n_updates + i + _AVERAGING_ORDER)
        precision_gradient = 0.0
        for c in seen_classes:
            for j in range(n_per_class):
                proba[i, c] += density[c, j] / total
                gradient = density[c, j] * (Q[c, label] / total_given_label - 1 / total)
                precision_gradient += gradient * (logits[c, j] - max_logit)
                for k in range(n_features):
                    current[c, j, k] += step * gradient * (Z[i, k] - current[c, j, k])
                    average[c, j, k] += average_step * (current[c, j, k] - average[c, j, k])
        if max_variance:
            bounded = min(
                max(precision_gradient, -_MAX_BANDWIDTH_GRADIENT), _MAX_BANDWIDTH_GRADIENT
            )
            change = -_BANDWIDTH_STEP * decay * bounded
            variances[0] = min(variance * (1 + change), max_variance)
            variances[1] += average_step * (variances[0] - variances[1])
    return proba
