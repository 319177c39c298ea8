"""Find the wrong labels, and repair them."""

from ._audit import audit_labels
from ._result import LabelAudit

__all__ = ["LabelAudit", "audit_labels"]
