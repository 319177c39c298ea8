"""What the transformers of multichannel signals share."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, gen_batches

from .._data import Sequences, read_features
from .._utils import StepsLike, warn_caller

# 2 MB of samples at a time stay in the processor's cache.
_BATCH_VALUES = 2**18


class SignalTransformer(TransformerMixin, BaseEstimator):
    """Base of the transformers that compute the same features from each channel.

    Sequences have no data frame form, so a subclass disables `set_output` with the class argument
    `auto_wrap_output_keys=None`, which is not inherited.
    """

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Return the feature names, (n_features_out,), given the channels' or those from `fit`."""
        suffixes = self._get_feature_suffixes()
        channels = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return np.array([f"{name}_{suffix}" for name in channels for suffix in suffixes], object)

    def _get_feature_suffixes(self) -> list[str]:
        """Return the names of one channel's features, or raise NotFittedError."""
        raise NotImplementedError

    def _read_fit_signals(self, X: StepsLike) -> Sequences:
        sequences = read_features(X, self, reset=True)
        if sequences.layout.kind == "rows":
            warn_caller(
                "X is 2-D, so each row is taken as a separate sequence of one step, which has no "
                "variation. If it is a single recording, pass X[None]."
            )
        return sequences

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


def iter_batches(indices: np.ndarray, values_per_index: int) -> Iterator[np.ndarray]:
    """Yield consecutive batches of `indices` whose values fit in the processor's cache."""
    batch_size = max(1, _BATCH_VALUES // values_per_index)
    return (indices[batch] for batch in gen_batches(len(indices), batch_size))
