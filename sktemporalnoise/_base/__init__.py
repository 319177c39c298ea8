"""The base classes of the classifiers."""

from ._sequence import SequenceClassifier
from ._stream import PredictionStream
from ._tabular import TabularClassifier
