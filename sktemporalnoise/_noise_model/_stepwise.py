"""Inference that takes each step on its own, which is valid however labels and errors persist."""

import numpy as np
from scipy.optimize import minimize_scalar

from .._utils import warn_caller
from ._scored_labels import ScoredLabels, compute_softmax
from ._statistics import estimate_dispersion

_SAMPLE_SIZE = 2**15
# Scores are uninformative if they explain less of the labels' variance, beyond what chance does.
_MIN_EXPLAINED_VARIANCE = 0.005


def fit_scale(scored: ScoredLabels, Q: np.ndarray) -> float:
    """Return the multiple of the scores that maximises the likelihood of the observed labels."""
    sample = scored.drop_missing().sample_windows(_SAMPLE_SIZE)
    # Classes go first, since numpy is slow along a short last axis.
    scores, likelihoods = sample.scores.T.copy(), sample.compute_likelihoods(Q).T.copy()
    scores -= scores.max(axis=0)

    def compute_loss(log_scale: float) -> float:
        odds = np.exp(np.exp(log_scale) * scores)
        fit = np.log((odds * likelihoods).sum(axis=0) / odds.sum(axis=0) + 1e-30).sum()
        return float(log_scale**2 / 2 - fit)  # A weak prior, for scores that make no mistake.

    return float(np.exp(minimize_scalar(compute_loss, bounds=(-3, 3), options={"xatol": 0.01}).x))


def compute_log_likelihood(scored: ScoredLabels, Q: np.ndarray) -> float:
    """Return the log-probability of the observed labels, given the scores and Q at each knot."""
    scored = scored.drop_missing()
    likelihoods = np.vecdot(compute_softmax(scored.scores), scored.compute_likelihoods(Q))
    return float(np.log(likelihoods + 1e-30).sum())


def compute_stepwise_posterior(
    scored: ScoredLabels, Q: np.ndarray, scale: float, min_proba: float = 1e-30
) -> np.ndarray:
    """Return the probability of each true class at labelled steps, ignoring their neighbours."""
    joint = (compute_softmax(scale * scored.scores) + min_proba) * scored.compute_likelihoods(Q)
    return np.asarray(joint / joint.sum(axis=1, keepdims=True))


def warn_if_uninformative(estimator_name: str, scored: ScoredLabels) -> None:
    """Warn if held-out scores predict the labels no better than the class shares do."""
    sample = scored.drop_missing().sample_windows(_SAMPLE_SIZE)
    proba, indicators = compute_softmax(sample.scores), np.eye(sample.n_classes)[sample.labels]
    proba, indicators = proba - proba.mean(axis=0), indicators - indicators.mean(axis=0)
    products = np.einsum("ti,ti->t", proba, indicators)
    correlation = products.sum() / (np.linalg.norm(proba) * np.linalg.norm(indicators) + 1e-30)
    # The squared standard error of the correlation.
    chance = estimate_dispersion(products - products.mean()) / len(sample)
    if correlation < np.sqrt(_MIN_EXPLAINED_VARIANCE + 4 * chance):
        warn_caller(
            f"{estimator_name} predicts held-out labels no better than the class shares do (their "
            f"correlation with its probabilities is {correlation:.2f}). If X is a raw signal, use "
            "WindowedClassifier with WindowFeatures. Otherwise check that X and y are aligned, or "
            "add features."
        )
