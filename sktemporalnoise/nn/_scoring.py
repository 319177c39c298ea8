"""Compute the logits of trained networks, through the kernels where possible."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import nn

from .._data import Windows
from .._utils import map_tasks
from ._batches import STEPS_PER_GROUP, FeatureReader
from ._fused import run_network
from ._gru import convert_to_numpy
from ._kernel import pack_steps
from ._linear import locate_layers, transpose_weights
from ._networks import GRUNetwork
from ._threads import is_small_network, limit_library_threads

# A GPU takes as long for one window as for a thousand.
_GPU_STEPS_PER_GROUP = 2**18


def can_use_kernels(network: nn.Module) -> bool:
    """Return whether a network is built in, on the CPU, and too small for torch's threads."""
    is_built_in = isinstance(network, GRUNetwork)
    return is_built_in and next(network.parameters()).is_cpu and is_small_network(network)


def compute_logits(
    networks: Sequence[nn.Module], windows: Windows, kept: Windows, read_features: FeatureReader
) -> np.ndarray:
    """Return the networks' mean logits at the `kept` part of each window."""
    head, use_kernels = networks[0].get_parameter("head.bias"), can_use_kernels(networks[0])
    score_windows = (
        CompiledEnsemble(networks).score_windows if use_kernels else partial(_run_modules, networks)
    )
    logits = np.empty((kept.n_steps, len(head)), np.float32)
    offsets = kept.lengths.cumsum() - kept.lengths

    def score_group(group: slice) -> None:
        read, part = windows[group], kept[group]
        starts = read.lengths.cumsum() - read.lengths + part.starts - read.starts
        rows = Windows(starts, part.lengths).get_steps()
        scores = score_windows(read_features(read.get_steps()), read.lengths)
        logits[offsets[group][0] :][: len(rows)] = scores.take(rows, axis=0)

    groups = list(windows.iter_groups(STEPS_PER_GROUP if head.is_cpu else _GPU_STEPS_PER_GROUP))
    if use_kernels:
        map_tasks(score_group, groups)
    else:  # torch has its own threads, and a user's module may have state.
        with limit_library_threads(networks[0]):
            for group in groups:
                score_group(group)
    return logits


@torch.no_grad()
def _run_modules(networks: Sequence[nn.Module], X: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    inputs = torch.from_numpy(X).to(next(networks[0].parameters()).device)
    return convert_to_numpy(torch.stack([net(inputs, lengths) for net in networks]).mean(dim=0))


class CompiledEnsemble:
    """A copy of the members' weights, in the layout of the kernels."""

    def __init__(self, members: Sequence[nn.Module]) -> None:
        gru = members[0].get_submodule("gru")
        self._layers = locate_layers(members[0].named_parameters())
        self._n_directions = 2 if gru.bidirectional else 1
        vectors = (convert_to_numpy(nn.utils.parameters_to_vector(m.parameters())) for m in members)
        self._weights = [transpose_weights(vector, self._layers) for vector in vectors]

    def make_states(self, n_sequences: int) -> np.ndarray:
        """Return zeros of shape (n_members, n_recurrences, n_sequences, hidden_size)."""
        shape = len(self._weights), (len(self._layers) - 1) // 2, n_sequences, self._layers[-2, 3]
        return np.zeros(shape, np.float32)

    def score_windows(self, X: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Return the members' mean logits at the steps of concatenated windows."""
        order, offsets = pack_steps(lengths)
        packed = self.advance_states(X.take(order, axis=0), offsets, self.make_states(len(lengths)))
        logits = np.empty_like(packed)
        logits[order] = packed
        return logits

    def advance_states(self, X: np.ndarray, offsets: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Return the members' mean logits at packed steps, and advance `states` in place."""
        total = sum(
            run_network(X, offsets, weights, self._layers, self._n_directions, own_states)[0]
            for weights, own_states in zip(self._weights, states, strict=True)
        )
        return np.asarray(total / len(states))
