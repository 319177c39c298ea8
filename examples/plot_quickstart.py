"""
Quick start: learn from noisy labels, and see the noise
=======================================================

Three in ten training labels are wrong here. One class is mislabelled most at the start of a
sequence, and the other at its end. Each method trains on those labels alone, and is scored on clean
test labels. The figure, also saved as ``quickstart.png``, compares their estimates of the noise
with the truth.
"""

import matplotlib.pyplot as plt
from sklearn.model_selection import train_test_split

from sktemporalnoise import (
    AnchorTimeClassifier,
    GRUClassifier,
    TemporalLabelNoise,
    TenorClassifier,
    VolMinTimeClassifier,
)
from sktemporalnoise.datasets import make_hmm_sequences
from sktemporalnoise.inspection import NoiseFunctionDisplay
from sktemporalnoise.metrics import noise_function_mae

X, y = make_hmm_sequences(300, 50, n_features=4, persistence=0.9, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
noise = TemporalLabelNoise("mixed", rate=0.3, random_state=0)
y_noisy = noise.fit_transform(y_train)

# %%
# Compare the methods with a GRU that is given the clean labels.
clean = GRUClassifier(random_state=0).fit(X_train, y_train)
print(f"{'':<14}{'accuracy':>10}{'error of Q':>12}")
print(f"{'Clean labels':<14}{clean.score(X_test, y_test):>10.1%}")
models = {
    "Uncorrected": GRUClassifier(random_state=0),
    "AnchorTime": AnchorTimeClassifier(random_state=0),
    "VolMinTime": VolMinTimeClassifier(random_state=0),
    "TENOR": TenorClassifier(random_state=0),
}
for name, model in models.items():
    model.fit(X_train, y_noisy)
    error = noise_function_mae(noise.noise_function_, model.noise_function_)
    print(f"{name:<14}{model.score(X_test, y_test):>10.1%}{error:>12.3f}")

# %%
# Draw the three estimates of the noise.
figure, axes = plt.subplots(1, 3, figsize=(10, 3.2), sharey=True, layout="constrained")
for name, ax in zip(list(models)[1:], axes, strict=True):
    NoiseFunctionDisplay.from_estimator(models[name], truth=noise.noise_function_, ax=ax)
    ax.set(title=name, ylim=(0, 0.8))
    ax.label_outer()
figure.savefig("quickstart.png", dpi=90)
print("Saved quickstart.png")
