"""
Four models that ignore outliers
================================

Pointwise probability reinforcements lower the weight of the samples that a model finds improbable.
In each panel 15% of the samples are outliers, and the paler a sample, the less weight it was given.
All the estimators have their default settings.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import HuberRegressor, LinearRegression, LogisticRegression

from sktemporalnoise.reinforcement import (
    ReinforcedLinearRegression,
    ReinforcedLogisticRegression,
    ReinforcedLSSVR,
    ReinforcedPCA,
)

rng = np.random.default_rng(0)
figure, ((linear, kernel), (logistic, pca)) = plt.subplots(
    2, 2, figsize=(9, 7), layout="constrained"
)
REINFORCED = {"label": "reinforced", "color": "C0", "linewidth": 2}
PLAIN = {"label": "plain", "color": "C3", "linestyle": "--"}


def plot_samples(ax, x, y, weights, marker="o"):
    ax.scatter(x, y, 18, weights, marker=marker, cmap="Greys", vmin=0, vmax=1.6, edgecolors="0.4")


# A cluster with high leverage, which also misleads Huber's regression.
X = np.r_[rng.normal(0, 1, (170, 1)), rng.normal(7, 0.3, (30, 1))]
y = np.r_[2 * X[:170, 0], np.full(30, -4)] + rng.normal(0, 0.7, 200)
model, grid = ReinforcedLinearRegression().fit(X, y), np.linspace(-3, 8, 200)[:, None]
plot_samples(linear, X, y, model.sample_weight_)
linear.plot(grid, model.predict(grid), **REINFORCED)
linear.plot(grid, LinearRegression().fit(X, y).predict(grid), **PLAIN)
linear.plot(grid, HuberRegressor().fit(X, y).predict(grid), ":", color="C1", label="Huber")
linear.set(title="Linear regression", ylim=(-8, 8))

# Targets that are too high. A mean weight of 1 gives the plain model.
X = rng.uniform(-3, 8, (200, 1))
y = np.sin(1.5 * X[:, 0]) + rng.normal(0, 0.15, 200)
y[:30] += rng.uniform(2, 5, 30)
model = ReinforcedLSSVR().fit(X, y)
plot_samples(kernel, X, y, model.sample_weight_)
kernel.plot(grid, model.predict(grid), **REINFORCED)
kernel.plot(grid, ReinforcedLSSVR(mean_weight=1).fit(X, y).predict(grid), **PLAIN)
kernel.set(title="Least-squares SVR")

# A group of circles far on the triangles' side.
y = np.arange(200) >= 115
X = rng.normal(size=(200, 2)) + np.outer(y, [4, 0])
X[:30] += [8, 6]
model = ReinforcedLogisticRegression().fit(X, y)
for rows, marker in [(~y, "o"), (y, "^")]:
    plot_samples(logistic, *X[rows].T, model.sample_weight_[rows], marker)
logistic.autoscale(False)
for fit, style in [(model, REINFORCED), (LogisticRegression().fit(X, y), PLAIN)]:
    (a, b), c = fit.coef_[0], fit.intercept_[0]
    logistic.axline((-c / a, 0), slope=-a / b, **style)
logistic.set(title="Logistic regression")

# A cluster off the main axis.
X = rng.normal(0, [3, 0.6], (200, 2))
X[:30] = rng.normal([3, 11], 0.7, (30, 2))
model = ReinforcedPCA(1).fit(X)
plot_samples(pca, *X.T, model.sample_weight_)
for fit, style in [(model, REINFORCED), (PCA(1).fit(X), PLAIN)]:
    pca.axline(fit.mean_, fit.mean_ + fit.components_[0], **style)
pca.set(title="First principal component")

figure.legend(*linear.get_legend_handles_labels(), loc="outside lower center", ncols=3)
plt.show()
