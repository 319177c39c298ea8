"""Replace a trained network with a linear discriminant of its inputs, where that predicts better.

Many classes that lie close together, as the levels of a scale do, need weights so large that
gradient descent would take tens of thousands of updates to reach them.
"""

import copy
from dataclasses import replace

import numpy as np
import torch

from .._data import MISSING
from .._noise_model import (
    ScoredLabels,
    compute_log_likelihood,
    compute_stepwise_posterior,
    make_flip_matrix,
)
from ..nn import GRUNetwork
from ..nn._net import SequenceNet
from ._training import Training

# Gradient descent resolves this many adjacent classes by itself.
_MAX_TRAINED_CLASSES = 10
_MAX_STEPS, _N_ITERATIONS = 2**14, 16
# The discriminant is fitted and compared under uniform flips, whose rate hardly matters. The
# trained Q would not do: it has taken the confusion of adjacent classes for noise.
_FLIP_RATE = 0.25
# Relative to the inputs' mean variance. It keeps the weights within the precision of float32.
_RIDGE = 1e-6


def try_discriminant(net: SequenceNet, training: Training) -> bool:
    """Return whether discriminants predict held-out labels better, and if so keep them."""
    part, n_classes = training.parts[0], len(training.data.classes)
    has_encoder = getattr(net.module_[0], "encoder", None) is not None
    if n_classes <= _MAX_TRAINED_CLASSES or not (has_encoder and part.is_validation.any()):
        return False
    Q = np.tile(make_flip_matrix(_FLIP_RATE, n_classes), (len(training.grid), 1, 1))
    held_out, state = part[part.is_validation], copy.deepcopy(net.module_.state_dict())
    baseline = compute_log_likelihood(training.score_labels(net, held_out), Q)
    for index, member in enumerate(net.module_):
        sample = part[part.folds != index][:: -(-part.windows.n_steps // _MAX_STEPS)]
        scored = training.score_labels(net, sample)
        X = training.read_features(sample.windows.get_steps()[scored.labels != MISSING])
        _load_linear_model(member, *_fit_discriminant(X.astype(float), scored.drop_missing(), Q), X)
    if compute_log_likelihood(training.score_labels(net, held_out), Q) > baseline:
        training.scored = training.score_labels(net, part)
        return True
    net.module_.load_state_dict(state)
    return False


def _fit_discriminant(
    X: np.ndarray, scored: ScoredLabels, Q: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit Gaussian classes of equal covariance by EM from the labels. Return weights and biases."""
    scatter, scores = X.T @ X, np.zeros(scored.scores.shape)
    scatter += (_RIDGE * scatter.diagonal().mean() + 1e-12) * np.eye(len(scatter))
    for _ in range(_N_ITERATIONS):
        posterior = compute_stepwise_posterior(replace(scored, scores=scores), Q, 1.0)
        counts = posterior.sum(axis=0) + 1e-12
        means = posterior.T @ X / counts[:, None]
        weight = np.linalg.solve((scatter - means.T * counts @ means) / len(X), means.T).T
        bias = np.log(counts) - np.vecdot(weight, means) / 2
        scores = X @ weight.T + bias
    return weight, bias


def _load_linear_model(
    network: GRUNetwork, weight: np.ndarray, bias: np.ndarray, X: np.ndarray
) -> None:
    """Make the encoder project on the leading singular vectors, and the head ignore the GRU."""
    state = {name: torch.zeros_like(value) for name, value in network.state_dict().items()}
    axes = np.linalg.svd(weight, full_matrices=False)[2][: len(state["encoder.bias"])]
    shift = 2 * np.linalg.norm(X, axis=1).max()  # The ReLU is the identity well beyond X's range.
    state["encoder.weight"][: len(axes)] = torch.from_numpy(axes)
    state["encoder.bias"][: len(axes)] = float(shift)
    state["head.weight"][:, : len(axes)] = torch.from_numpy(weight @ axes.T)
    state["head.bias"][:] = torch.from_numpy(bias - shift * (weight @ axes.T).sum(axis=1))
    network.load_state_dict(state)
