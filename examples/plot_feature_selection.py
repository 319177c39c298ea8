"""
Mutual information under label noise
====================================

Flipped labels hide information. The noise-tolerant estimate restores most of it, and its selector
finds features that matter only together, which a univariate score misses.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.feature_selection import mutual_info_classif

from sktemporalnoise.feature_selection import NoiseTolerantMISelector, noise_tolerant_mutual_info

rng = np.random.default_rng(0)
y = rng.integers(2, size=3000)
X = rng.normal(3 * y)[:, None]
rates, uniforms = np.linspace(0, 0.35, 8), rng.random(len(y))
plain = [noise_tolerant_mutual_info(X, y ^ (uniforms < rate), flip_rate=0) for rate in rates]
tolerant = [noise_tolerant_mutual_info(X, y ^ (uniforms < rate)) for rate in rates]

# %%
# Of ten features, only the first three matter, and two of those only through their product.

X = rng.uniform(-1, 1, size=(1000, 10))
y_noisy = (X[:, 0] * X[:, 1] + 0.3 * X[:, 2] > 0) ^ (rng.random(len(X)) < 0.2)
selector = NoiseTolerantMISelector().fit(X, y_noisy)

fig, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
left.axhline(plain[0], color="k", linestyle="--", label="clean labels")
left.plot(rates, tolerant, "o-", label="noise-tolerant")
left.plot(rates, plain, "o-", label="plain")
left.set(title="Two Gaussian classes", xlabel="Flip rate", ylabel="Mutual information (nats)")
left.legend()

features, univariate = np.arange(10), mutual_info_classif(X, y_noisy, random_state=0)
for mask, color, label in (
    (selector.support_, "C0", "selected"),
    (~selector.support_, "C7", "dropped"),
):
    right.scatter(features[mask], univariate[mask], s=80, color=color, label=label)
right.set(
    title="Selection", xlabel="Feature", ylabel="Univariate information (nats)", xticks=features
)
right.legend()
plt.show()
