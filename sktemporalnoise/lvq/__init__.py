"""Prototype classifiers for tables and streams whose labels may be wrong."""

from ._rslvq import NoiseTolerantRSLVQ

__all__ = ["NoiseTolerantRSLVQ"]
