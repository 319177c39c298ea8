"""The GRU recurrence and its gradient, compiled for the CPU.

Steps are packed as in torch's `PackedSequence`, so nothing is padded. Each gate has an array of its
own, in torch's order: reset, update, candidate. A step of the recurrence is then three products and
one flat loop, which vectorises. See `_linear` for the layout of the weights.
"""

import numpy as np

from .._utils import compile_kernel
from ._linear import add_weight_gradient, get_layer
from ._product import add_product

_ONE, _HALF = np.float32(1), np.float32(0.5)
# The activations that follow the three gates: the state's projection for the candidate, the state
# before the step, and the state after it.
_PROJECTION, _PREVIOUS, _STATE = 3, 4, 5
# The activations whose gradients are those of the state's three projections.
_STATE_GATES = 0, 1, _PROJECTION


@compile_kernel
def pack_steps(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Order concatenated sequences by step index, and then from the longest to the shortest.

    Returns `order` and `offsets`: `order[offsets[t]:offsets[t + 1]]` are the steps of index t.
    """
    n_steps = longest = 0
    for length in lengths:
        n_steps, longest = n_steps + length, max(longest, length)
    n_longer, offsets = np.zeros(longest + 1, np.intp), np.zeros(longest + 1, np.intp)
    for length in lengths:
        for t in range(length):
            n_longer[t] += 1
    for t in range(longest):
        offsets[t + 1] = offsets[t] + n_longer[t]
    order, start = np.zeros(n_steps, np.intp), 0
    for length in lengths:
        for t in range(length):
            order[offsets[t] + n_longer[length]] = start + t
        n_longer[length] += 1
        start += length
    return order, offsets


@compile_kernel
def _compute_tanh(x: np.float32) -> np.float32:
    """Evaluate Lambert's continued fraction for tanh(x / 2), then the double-angle formula.

    It is exact to float32 rounding and, unlike a call of `tanh`, it vectorises.
    """
    limit = np.float32(9)
    half = _HALF * (-limit if x < -limit else limit if x > limit else x)
    square = half * half
    odd = half * (
        np.float32(135135) + square * (np.float32(17325) + square * (np.float32(378) + square))
    )
    even = np.float32(135135) + square * (
        np.float32(62370) + square * (np.float32(3150) + square * np.float32(28))
    )
    return (odd + odd) * even / (even * even + odd * odd)


@compile_kernel
def run_recurrence(
    X: np.ndarray,
    transposed: np.ndarray,
    layers: np.ndarray,
    offsets: np.ndarray,
    reverse: bool,
    state: np.ndarray,
) -> np.ndarray:
    """Return the activations of one direction of a layer. The last of them is each step's state.

    `layers` has the input's and the state's projection. `state` has a row for each sequence, and
    is advanced in place. With `reverse`, each sequence is read from its end.
    """
    size = state.shape[1]
    activations = np.empty((_STATE + 1, len(X), size), np.float32)
    projections = np.empty((3, len(state), size), np.float32)
    bias, weight = get_layer(transposed, layers[0], True)
    for gate in range(3):
        add_product(bias[:, gate * size :], X, weight[:, gate * size :], activations[gate])
    bias, weight = get_layer(transposed, layers[1], True)
    values, projected, h = (
        activations.reshape(_STATE + 1, -1),
        projections.reshape(3, -1),
        state.ravel(),
    )
    for step in range(len(offsets) - 1):
        t = len(offsets) - 2 - step if reverse else step
        start, n_active = offsets[t], offsets[t + 1] - offsets[t]
        for gate in range(3):
            first = gate * size
            add_product(bias[:, first:], state, weight[:, first:], projections[gate, :n_active])
        for i in range(np.uintp(n_active * size)):
            k = np.uintp(start * size) + i
            reset = _HALF + _HALF * _compute_tanh(_HALF * (values[0, k] + projected[0, i]))
            update = _HALF + _HALF * _compute_tanh(_HALF * (values[1, k] + projected[1, i]))
            candidate = _compute_tanh(values[2, k] + reset * projected[2, i])
            values[0, k], values[1, k], values[2, k] = reset, update, candidate
            values[_PROJECTION, k], values[_PREVIOUS, k] = projected[2, i], h[i]
            values[_STATE, k] = h[i] = candidate + update * (h[i] - candidate)
    return activations


@compile_kernel
def backpropagate_recurrence(
    X: np.ndarray,
    vector: np.ndarray,
    layers: np.ndarray,
    offsets: np.ndarray,
    reverse: bool,
    activations: np.ndarray,
    gradient: np.ndarray,
    d_X: np.ndarray,
) -> None:
    """Add to `gradient` and `d_X`, given activations whose states are replaced by their gradient.

    The other activations are overwritten with theirs.
    """
    size, weight = activations.shape[2], get_layer(vector, layers[1], False)[1]
    d_state = np.zeros((offsets[1], size), np.float32)
    values, d_h = activations.reshape(_STATE + 1, -1), d_state.ravel()
    for step in range(len(offsets) - 1):
        t = step if reverse else len(offsets) - 2 - step
        start, stop = offsets[t], offsets[t + 1]
        for i in range(np.uintp((stop - start) * size)):
            k = np.uintp(start * size) + i
            reset, update, candidate = values[0, k], values[1, k], values[2, k]
            total = d_h[i] + values[_STATE, k]
            d_mixture = total * (_ONE - update)
            d_candidate = d_mixture * (_ONE - candidate * candidate)
            d_h[i] = total * update
            values[0, k] = d_candidate * reset * (_ONE - reset) * values[_PROJECTION, k]
            values[1, k] = d_mixture * update * (values[_PREVIOUS, k] - candidate)
            values[2, k], values[_PROJECTION, k] = d_candidate, d_candidate * reset
        for gate in range(3):
            d_projection = activations[_STATE_GATES[gate], start:stop]
            rows = weight[gate * size : (gate + 1) * size]
            add_product(d_state, d_projection, rows, d_state[: stop - start])
    weight = get_layer(vector, layers[0], False)[1]
    for gate in range(3):
        first, d_projection = gate * size, activations[_STATE_GATES[gate]]
        add_weight_gradient(activations[_PREVIOUS], d_projection, gradient, layers[1], first)
        add_weight_gradient(X, activations[gate], gradient, layers[0], first)
        add_product(d_X, activations[gate], weight[first : first + size], d_X)
