"""Learn a classifier together with a flip rate that depends on where a sample lies."""

from ._classifier import NonUniformNoiseClassifier

__all__ = ["NonUniformNoiseClassifier"]
