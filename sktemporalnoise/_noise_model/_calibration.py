"""Calibrate held-out class scores jointly with constant flip rates."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from scipy.special import softmax

from ._constant import (
    compute_chance_rate,
    compute_destination_weights,
    compute_max_flip_rate,
    make_flip_matrix,
)

# Prior standard deviations of a score's weight, and of a class's flip rate about the mean rate.
_WEIGHT_PRIOR_STD = 10.0
_RATE_PRIOR_STD = 0.05
# The optimiser starts inside the bounds, where every gradient is nonzero.
_INITIAL_WEIGHT, _INITIAL_RATE = 0.5, 0.1


@dataclass(frozen=True, eq=False)
class Calibration:
    """The result of `fit_calibration`.

    Attributes
    ----------
    posterior : ndarray of shape (n_samples, n_classes)
        P(true class | features, observed label).
    noise_matrix : ndarray of shape (n_classes, n_classes)
        P(observed label | true class).
    log_likelihood : ndarray of shape (n_samples,)
        log P(observed label | features).
    """

    posterior: np.ndarray
    noise_matrix: np.ndarray
    log_likelihood: np.ndarray


def fit_calibration(
    scores: np.ndarray,
    labels: np.ndarray,
    flip_rates: np.ndarray | None,
    compute_prior_cost: Callable[[float], tuple[float, float]],
) -> Calibration:
    """Fit P(true class) = softmax(scores @ weights + bias) to the observed labels, through Q.

    Fitting the weights and the rates together keeps underconfident scores from biasing the rates.

    Parameters
    ----------
    scores : ndarray of shape (n_samples, n_classes, n_scores)
        Each must have been computed without its own row's label.
    labels : ndarray of shape (n_samples,)
        The observed class indices.
    flip_rates : ndarray of shape (n_classes,) or None
        The known rates, or None to estimate them.
    compute_prior_cost : callable
        Returns the negative log prior and its derivative at the mean flip rate divided by the
        chance rate. Weak features and heavy noise have similar likelihoods, so a prior is required.
    """
    _, n_classes, n_scores = scores.shape
    if flip_rates is None:
        destinations = compute_destination_weights(np.bincount(labels, minlength=n_classes))
        initial_rates = np.full(n_classes, _INITIAL_RATE)
        rate_bounds = [(1e-6, compute_max_flip_rate(destinations))] * n_classes
    else:
        destinations = np.ones(n_classes)
        initial_rates, rate_bounds = flip_rates, [(rate, rate) for rate in flip_rates]
    chance_rate = compute_chance_rate(destinations)
    # The derivative of Q[c, label] in the rate of class c.
    rate_derivative = (make_flip_matrix(1, n_classes, destinations) - np.eye(n_classes)).T[labels]

    def compute_posterior(parameters: np.ndarray) -> tuple[np.ndarray, Calibration]:
        weights, bias, rates = np.split(parameters, [n_scores, -n_classes])
        prior = softmax(scores @ weights + bias, axis=1) + 1e-100
        Q = make_flip_matrix(rates, n_classes, destinations)
        joint = prior * Q.T[labels]
        likelihood = joint.sum(axis=1)
        return prior, Calibration(joint / likelihood[:, None], Q, np.log(likelihood))

    def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        prior, fit = compute_posterior(parameters)
        weights, rates = parameters[:n_scores] / _WEIGHT_PRIOR_STD, parameters[-n_classes:]
        error, spread = prior - fit.posterior, (rates - rates.mean()) / _RATE_PRIOR_STD
        cost, cost_derivative = (
            compute_prior_cost(rates.mean() / chance_rate) if flip_rates is None else (0, 0)
        )
        penalty = cost + (weights @ weights + spread @ spread) / 2
        penalty_gradient = cost_derivative / (chance_rate * n_classes) + spread / _RATE_PRIOR_STD
        gradient = [
            np.tensordot(error, scores) + weights / _WEIGHT_PRIOR_STD,
            error.sum(axis=0),
            penalty_gradient - np.exp(-fit.log_likelihood) @ (prior * rate_derivative),
        ]
        return penalty - fit.log_likelihood.sum(), np.concatenate(gradient)

    result = minimize(
        compute_loss,
        np.concatenate([np.full(n_scores, _INITIAL_WEIGHT), np.zeros(n_classes), initial_rates]),
        jac=True,
        method="L-BFGS-B",
        bounds=[(0, None)] * n_scores + [(None, None)] * n_classes + rate_bounds,
    )
    return compute_posterior(result.x)[1]


def select_last_near_best(log_likelihoods: ArrayLike, n_errors: float) -> int:
    """Return the index of the last model within `n_errors` standard errors of the best.

    `log_likelihoods` has one row for each model and one column for each held-out label.
    """
    scores = np.asarray(log_likelihoods)
    differences = scores[scores.sum(axis=1).argmax()] - scores
    standard_errors = differences.std(axis=1) / np.sqrt(differences.shape[1])
    return int(np.flatnonzero(differences.mean(axis=1) <= n_errors * standard_errors)[-1])
