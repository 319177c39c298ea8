"""A trained net as plain arrays and text, so that saved models don't depend on skorch or torch."""

import copy
import json
from typing import TypedDict

import numpy as np
import torch
from skorch.history import History

from ._build import NetSettings, build_net
from ._net import SequenceNet
from ._noise import FixedNoise
from ._objective import Objective


class NetState(TypedDict):
    """Each member's weights, the criterion's Q and the history."""

    members: list[dict[str, np.ndarray]]
    noise: np.ndarray
    history: str


def get_net_state(net: SequenceNet) -> NetState:
    """Return the state of a net. On a CPU, it shares the net's memory."""
    return {
        "members": [
            {name: weight.cpu().numpy() for name, weight in member.state_dict().items()}
            for member in net.module_
        ],
        "noise": net.get_noise_matrices(),
        # One string, since a long fit has a row for each of very many batches.
        "history": json.dumps(net.history.to_list(), default=float),
    }


def restore_net(estimator: NetSettings, state: NetState) -> SequenceNet:
    """Build the net that a fitted estimator's parameters describe, on the CPU, with that state."""
    on_cpu = copy.copy(estimator)
    on_cpu.device = "cpu"
    net = build_net(on_cpu, Objective(FixedNoise(state["noise"])), [0] * len(state["members"]))
    try:
        for member, weights in zip(net.module_, state["members"], strict=True):
            member.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    except RuntimeError as error:
        raise ValueError(
            f"The weights of {type(estimator).__name__} do not match its parameters. If those were "
            "changed after fit, set them back or fit again."
        ) from error
    net.history = History(json.loads(state["history"]))
    net._set_training(False)
    return net
