"""Noise that is constant in time, with one flip rate for each class."""

from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from .._utils import Interval, StrOptions
from ._function import NoiseFunction

FLIP_RATE_CONSTRAINT = [StrOptions({"auto"}), Interval(Real, 0, 1, closed="left"), "array-like"]

# A class is rare if it has fewer labels than uniform flips at this rate alone would give it.
_REFERENCE_RATE = 0.2
# An estimated rate stays below this fraction of the chance rate, so that classes cannot swap.
_MAX_CHANCE_FRACTION = 0.9


def compute_destination_weights(label_counts: np.ndarray) -> np.ndarray:
    """Return each class's relative probability of receiving a flipped label: 1 unless it is rare.

    Uniform flips would give a rare class more labels than it has, so the likelihood would force
    every flip rate to 0. The square keeps the flips well below the labels that the class has.
    """
    uniform_count = _REFERENCE_RATE * label_counts.sum() / (len(label_counts) - 1)
    return np.asarray(np.clip(label_counts / uniform_count, 1e-6, 1) ** 2)


def compute_chance_rate(destination_weights: np.ndarray) -> float:
    """Return the flip rate at which labels are random, not counting rare classes."""
    return 1 - 1 / max(float(destination_weights.sum()), 2)


def compute_max_flip_rate(destination_weights: np.ndarray) -> float:
    """Return the upper bound of an estimated flip rate."""
    return _MAX_CHANCE_FRACTION * compute_chance_rate(destination_weights)


def make_flip_matrix(
    flip_rates: ArrayLike, n_classes: int, destination_weights: ArrayLike = 1.0
) -> np.ndarray:
    """Return the Q in which each class flips at its rate, by default uniformly to the others."""
    rates = np.broadcast_to(np.asarray(flip_rates, dtype=float), n_classes)[:, None]
    destinations = np.where(np.eye(n_classes, dtype=bool), 0, destination_weights)
    Q: np.ndarray = rates * destinations / destinations.sum(axis=1, keepdims=True)
    np.fill_diagonal(Q, 1 - rates)
    return Q


def estimate_flip_matrix(
    counts: np.ndarray, *, prior_weight: float = 1.0, min_rate: float = 1e-4
) -> np.ndarray:
    """Return the Q with one flip rate for each class that fits some counts: the M-step of EM.

    Parameters
    ----------
    counts : ndarray of shape (n_classes, n_classes)
        The expected number of labels with true class i and observed class j.
    prior_weight : float, default=1.0
        Shrinks each class's rate toward the overall rate, with the weight of this many labels.
    min_rate : float, default=1e-4
        The lower bound of a rate. A rate of 0 is a fixed point of EM.
    """
    totals = counts.sum(axis=1)
    flips = totals - counts.diagonal()
    rates = (flips + prior_weight * flips.sum() / totals.sum()) / (totals + prior_weight)
    weights = compute_destination_weights(counts.sum(axis=0))
    rates = rates.clip(min_rate, compute_max_flip_rate(weights))
    return make_flip_matrix(rates, len(rates), weights)


def read_flip_rates(flip_rate: ArrayLike | str, n_classes: int) -> np.ndarray | None:
    """Return each class's rate from a `flip_rate` parameter, or None if it is to be learned."""
    if isinstance(flip_rate, str):
        return None
    rates = np.asarray(flip_rate, dtype=float)
    if rates.shape not in ((), (n_classes,)) or not ((rates >= 0) & (rates < 1)).all():
        raise ValueError(
            f"flip_rate must be one number in [0, 1), or one for each of the {n_classes} classes; "
            f"got {flip_rate!r}."
        )
    Q = make_flip_matrix(rates, n_classes)
    if ((np.diag(Q) - 1e-12 <= Q).sum(axis=0) > 1).any():
        raise ValueError(
            f"With flip_rate={flip_rate!r}, a label is no more probable under its own class than "
            f"under another. With {n_classes} classes, keep the rate below {1 - 1 / n_classes:.3g}."
        )
    return np.full(n_classes, rates)


def make_constant_noise(flip_rates: ArrayLike, classes: np.ndarray) -> NoiseFunction:
    """Return the constant noise function with one flip rate, or one for each class."""
    return NoiseFunction(make_flip_matrix(flip_rates, len(classes)), classes=classes)
