"""
Prototypes from a noisy stream
==============================

Three classes arrive in small batches, and 35% of their labels are wrong. Plain RSLVQ learns the
probabilities of the observed labels, so it is underconfident. With a noise model, it learns those
of the true classes and estimates the flip rate online.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_blobs
from sklearn.metrics import log_loss

from sktemporalnoise.lvq import NoiseTolerantRSLVQ

X, y = make_blobs(22_000, centers=[(0, 0), (4, 0), (2, 3.5)], random_state=0)
rng = np.random.default_rng(0)
y_noisy = (y + (rng.random(len(y)) < 0.35) * rng.integers(1, 3, len(y))) % 3
X_test, y_test = X[20_000:], y[20_000:]

models = {
    "Plain RSLVQ": NoiseTolerantRSLVQ(prototypes_per_class=2, flip_rate=0, random_state=0),
    "Noise-tolerant": NoiseTolerantRSLVQ(prototypes_per_class=2, random_state=0),
}
ends, rates = range(200, 20_001, 200), []
for end in ends:
    for model in models.values():
        model.partial_fit(X[end - 200 : end], y_noisy[end - 200 : end], classes=[0, 1, 2])
    rates.append(models["Noise-tolerant"].noise_function_.flip_rate(0))

# %%
# The shading mixes the classes' colours by their probabilities. Stars are the prototypes.

colors = np.array(plt.get_cmap("tab10").colors[:3])
grid = np.stack(np.meshgrid(np.linspace(-4, 8, 200), np.linspace(-4, 8, 200)), axis=-1)
fig, axes = plt.subplots(1, 3, figsize=(12, 4), layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=False):
    shade = model.predict_proba(grid.reshape(-1, 2)) @ colors
    ax.imshow(shade.reshape(200, 200, 3), origin="lower", extent=(-4, 8, -4, 8), alpha=0.45)
    ax.scatter(*X[:600].T, c=colors[y_noisy[:600]], s=8)
    ax.scatter(
        *model.prototypes_.T, c=colors[model.prototype_labels_], marker="*", s=300, edgecolor="k"
    )
    ax.set_title(f"{name}: log loss {log_loss(y_test, model.predict_proba(X_test)):.2f}")
axes[2].plot(ends, rates, label=["class 0", "class 1", "class 2"])
axes[2].axhline(0.35, color="k", linestyle="--", label="true rate")
axes[2].set(title="Learned flip rate", xlabel="Rows seen", ylim=(0, 0.5))
axes[2].legend()
plt.show()
