"""The networks, noise modules and losses, for use in any torch training loop."""

from ._losses import BackwardSequenceLoss, ForwardSequenceLoss
from ._networks import GRUNetwork
from ._noise import FixedNoise, FreeNoise, MLPNoise, SplineNoise

__all__ = [
    "BackwardSequenceLoss",
    "FixedNoise",
    "ForwardSequenceLoss",
    "FreeNoise",
    "GRUNetwork",
    "MLPNoise",
    "SplineNoise",
]
