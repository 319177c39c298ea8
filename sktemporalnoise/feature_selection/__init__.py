"""Measure and select features by their information about labels that may be wrong."""

from ._mutual_info import noise_tolerant_mutual_info
from ._selector import NoiseTolerantMISelector

__all__ = ["NoiseTolerantMISelector", "noise_tolerant_mutual_info"]
