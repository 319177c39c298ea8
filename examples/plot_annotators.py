"""
Combine several annotators
==========================

Three simulated annotators label the same recordings: one places boundaries imprecisely, one misses
short events, and one tires over time. The audit combines them with the signal, and estimates when
each is wrong.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sktemporalnoise import TemporalLabelNoise, audit_labels
from sktemporalnoise.datasets import make_hmm_sequences
from sktemporalnoise.inspection import LabelAuditDisplay, NoiseFunctionDisplay
from sktemporalnoise.noise import BoundaryLabelNoise

X, y_true = make_hmm_sequences(30, 200, 3, persistence=0.93, random_state=0)
simulators = {
    "imprecise": BoundaryLabelNoise(jitter=2, random_state=0),
    "misses events": BoundaryLabelNoise(jitter=0, miss_rate=0.7, random_state=1),
    "tires": TemporalLabelNoise("sigmoid", rate=0.2, burst=5, random_state=2),
}
labels = np.dstack([noise.fit_transform(y_true) for noise in simulators.values()])
y = [pd.DataFrame(columns, columns=list(simulators)) for columns in labels]

audit = audit_labels(X, y, random_state=0)
print(audit.to_frame("annotators").round(2))

# %%
# The errors are simulated, so the consensus can be compared with a majority vote.

vote = labels.mean(axis=2) > 0.5
print(f"Wrong in the vote: {np.mean(vote != y_true):.1%}")
print(f"Wrong in the consensus: {np.mean(audit.labels != y_true):.1%}")

# %%
# One recording with each annotator's labels, and each annotator's error rate over time.

LabelAuditDisplay.from_audit(audit, X)
NoiseFunctionDisplay(audit.noise_functions).plot()
plt.show()
