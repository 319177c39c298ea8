"""The quadrants about the medians of two features."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from sklearn.base import BaseEstimator


@dataclass(frozen=True)
class Quadrants:
    """Numbers samples from 0 to 3, anticlockwise from where both features are high."""

    columns: np.ndarray
    medians: np.ndarray

    @classmethod
    def from_features(
        cls, estimator: BaseEstimator, X: np.ndarray, features: Sequence[int | str]
    ) -> Quadrants:
        """Divide X by two features, given by position or by a name that `estimator` recorded."""
        names = list(getattr(estimator, "feature_names_in_", []))
        columns = [names.index(feature) if feature in names else feature for feature in features]
        n_features = X.shape[1]
        known = [isinstance(k, Integral) and -n_features <= int(k) < n_features for k in columns]
        if known != [True, True]:
            raise ValueError(
                f"features needs the positions or names of two columns, but it is {features!r} and "
                f"X has {n_features} feature(s)."
            )
        indices = np.array(columns)
        medians = np.median(X[:, indices], axis=0)
        # A feature that is mostly at its maximum, such as a flag, is split just below it.
        is_maximum = medians == X[:, indices].max(axis=0)
        return cls(indices, np.where(is_maximum, np.nextafter(medians, -np.inf), medians))

    def __call__(self, X: np.ndarray) -> np.ndarray:
        right, up = (X[:, self.columns] > self.medians).T
        return np.asarray(np.where(up, 1 - right, 2 + right))
