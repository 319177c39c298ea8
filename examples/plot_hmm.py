"""
A hidden Markov model that repairs its labels
=============================================

Three classes overlap heavily at each step, but persist. 30% of the labels are wrong, first
independently and then in bursts. :class:`~sktemporalnoise.hmm.NoiseTolerantHMM` estimates the rate
and the persistence of the errors, and repairs most labels.
"""

import matplotlib.pyplot as plt
import numpy as np

from sktemporalnoise.datasets import make_hmm_sequences
from sktemporalnoise.hmm import NoiseTolerantHMM

X, y = make_hmm_sequences(60, 200, 2, n_classes=3, persistence=0.95, variance=1, random_state=0)
rng = np.random.default_rng(0)

figure, axes = plt.subplots(2, figsize=(8, 4.5), sharex=True, layout="constrained")
for ax, (kind, burst_length) in zip(axes, [("Independent errors", 1), ("Bursts", 10)], strict=True):
    shape = len(y), y.shape[1] // burst_length
    errors = rng.integers(1, 3, shape) * (rng.random(shape) < 0.3)
    y_noisy = (y + errors.repeat(burst_length, axis=1)) % 3

    hmm = NoiseTolerantHMM().fit(X, y_noisy)
    repaired = hmm.label_posterior(X, y_noisy).argmax(axis=-1)

    rows = {"true": y, "observed": y_noisy, "repaired": repaired}
    ax.pcolormesh([labels[0] for labels in rows.values()], cmap="cividis", vmin=0, vmax=2)
    ax.hlines([1, 2], 0, y.shape[1], color="white", linewidth=4)
    names = [f"{name}, {np.mean(labels == y):.0%} correct" for name, labels in rows.items()]
    ax.set_yticks([0.5, 1.5, 2.5], names)
    ax.invert_yaxis()
    rate, persistence = hmm.noise_function_.flip_rate().mean(), hmm.error_persistence_
    ax.set_title(f"{kind}: estimated rate {rate:.2f}, persistence {persistence:.2f}")
axes[-1].set_xlabel("step of the first sequence")
plt.show()
