"""Look at the noise and at the labels that it spoiled."""

from ._band import NoiseBand, noise_function_band
from ._label_audit import LabelAuditDisplay
from ._noise_function import NoiseFunctionDisplay

__all__ = ["LabelAuditDisplay", "NoiseBand", "NoiseFunctionDisplay", "noise_function_band"]
