"""Cross-validation for sequences."""

from ._predict import cross_val_predict_proba

__all__ = ["cross_val_predict_proba"]
