"""A hidden Markov model that learns from wrong and missing labels."""

from ._classifier import NoiseTolerantHMM

__all__ = ["NoiseTolerantHMM"]
