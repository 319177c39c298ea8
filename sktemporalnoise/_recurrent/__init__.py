"""The classifiers built on a GRU. They differ in where Q(t) comes from and what penalises it."""

from ._anchor import AnchorTimeClassifier
from ._gru import GRUClassifier
from ._tenor import TenorClassifier
from ._volmin import VolMinTimeClassifier
