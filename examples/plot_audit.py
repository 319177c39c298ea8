"""
Find and repair wrong labels
============================

Forty simulated recordings have labels that are wrong in runs, more often as time goes on. The audit
sees only the features and those labels. It lists the runs to review, and says when the labels can
be relied on.
"""

import matplotlib.pyplot as plt
import numpy as np

from sktemporalnoise import TemporalLabelNoise, audit_labels
from sktemporalnoise.datasets import make_hmm_sequences
from sktemporalnoise.inspection import LabelAuditDisplay, NoiseFunctionDisplay

X, states = make_hmm_sequences(
    40, 150, 3, n_classes=3, persistence=0.95, variance=0.4, random_state=0
)
y_true = np.array(["lie", "sit", "walk"])[states]
noise = TemporalLabelNoise("sigmoid", rate=0.15, burst=4, random_state=0)
y = noise.fit_transform(y_true)

audit = audit_labels(X, y, cv=3, random_state=0)
print(audit)

# %%
# The noise is simulated, so the repair can be checked.

print(f"Right before: {(y == y_true).mean():.1%}. After: {(audit.labels == y_true).mean():.1%}.")

# %%
# The recording with the first run to review. The doubt is the probability that the given label is
# wrong.

LabelAuditDisplay.from_audit(audit, X)
plt.show()

# %%
# When the labels go wrong, against the noise that was applied.

NoiseFunctionDisplay(audit.noise_function, truth=noise.noise_function_).plot()
plt.show()
