"""The noise model: from a classifier's logits to the likelihood of the observed labels.

A sample of true class c is flipped with probability

    base[c, region] + boundary * exp(-(max(margin, 0) / width) ** power)

where the margin is the log-odds of c against its best rival. The first term is distributed as in
`make_flip_matrix`, and the second in proportion to the other classes' probabilities.

The margin is the recalibrated model's own, the power is free, and the classes share `boundary`.
Without any one of these, the fit would move the boundary to wherever the flip rate changes fastest.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax, xlogy

from .._noise_model import (
    compute_chance_rate,
    compute_destination_weights,
    compute_max_flip_rate,
    make_flip_matrix,
)

# Noise resembles a less confident classifier, and one-sided noise a shifted boundary. These priors,
# in nats, resolve the ambiguity in favour of little noise, equal in every class.
_MARGIN_COST = 0.5
_BASE_COST = 2.0
_BOUNDARY_COST = 8.0
_RATE_PRIOR_STD = 0.1
_MAX_BOUNDARY_RATE = 0.5
# A soft bound on base + boundary. Above the chance rate, flips toward the most probable class would
# explain the labels in place of the classifier, and most labels would be reported as wrong.
_EXCESS_RATE_STD = 0.01
# The blocks of the parameter vector are: log(scale), offset, base, boundary,
# log(width / median margin) and log(power / 2).
_LOW_NOISE_START = (0, 0, 0.05, 0, -0.5, 0)
_BOUNDARY_NOISE_START = (1, 0, 0.05, 0.4, -0.5, 0)


@dataclass(frozen=True)
class FlipModel:
    """Flip rates, and the calibration of the logits that was fitted jointly with them."""

    scale: float
    offset: np.ndarray  # (n_classes,)
    base: np.ndarray  # (n_classes, n_regions)
    boundary: float
    width: float  # in uncalibrated logits
    power: float
    destination_weights: np.ndarray  # (n_classes,)

    def predict_proba(self, logits: np.ndarray) -> np.ndarray:
        """Return P(true class | x)."""
        return np.asarray(softmax(self.scale * (logits + self.offset), axis=1))

    def compute_flip_rates(self, logits: np.ndarray, regions: np.ndarray) -> np.ndarray:
        """Return P(flip | x, true class)."""
        margin, best, _ = self.compute_margins(logits)
        proximity = np.exp(-best * margin[:, None] ** self.power)
        return np.asarray(self.base.T[regions] + self.boundary * proximity)

    def compute_joint(
        self, logits: np.ndarray, regions: np.ndarray, labels: np.ndarray
    ) -> np.ndarray:
        """Return P(true class, observed label | x)."""
        onehot, by_base, by_boundary = _linearize_emission(logits, labels, self.destination_weights)
        base = self.base.T[regions]
        boundary = self.compute_flip_rates(logits, regions) - base
        emission = onehot + by_base * base + by_boundary * boundary
        return np.asarray(self.predict_proba(logits) * emission)

    def compute_margins(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the best class's margin in widths, and the best and second classes, one-hot."""
        logits = logits + self.offset
        rows, identity = np.arange(len(logits)), np.eye(len(self.base))
        best = logits.argmax(axis=1)
        top = logits[rows, best]
        logits[rows, best] = -np.inf
        second = logits.argmax(axis=1)
        return (top - logits[rows, second]) / self.width, identity[best], identity[second]


def _linearize_emission(
    logits: np.ndarray, labels: np.ndarray, destination_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return P(observed label | true class) without noise, and its derivatives in the two rates."""
    n_classes = logits.shape[1]
    identity, proba = np.eye(n_classes), softmax(logits, axis=1)
    onehot = labels[:, None] == np.arange(n_classes)
    by_base = (make_flip_matrix(1, n_classes, destination_weights) - identity).T[labels]
    return onehot, by_base, np.where(onehot, -1, proba[onehot][:, None] / (proba @ (1 - identity)))


class _Objective:
    """The negative log posterior of a FlipModel per sample, over a vector of its parameters."""

    def __init__(
        self, logits: np.ndarray, regions: np.ndarray, labels: np.ndarray, n_regions: int
    ) -> None:
        n_classes = logits.shape[1]
        self.logits, self.regions = logits, regions
        self.in_region = (regions == np.arange(n_regions)[:, None]).astype(float)
        self.destinations = compute_destination_weights(np.bincount(labels, minlength=n_classes))
        self.chance_rate = compute_chance_rate(self.destinations)
        self.onehot, self.by_base, self.by_boundary = _linearize_emission(
            logits, labels, self.destinations
        )
        self.median_margin = np.median(np.diff(np.sort(logits, axis=1)[:, -2:])) + 1e-3
        self.block_sizes = [1, n_classes, n_classes * n_regions, 1, 1, 1]

    def unpack_model(self, theta: np.ndarray) -> FlipModel:
        _, offset, base, boundary, _, _ = np.split(theta, np.cumsum(self.block_sizes)[:-1])
        scale, width, power = (np.exp(theta[[0, -2, -1]]) * [1, self.median_margin, 2]).tolist()
        base = base.reshape(len(offset), -1)
        return FlipModel(scale, offset, base, boundary.item(), width, power, self.destinations)

    def __call__(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        model = self.unpack_model(theta)
        proba = model.predict_proba(self.logits)
        margin, best, second = model.compute_margins(self.logits)
        exponent = margin**model.power
        near = self.by_boundary * np.exp(-best * exponent[:, None])
        emission = self.onehot + self.by_base * model.base.T[self.regions] + near * model.boundary
        likelihood = np.einsum("ij,ij->i", proba, emission) + 1e-12

        # Each `by_x` is the derivative of the log-likelihood in x.
        by_emission = proba / likelihood[:, None]
        by_logit = model.scale * (by_emission * emission - proba)
        by_boundary = by_emission * near
        by_exponent = -model.boundary * np.einsum("ij,ij->i", by_boundary, best)
        by_margin = by_exponent * model.power * margin ** (model.power - 1) / model.width
        gradient = np.r_[
            np.vdot(by_logit, self.logits + model.offset),
            by_logit.sum(axis=0) + by_margin @ (best - second),
            (self.in_region @ (by_emission * self.by_base)).T.ravel(),
            by_boundary.sum(),
            -model.power * by_exponent @ exponent,
            by_exponent @ xlogy(exponent, exponent),
        ]
        cost, cost_gradient = self.compute_prior_cost(model, theta)
        n_samples = len(margin)
        return (cost - np.log(likelihood).sum()) / n_samples, (cost_gradient - gradient) / n_samples

    def compute_prior_cost(self, model: FlipModel, theta: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the negative log prior, and its gradient."""
        base = (model.base - model.base.mean(axis=0)).ravel() / _RATE_PRIOR_STD
        gaussian = np.r_[model.offset, base, theta[-2:]]
        confidence = _MARGIN_COST * model.scale * self.median_margin
        noise = _BASE_COST * model.base.mean() + _BOUNDARY_COST * model.boundary
        excess = max(model.base.mean() + model.boundary - self.chance_rate, 0) / _EXCESS_RATE_STD
        gradient = np.r_[
            confidence,
            model.offset,
            base / _RATE_PRIOR_STD + (_BASE_COST + excess / _EXCESS_RATE_STD) / len(base),
            _BOUNDARY_COST + excess / _EXCESS_RATE_STD,
            theta[-2:],
        ]
        return confidence + noise + (gaussian @ gaussian + excess**2) / 2, gradient


def fit_flip_model(
    logits: np.ndarray, noise_model: str, regions: np.ndarray, labels: np.ndarray, n_regions: int
) -> tuple[FlipModel, float]:
    """Return the most probable model, and its penalised log-likelihood per sample.

    With `noise_model="none"`, only the calibration is fitted.
    """
    objective = _Objective(logits, regions, labels, n_regions)
    max_base, max_boundary = compute_max_flip_rate(objective.destinations), 0.0
    starts: list[tuple[float, ...]] = [_LOW_NOISE_START]
    if noise_model == "none":
        max_base = 0
    elif noise_model == "boundary":
        max_base, max_boundary = min(max_base, 1 - _MAX_BOUNDARY_RATE), _MAX_BOUNDARY_RATE
        starts.append(_BOUNDARY_NOISE_START)  # Each start is near a local maximum.
    bounds = [(-3, 3), (-10, 10), (0, max_base), (0, max_boundary), (-2, 0.5), (0, np.log(4))]
    results = [
        minimize(
            objective,
            np.repeat(start, objective.block_sizes),
            jac=True,
            bounds=np.repeat(bounds, objective.block_sizes, axis=0),
            options={"ftol": 1e-7},
        )
        for start in starts
    ]
    best = min(results, key=lambda result: result.fun)
    return objective.unpack_model(best.x), -float(best.fun)
