"""Learn from sequences whose labels are wrong at a rate that changes over time."""

from importlib.metadata import version

# Lazy, so that the modules which need no torch don't import it.
lazy from ._meta import TemporalNoiseClassifier
lazy from ._noise_model import NoiseFunction
lazy from ._persistence import load, save
lazy from ._recurrent import (
    AnchorTimeClassifier,
    GRUClassifier,
    TenorClassifier,
    VolMinTimeClassifier,
)
lazy from .audit import audit_labels
lazy from .noise import TemporalLabelNoise

__version__ = version("sktemporalnoise")
__all__ = [
    "AnchorTimeClassifier",
    "GRUClassifier",
    "NoiseFunction",
    "TemporalLabelNoise",
    "TemporalNoiseClassifier",
    "TenorClassifier",
    "VolMinTimeClassifier",
    "audit_labels",
    "load",
    "save",
]
