"""Run a `torch.nn.GRU` over concatenated sequences."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn.utils.rnn import PackedSequence

from ._kernel import backpropagate_recurrence, pack_steps, run_recurrence
from ._linear import locate_layers, transpose_weights

_WEIGHT_NAMES = "weight_ih", "weight_hh", "bias_ih", "bias_hh"


def run_gru(gru: nn.GRU, X: Tensor, lengths: np.ndarray) -> Tensor:
    """Return the last layer's states, with shape (n_steps, n_directions * hidden_size).

    `X` has shape (n_steps, n_features). Single precision on a CPU uses the compiled recurrence,
    and anything else torch's own.
    """
    steps, offsets = pack_steps(lengths)
    order = torch.from_numpy(steps).to(X.device)
    X, batch_sizes = X.index_select(0, order), torch.from_numpy(np.diff(offsets))
    gru.check_input(X, batch_sizes)  # The kernels check no bounds.
    if X.is_cpu and X.dtype == torch.float32:
        weights, directions = iter(gru.all_weights), (False, True)[: 1 + gru.bidirectional]
        for _ in range(gru.num_layers):
            X = torch.cat([_run_direction(X, next(weights), offsets, d) for d in directions], dim=1)
    else:
        X = gru(PackedSequence(X, batch_sizes))[0].data
    return X.index_select(0, order.argsort())


def convert_to_numpy(tensor: Tensor) -> np.ndarray:
    """Return a contiguous array, which shares the memory of a contiguous CPU tensor."""
    return tensor.contiguous().numpy(force=True)


def _run_direction(
    X: Tensor, weights: list[nn.Parameter], offsets: np.ndarray, reverse: bool
) -> Tensor:
    layers = locate_layers(zip(_WEIGHT_NAMES, weights, strict=True))
    vector = nn.utils.parameters_to_vector(weights)
    states: Tensor = _Recurrence.apply(X, vector, (layers, offsets, reverse))
    return states


class AutogradContext(Protocol):
    """The part of an autograd function's context that this package uses."""

    saved_tensors: tuple[Tensor, ...]
    layout: tuple[np.ndarray, np.ndarray, bool]

    def save_for_backward(self, *tensors: Tensor) -> None: ...


class _Recurrence(torch.autograd.Function):
    """One direction of one layer. `layout` is the kernels' `layers`, `offsets` and `reverse`."""

    @staticmethod
    def forward(
        ctx: AutogradContext, X: Tensor, vector: Tensor, layout: tuple[np.ndarray, np.ndarray, bool]
    ) -> Tensor:
        layers, offsets, _ = ctx.layout = layout
        transposed = transpose_weights(convert_to_numpy(vector), layers)
        state = np.zeros((offsets[1], layers[1, 3]), np.float32)
        activations = run_recurrence(convert_to_numpy(X), transposed, *layout, state)
        ctx.save_for_backward(X, vector, torch.from_numpy(activations))
        return torch.from_numpy(activations[-1])

    @staticmethod
    @once_differentiable
    def backward(ctx: AutogradContext, d_states: Tensor) -> tuple[Tensor | None, ...]:
        X, vector, activations = map(convert_to_numpy, ctx.saved_tensors)
        activations = np.concatenate([activations[:-1], convert_to_numpy(d_states)[None]])
        d_X, gradient = np.zeros_like(X), np.zeros_like(vector)
        backpropagate_recurrence(X, vector, *ctx.layout, activations, gradient, d_X)
        return torch.from_numpy(d_X), torch.from_numpy(gradient), None
