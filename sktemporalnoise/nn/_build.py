"""Build a net from an estimator's parameters."""

import copy
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch import nn

from ._fused_net import FusedNet
from ._net import SequenceNet
from ._networks import BackboneNetwork, Ensemble, GRUNetwork
from ._objective import Objective
from ._optimizer import AdamW
from ._scoring import can_use_kernels


class NetSettings(Protocol):
    """The attributes of a GRU classifier that determine its net."""

    n_features_in_: int
    classes_: np.ndarray
    module: nn.Module | None
    hidden_size: int
    n_layers: int
    bidirectional: bool
    encoder_size: int
    learning_rate: float
    weight_decay: float
    max_epochs: int
    callbacks: Sequence[object] | None
    device: str | torch.device


def build_net(estimator: NetSettings, objective: Objective, seeds: list[int]) -> SequenceNet:
    """Return an initialised net, with one member for each seed."""
    device_type = torch.device(estimator.device).type
    if device_type == "cuda" and not torch.cuda.is_available():
        raise ValueError(f"device={estimator.device!r} needs a GPU, and torch finds none.")
    members = Ensemble(_build_member(estimator, seed) for seed in seeds).float()
    # A user's callback may read logits or freeze layers, which needs autograd.
    is_fused = device_type == "cpu" and not estimator.callbacks and can_use_kernels(members[0])
    net = (FusedNet if is_fused else SequenceNet)(
        members,
        objective.float(),
        optimizer=AdamW,
        lr=estimator.learning_rate,
        optimizer__weight_decay=estimator.weight_decay,
        max_epochs=estimator.max_epochs,
        callbacks=copy.deepcopy(list(estimator.callbacks or [])),
        device=estimator.device,
        verbose=0,
        # Only pickle and deepcopy read this, and torch's restricted loader rejects their format.
        torch_load_kwargs={"weights_only": False},
    )
    net.initialize()
    return net


def _build_member(estimator: NetSettings, seed: int) -> nn.Module:
    n_features, n_classes = estimator.n_features_in_, len(estimator.classes_)
    if estimator.module is not None:
        return BackboneNetwork(estimator.module, n_features, n_classes, seed)
    return GRUNetwork(
        n_features,
        n_classes,
        hidden_size=estimator.hidden_size,
        n_layers=estimator.n_layers,
        bidirectional=estimator.bidirectional,
        encoder_size=estimator.encoder_size,
        seed=seed,
    )
