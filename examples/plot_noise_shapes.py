"""
Noise patterns, bursts and boundary errors
==========================================

:class:`~sktemporalnoise.TemporalLabelNoise` corrupts clean labels at a rate that changes over time.
Each of these six patterns flips 30% of the labels. The dots are the fraction of each class's labels
that were flipped at each step.
"""

import matplotlib.pyplot as plt
import numpy as np

from sktemporalnoise import TemporalLabelNoise
from sktemporalnoise.datasets import make_hmm_sequences
from sktemporalnoise.inspection import NoiseFunctionDisplay
from sktemporalnoise.noise import BoundaryLabelNoise

_, y = make_hmm_sequences(2000, 100, 1, persistence=0.9, random_state=0)
patterns = ["constant", "exponential", "linear", "sigmoid", "sinusoidal", "mixed"]

figure, axes = plt.subplots(2, 3, figsize=(10, 5.5), sharex=True, layout="constrained")
for ax, pattern in zip(axes.flat, patterns, strict=True):
    noise = TemporalLabelNoise(pattern, rate=0.3, random_state=0)
    flipped = noise.fit_transform(y) != y
    display = NoiseFunctionDisplay.from_estimator(noise, ax=ax)
    for label, line in zip(noise.classes_, display.lines_, strict=True):
        fraction = np.mean(flipped, axis=0, where=y == label)
        ax.plot(fraction, ".", color=line.get_color(), markersize=2)
    ax.set(title=pattern, ylabel="Flip rate", ylim=(0, 0.55))
    ax.get_legend().set_visible(pattern == "constant")
    ax.label_outer()

# %%
# Bursts
# ------
#
# Annotators' errors are correlated in time. With ``burst=8`` a random draw is reused for eight
# steps on average. The rate at each step stays the same, but neighbouring labels no longer correct
# each other. Wrong labels are black.

figure, axes = plt.subplots(1, 3, figsize=(10, 2.8), sharey=True, layout="constrained")
for ax, burst in zip(axes, [1, 8, 30], strict=True):
    flipped = TemporalLabelNoise("linear", burst=burst, random_state=0).fit_transform(y) != y
    ax.imshow(flipped[:40], cmap="Greys", aspect="auto", interpolation="nearest")
    ax.set(title=f"burst={burst}: {flipped.mean():.0%} flipped", xlabel="Step")
axes[0].set_ylabel("Sequence")

# %%
# Boundary errors
# ---------------
#
# :class:`~sktemporalnoise.noise.BoundaryLabelNoise` moves the boundaries between events, and drops
# short events. Each row is the same sequence.

errors = {
    "clean": {"jitter": 0},
    "jitter=2": {"jitter": 2},
    "lag=4": {"jitter": 0, "lag": 4},
    "offset=[-6]": {"jitter": 0, "offset": [-6]},
    "miss_rate=1": {"jitter": 0, "miss_rate": 1, "max_missed_length": 5},
}
sequence = np.repeat([0, 1, 0, 2, 1, 0, 2, 0], [15, 20, 12, 4, 18, 14, 3, 14])[None]
rows = [BoundaryLabelNoise(**p, random_state=0).fit_transform(sequence)[0] for p in errors.values()]
figure, ax = plt.subplots(figsize=(10, 2.2), layout="constrained")
ax.imshow(rows, cmap="tab10", vmax=9, aspect="auto", interpolation="nearest")
ax.set(xlabel="Step", yticks=range(len(errors)), yticklabels=list(errors))
plt.show()
