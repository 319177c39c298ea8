"""Simulate label noise."""

from .._noise_model import NoiseFunction
from ._boundary import BoundaryLabelNoise
from ._nonuniform import NonUniformLabelNoise
from ._temporal import TemporalLabelNoise
from ._training import NoisyTrainingClassifier

__all__ = [
    "BoundaryLabelNoise",
    "NoiseFunction",
    "NoisyTrainingClassifier",
    "NonUniformLabelNoise",
    "TemporalLabelNoise",
]
