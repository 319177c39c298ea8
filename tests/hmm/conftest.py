import numpy as np
import pytest


def repeat_previous(values, is_repeated):
    steps = np.where(is_repeated, 0, np.arange(values.shape[1]))
    return np.take_along_axis(values, np.maximum.accumulate(steps, axis=1), axis=1)


def sample_sequences(
    n_sequences=60,
    n_steps=100,
    *,
    rate=0.3,
    burst_length=1,
    autocorrelation=0.0,
    persistence=0.95,
    separation=1.3,
    class_shares=None,
    seed=0,
):
    rng, shape = np.random.default_rng(seed), (n_sequences, n_steps)
    n_classes = 3 if class_shares is None else len(class_shares)
    y = rng.choice(n_classes, shape, p=class_shares)
    y = repeat_previous(y, rng.random(shape) < persistence)
    errors = rng.integers(1, n_classes, shape) * (rng.random(shape) < rate)
    y_noisy = (y + repeat_previous(errors, rng.random(shape) > 1 / burst_length)) % n_classes
    residuals = rng.normal(size=(*shape, 3))
    for t in range(1, n_steps):
        residuals[:, t] *= (1 - autocorrelation**2) ** 0.5
        residuals[:, t] += autocorrelation * residuals[:, t - 1]
    return separation * np.eye(3)[y] + residuals, y, y_noisy


@pytest.fixture(scope="session")
def make_sequences():
    """A function that returns features, true labels and observed labels of persistent classes."""
    return sample_sequences
