"""Linear layers and their gradients, compiled for the CPU.

A network's weights are one vector, and so is their gradient. A *layer* locates a linear map in it:
(weight index, bias index, n_outputs, n_inputs). Forward passes read the vector that
`transpose_weights` returns.
"""

from collections.abc import Iterable
from functools import partial
from itertools import accumulate

import numpy as np
from numba import float32, intp, void
from torch import Tensor

from .._utils import compile_kernel
from ._product import MATRIX, add_product


def locate_layers(named_parameters: Iterable[tuple[str, Tensor]]) -> np.ndarray:
    """Return the layers of some parameters, which are concatenated in this order."""
    shapes = {name: parameter.shape for name, parameter in named_parameters}
    sizes = (shape.numel() for shape in shapes.values())
    starts = dict(zip(shapes, accumulate(sizes, initial=0), strict=False))
    return np.array(
        [
            (starts[name], starts[name.replace("weight", "bias")], *shape)
            for name, shape in shapes.items()
            if "weight" in name
        ]
    )


@compile_kernel
def transpose_weights(vector: np.ndarray, layers: np.ndarray) -> np.ndarray:
    """Return the vector in which each matrix has shape (n_inputs, n_outputs)."""
    transposed = np.zeros(len(vector), np.float32)
    for layer in layers:
        weight, bias, n_outputs, n_inputs = layer[0], layer[1], layer[2], layer[3]
        for j in range(n_outputs):
            transposed[bias + j] = vector[bias + j]
            for i in range(n_inputs):
                transposed[weight + i * n_outputs + j] = vector[weight + j * n_inputs + i]
    return transposed


@compile_kernel
def get_layer(
    vector: np.ndarray, layer: np.ndarray, is_transposed: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return views of a layer's bias, as a matrix of one row, and of its weights."""
    weight, bias, n_outputs, n_inputs = layer[0], layer[1], layer[2], layer[3]
    shape = (n_inputs, n_outputs) if is_transposed else (n_outputs, n_inputs)
    matrix = vector[weight : weight + n_outputs * n_inputs].reshape(shape)
    return vector[bias : bias + n_outputs].reshape((1, n_outputs)), matrix


@partial(compile_kernel, signature=void(MATRIX, MATRIX, float32[::1], intp[::1], intp))
def add_weight_gradient(
    X: np.ndarray, d_out: np.ndarray, gradient: np.ndarray, layer: np.ndarray, first: int
) -> None:
    """Add to a layer's `gradient`, given that of its outputs from index `first` on."""
    (d_bias, d_weight), last = get_layer(gradient, layer, False), first + d_out.shape[1]
    add_product(d_weight[first:last], d_out.T, X, d_weight[first:last])
    add_product(
        d_bias[:, first:last], np.ones((1, len(X)), np.float32), d_out, d_bias[:, first:last]
    )
