"""The logits, loss and gradient of a `GRUNetwork`, as kernels that release the GIL.

`layers` has the encoder if there is one, then the input's and the state's projection for each
direction of each GRU layer, and last the head. See `_linear` for the layout of the weights.
"""

import numpy as np

from .._utils import compile_kernel
from ._kernel import backpropagate_recurrence, pack_steps, run_recurrence
from ._linear import add_weight_gradient, get_layer, transpose_weights
from ._product import add_product

_ZERO = np.float32(0)
# Keeps the logarithm of a likelihood finite.
_MIN_LIKELIHOOD = 1e-300
# Smaller odds give subnormal gradients, on which processors are many times slower.
_MIN_LOGIT = np.float32(-50)


@compile_kernel
def _locate_direction(
    layers: np.ndarray, n_directions: int, index: int
) -> tuple[np.ndarray, bool, slice, slice]:
    """Return a recurrence's layers and direction, and its input and output columns of `features`.

    Those hold the encoder's output, each GRU layer's from the last to the first, and X. So the
    head reads the leading columns.
    """
    has_encoder, size = 1 - len(layers) % 2, layers[-2, 3]
    own, n_encoded = layers[has_encoder + 2 * index :][:2], has_encoder * layers[0, 2]
    level, direction = divmod(index, n_directions)
    end = n_encoded + ((len(layers) - 1) // 2 - level * n_directions) * size
    first_input = 0 if has_encoder and level == 0 else end
    first_output = end - (n_directions - direction) * size
    inputs = slice(first_input, first_input + own[0, 3])
    return own, direction == 1, inputs, slice(first_output, first_output + size)


@compile_kernel
def _copy_matrix(source: np.ndarray, out: np.ndarray) -> None:
    for t in range(len(out)):  # An assignment to a slice takes seconds to compile.
        for j in range(out.shape[1]):
            out[t, j] = source[t, j]


@compile_kernel
def run_network(
    X: np.ndarray,
    offsets: np.ndarray,
    transposed: np.ndarray,
    layers: np.ndarray,
    n_directions: int,
    states: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Return the logits of packed steps, and then the activations that their gradient needs.

    `states` has shape (n_recurrences, n_sequences, hidden_size), and is advanced in place.
    """
    n_encoded = layers[0, 2] * (1 - len(layers) % 2)
    features = np.empty((len(X), n_encoded + states[:, 0].size + X.shape[1]), np.float32)
    if n_encoded:
        bias, weight = get_layer(transposed, layers[0], True)
        add_product(bias, X, weight, features[:, :n_encoded])
        for t in range(len(X)):
            for j in range(n_encoded):
                features[t, j] = _ZERO if features[t, j] < 0 else features[t, j]
    else:
        _copy_matrix(X, features[:, -X.shape[1] :])
    activations = []
    for index in range(len(states)):
        own, reverse, inputs, outputs = _locate_direction(layers, n_directions, index)
        activations.append(
            run_recurrence(features[:, inputs], transposed, own, offsets, reverse, states[index])
        )
        _copy_matrix(activations[index][-1], features[:, outputs])
    logits = np.empty((len(X), layers[-1, 2]), np.float32)
    bias, weight = get_layer(transposed, layers[-1], True)
    add_product(bias, features, weight, logits)
    return logits, features, activations


@compile_kernel
def _compute_loss(
    logits: np.ndarray,
    order: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    is_cross_entropy: bool,
) -> float:
    """Return the weighted sum of `compute_step_losses`, and replace the inputs with its gradients.

    Row t of `logits` has the row `order[t]` of `targets` and `weights`. The targets of a
    cross-entropy are constants, with gradient 0.
    """
    n_steps, n_classes = logits.shape
    odds = np.empty(n_classes, np.float32)
    loss = 0.0
    for t in range(n_steps):
        k, largest = order[t], logits[t, 0]
        for i in range(n_classes):
            largest = max(largest, logits[t, i])
        total, likelihood, mass, expected_logit = 0.0, _MIN_LIKELIHOOD, 0.0, 0.0
        for i in range(n_classes):
            logit = max(logits[t, i] - largest, _MIN_LOGIT)
            odds[i] = np.exp(logit)
            total += odds[i]
            likelihood += odds[i] * targets[k, i]
            mass += targets[k, i]
            expected_logit += (logits[t, i] - largest) * targets[k, i]
        weight = weights[k]
        if is_cross_entropy:
            loss += weight * (mass * np.log(total) - expected_logit)
            for i in range(n_classes):
                logits[t, i] = weight * (mass * odds[i] / total - targets[k, i])
                targets[k, i] = 0
        else:
            loss -= weight * np.log(likelihood / total)
            for i in range(n_classes):
                logits[t, i] = weight * odds[i] * (1 / total - targets[k, i] / likelihood)
                targets[k, i] = -weight * odds[i] / likelihood
    return loss


@compile_kernel
def run_shard(
    steps: np.ndarray,
    lengths: np.ndarray,
    vector: np.ndarray,
    layers: np.ndarray,
    n_directions: int,
    targets: np.ndarray,
    weights: np.ndarray,
    is_cross_entropy: bool,
    gradient: np.ndarray,
) -> float:
    """Return the loss of some concatenated windows, and add to `gradient` unless it is empty."""
    (order, offsets), X = pack_steps(lengths), np.empty(steps.shape, np.float32)
    for t in range(len(X)):
        for j in range(X.shape[1]):
            X[t, j] = steps[order[t], j]
    states = np.zeros(((len(layers) - 1) // 2, offsets[1], layers[-2, 3]), np.float32)
    d_logits, features, activations = run_network(
        X, offsets, transpose_weights(vector, layers), layers, n_directions, states
    )
    loss = _compute_loss(d_logits, order, targets, weights, is_cross_entropy)
    if len(gradient) == 0:
        return loss
    d_features = np.zeros(features.shape, np.float32)
    add_weight_gradient(features, d_logits, gradient, layers[-1], 0)
    weight = get_layer(vector, layers[-1], False)[1]
    add_product(d_features, d_logits, weight, d_features[:, : layers[-1, 3]])
    for index in range(len(states) - 1, -1, -1):
        own, reverse, inputs, outputs = _locate_direction(layers, n_directions, index)
        _copy_matrix(d_features[:, outputs], activations[index][-1])
        backpropagate_recurrence(
            features[:, inputs],
            vector,
            own,
            offsets,
            reverse,
            activations[index],
            gradient,
            d_features[:, inputs],
        )
    if len(layers) % 2 == 0:
        for t in range(len(X)):
            for j in range(layers[0, 2]):
                d_features[t, j] = d_features[t, j] if features[t, j] > 0 else _ZERO
        add_weight_gradient(X, d_features[:, : layers[0, 2]], gradient, layers[0], 0)
    return loss
