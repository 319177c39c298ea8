"""Score classifiers by step or by event, and compare noise functions."""

from ._events import event_f1_score, event_precision_score, event_recall_score, segmental_edit_score
from ._noise import noise_function_mae
from ._scorers import get_scorer, noisy_log_likelihood_scorer

__all__ = [
    "event_f1_score",
    "event_precision_score",
    "event_recall_score",
    "get_scorer",
    "noise_function_mae",
    "noisy_log_likelihood_scorer",
    "segmental_edit_score",
]
