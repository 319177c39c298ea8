"""The noise model over any per-step scikit-learn classifier."""

from ._classifier import TemporalNoiseClassifier
from ._cross_fit import compute_log_proba, cross_fit_steps
