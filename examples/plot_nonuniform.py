"""
Where are the labels wrong?
===========================

:class:`~sktemporalnoise.noise.NonUniformLabelNoise` flips labels at a rate that depends on the
features. :class:`~sktemporalnoise.nonuniform.NonUniformNoiseClassifier` sees only the noisy labels,
and learns that rate along with the classifier.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_blobs

from sktemporalnoise.noise import NonUniformLabelNoise
from sktemporalnoise.nonuniform import NonUniformNoiseClassifier

X, y = make_blobs(3000, centers=[[-2, 0], [2, 0]], random_state=0)
first, second = np.meshgrid(np.linspace(-5, 5, 150), np.linspace(-3.5, 3.5, 100))
grid = np.column_stack([first.ravel(), second.ravel()])
side = (grid[:, 0] > 0).astype(int)  # the likelier true class

cases = {"boundary": "boundary", "truncated": "boundary", "quadrant": "quadrant"}
figure, axes = plt.subplots(3, 3, figsize=(10, 7), sharex=True, sharey=True, layout="constrained")
for (labels, true, learned), (pattern, noise_model) in zip(axes, cases.items(), strict=True):
    noise = NonUniformLabelNoise(pattern, rate=0.15, random_state=0)
    _, y_noisy = noise.fit_resample(X, y)
    model = NonUniformNoiseClassifier(noise_model=noise_model).fit(X, y_noisy)

    labels.scatter(*X.T, s=3, c=np.array(["C0", "C1"])[y_noisy])
    labels.set(ylabel=f"{pattern} noise", xlim=(-5, 5), ylim=(-3.5, 3.5))
    rates = noise.flip_probability(grid, side), model.flip_rate(grid)[np.arange(len(grid)), side]
    for ax, rate in zip((true, learned), rates, strict=True):
        mesh = ax.pcolormesh(first, second, rate.reshape(first.shape), vmin=0, vmax=0.5)

for ax, title in zip(axes[0], ["Noisy labels", "True flip rate", "Learned flip rate"], strict=True):
    ax.set_title(title)
figure.colorbar(mesh, ax=axes, label="Flip rate of the likelier class")
plt.show()
