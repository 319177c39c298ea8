"""Train the default network through the fused kernel instead of autograd."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate

import numpy as np
import torch
from skorch.callbacks import Callback
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from .._utils import map_tasks
from ._batches import Batch
from ._fused import run_shard
from ._gru import AutogradContext, convert_to_numpy
from ._linear import locate_layers
from ._net import SequenceNet, StageBatches
from ._objective import Targets

# A shard's activations fit in the processor's L2 cache, and it has enough windows to fill a tile.
_MAX_SHARD_STEPS, _MIN_SHARD_WINDOWS = 400, 8


class FusedNet(SequenceNet):
    """A net of small `GRUNetwork` members on the CPU.

    During a stage, all weights are views of one vector, which is the optimizer's only parameter.
    Each batch is divided into shards regardless of `n_jobs`, so results do not depend on it.
    """

    def run_stage(self, batches: StageBatches, n_epochs: int, callbacks: list[Callback]) -> bool:
        parameters, group = list(self.module_.parameters()), self.optimizer_.param_groups[0]
        vector = parameters_to_vector(parameters).detach()
        vector_to_parameters(vector, parameters)
        group["params"] = [vector.requires_grad_()]
        self._layers = locate_layers(self.module_[0].named_parameters())
        self._vectors = convert_to_numpy(vector).reshape(len(self.module_), -1)
        try:
            return super().run_stage(batches, n_epochs, callbacks)
        finally:
            del self._layers, self._vectors
            group["params"] = parameters
            for parameter in parameters:  # pickle would store the whole vector with each view.
                parameter.data = parameter.data.clone()

    def infer(self, batch: Batch) -> Tensor:
        return torch.empty(0)  # The kernel computes the logits together with the loss.

    def get_loss(self, logits: Tensor, targets: Targets, X: Batch, training: bool) -> Tensor:
        vector = self.optimizer_.param_groups[0]["params"][0]
        run_shards = partial(self._run_shards, X, targets.weights.numpy(), training)
        loss: Tensor = self.criterion_(partial(_FusedRisk.apply, run_shards, vector), targets)
        return loss

    def _run_shards(
        self,
        batch: Batch,
        weights: np.ndarray,
        training: bool,
        targets: np.ndarray,
        is_cross_entropy: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the loss and the weights' gradient. `targets` is replaced with its gradient."""
        shards = [
            (member, part)
            for member, lengths in enumerate(batch.lengths)
            for part in _split_shards(lengths)
        ]
        offsets = [0, *accumulate(int(lengths.sum()) for _, lengths in shards)]
        X, is_bidirectional = batch.X.numpy(), bool(self.module_[0].gru.bidirectional)
        gradients = np.zeros((len(shards), training * self._vectors.shape[1]), np.float32)

        def run_task(index: int) -> float:
            (member, lengths), rows = shards[index], slice(*offsets[index : index + 2])
            network = self._vectors[member], self._layers, 1 + is_bidirectional
            loss_inputs = targets[rows], weights[rows], is_cross_entropy
            return run_shard(X[rows], lengths, *network, *loss_inputs, gradients[index])

        losses = map_tasks(run_task, range(len(shards)))
        total = np.zeros((len(batch.lengths), gradients.shape[1]), np.float32)
        for (member, _), gradient in zip(shards, gradients, strict=True):
            total[member] += gradient
        return np.array(sum(losses), np.float32), total.ravel()


def _split_shards(lengths: np.ndarray) -> list[np.ndarray]:
    n_windows = len(lengths)
    n_shards = min(-(-int(lengths.sum()) // _MAX_SHARD_STEPS), n_windows // _MIN_SHARD_WINDOWS or 1)
    return [
        lengths[n_windows * k // n_shards : n_windows * (k + 1) // n_shards]
        for k in range(n_shards)
    ]


class _FusedRisk(torch.autograd.Function):
    """Connect the kernel's loss and gradients to the graph that computes Q and its volume."""

    @staticmethod
    def forward(
        ctx: AutogradContext,
        run_shards: Callable[[np.ndarray, bool], tuple[np.ndarray, np.ndarray]],
        vector: Tensor,
        targets: Tensor,
        is_cross_entropy: bool,
    ) -> Tensor:
        d_targets = convert_to_numpy(targets).copy()
        loss, d_vector = map(torch.from_numpy, run_shards(d_targets, is_cross_entropy))
        ctx.save_for_backward(d_vector, torch.from_numpy(d_targets))
        return loss

    @staticmethod
    def backward(ctx: AutogradContext, d_loss: Tensor) -> tuple[Tensor | None, ...]:
        d_vector, d_targets = ctx.saved_tensors
        return None, d_loss * d_vector, d_loss * d_targets, None
