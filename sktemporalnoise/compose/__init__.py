"""Meta-estimators that adapt a classifier of sequences to another input layout."""

from ._long_format import LongFormatClassifier
from ._windowed import WindowedClassifier

__all__ = ["LongFormatClassifier", "WindowedClassifier"]
