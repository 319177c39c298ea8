"""Estimate each row's true class, and the flip rates, from the labels of the other rows."""

import numpy as np
from scipy import linalg, sparse

from .._noise_model import (
    Calibration,
    compute_chance_rate,
    compute_destination_weights,
    fit_calibration,
    make_flip_matrix,
)
from ._neighbors import MAX_PART_ROWS, compute_normal_scores

_RIDGE_ALPHA = 10.0  # in rows; keeps the leave-one-out regression stable on wide tables
_AMPLIFICATION_COST = 0.5  # nats
_MIN_EVIDENCE = 5.0  # nats; irrelevant features seldom gain as much by chance


def count_voters(n_samples: int) -> int:
    """Return how many neighbours vote on a row's class."""
    return int(2 * np.sqrt(min(n_samples, MAX_PART_ROWS)))


def fit_memberships(
    Z: np.ndarray, neighbors: np.ndarray, labels: np.ndarray, flip_rates: np.ndarray | None
) -> Calibration:
    """Calibrate leave-one-out scores. If they are uninformative, return the observed labels."""
    label_counts = np.bincount(labels)
    onehot = np.eye(len(label_counts))[labels]
    # Votes saturate at the edge of the data, which resembles flips; the regressions do not.
    scores = [
        _compute_vote_scores(neighbors, onehot),
        _compute_ridge_scores(Z, onehot),
        _compute_ridge_scores(Z**2, onehot),
    ]
    fit = fit_calibration(np.stack(scores, axis=-1), labels, flip_rates, _compute_prior_cost)
    evidence = (fit.log_likelihood - np.log(label_counts / len(labels))[labels]).sum()
    if flip_rates is None:
        chance_rate = compute_chance_rate(compute_destination_weights(label_counts))
        evidence -= _compute_prior_cost((1 - fit.noise_matrix.diagonal().mean()) / chance_rate)[0]
    if evidence > _MIN_EVIDENCE:
        return fit
    # Correcting for flips would only amplify sampling noise.
    Q = make_flip_matrix(0 if flip_rates is None else flip_rates, len(label_counts))
    return Calibration(onehot, Q, fit.log_likelihood)


def _compute_prior_cost(relative_rate: float) -> tuple[float, float]:
    """Penalise a rate by the factor by which correcting for it amplifies weak information."""
    cost = _AMPLIFICATION_COST / (1 - relative_rate) ** 2
    return cost, 2 * cost / (1 - relative_rate)


def _compute_vote_scores(neighbors: np.ndarray, onehot: np.ndarray) -> np.ndarray:
    """Score each class by its share of the neighbours' labels, weighted linearly by rank."""
    voters = neighbors[:, : count_voters(len(neighbors))]
    n_samples, n_voters = voters.shape
    weights = np.tile(np.arange(n_voters, 0.0, -1), n_samples)
    graph = sparse.csr_array(
        (weights, voters.ravel(), np.arange(n_samples + 1) * n_voters), shape=(n_samples, n_samples)
    )
    return compute_normal_scores(graph @ onehot)


def _compute_ridge_scores(Z: np.ndarray, onehot: np.ndarray) -> np.ndarray:
    """Score each class by a ridge regression that leaves the row out."""
    Z, targets = Z - Z.mean(axis=0), onehot - onehot.mean(axis=0)
    solver = linalg.solve(Z.T @ Z + _RIDGE_ALPHA * np.eye(Z.shape[1]), Z.T, assume_a="pos")
    leverage = np.einsum("ij,ji->i", Z, solver)[:, None]
    predicted = (Z @ (solver @ targets) - leverage * targets) / (1 - leverage)
    return np.asarray(predicted / (predicted.std() + 1e-6))
