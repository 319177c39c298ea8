"""A sequence classifier that fits at once, to test what works with any of them."""

import numpy as np
import pytest
from scipy.special import softmax

from sktemporalnoise._base._sequence import SequenceClassifier
from sktemporalnoise._data._validation import validate_labelled
from sktemporalnoise._noise_model._function import as_noise_function


class Centroids(SequenceClassifier):
    """Predict the class with the nearest mean, and keep the validated input as `seen_`."""

    def __init__(self, *, sharpness=1.0, noise=None, missing_label=None, period=None):
        self.sharpness = sharpness
        self.noise = noise
        self.missing_label = missing_label
        self.period = period

    def fit(self, X, y, *, times=None, trusted=None, annotators=None, groups=None):
        data = self.seen_ = validate_labelled(
            self, X, y, times, trusted, annotators=annotators, groups=groups, reset=True
        )
        steps, n_classes = data.X.to_array(), len(data.classes)
        self.means_ = np.array([steps[data.labels == k].mean(axis=0) for k in range(n_classes)])
        noise = np.eye(n_classes) if self.noise is None else self.noise
        self.noise_function_ = as_noise_function(noise, data.classes, data.clock, data.positions)
        return self

    def _predict_step_proba(self, X):
        distances = ((X.to_array()[:, None] - self.means_) ** 2).sum(axis=2)
        return softmax(-self.sharpness * distances / 3, axis=1)


@pytest.fixture(name="centroids", scope="session")
def get_centroids_class():
    """The class of the classifier above."""
    return Centroids


@pytest.fixture(name="arrange", scope="session")
def get_arrange_function():
    """A function that cuts dense arrays to some lengths, as "list", "object" or "padded"."""

    def arrange_sequences(layout, lengths, array):
        if layout == "padded":
            padded = array.astype(float if array.dtype.kind in "iuf" else object)
            padded[np.arange(array.shape[1]) >= np.array(lengths)[:, None]] = np.nan
            return padded
        parts = [sequence[:length] for sequence, length in zip(array, lengths, strict=True)]
        return parts if layout == "list" else np.fromiter(parts, object, len(parts))

    return arrange_sequences
