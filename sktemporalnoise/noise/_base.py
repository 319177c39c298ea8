"""How the simulators read labels and rates, and write the corrupted labels."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._data import MISSING, Layout, encode_labels, flatten_steps
from .._utils import StepsArray, StepsLike

type RateLike = ArrayLike | Mapping[object, float]


class EncodedLabels(NamedTuple):
    """Validated labels."""

    layout: Layout  # in which trailing missing labels are padding
    classes: np.ndarray
    codes: np.ndarray  # each real step's index in `classes`, or MISSING
    flattened: tuple[Layout, np.ndarray]  # the result of `flatten_steps`


class LabelTransformer(TransformerMixin, BaseEstimator):
    """Base of the transformers whose input is sequences of labels."""

    classes_: np.ndarray
    missing_label: object

    def _read_labels(self, X: StepsLike, classes: np.ndarray | None = None) -> EncodedLabels:
        name = type(self).__name__
        if getattr(X, "ndim", 0) == 3:
            raise ValueError(
                f"{name} takes labels of shape (n_sequences, n_steps), but X is 3-D. A Pipeline "
                "passes the features: use NoisyTrainingClassifier(estimator, noise) instead."
            )
        layout, values = flattened = flatten_steps(X, "y")
        if layout.kind == "rows":
            raise ValueError(
                f"{name} takes labels of shape (n_sequences, n_steps), but X has shape "
                f"{values.shape}. Reshape your data: y[None] for a single recording. For a long "
                "table, put NoisyTrainingClassifier inside LongFormatClassifier."
            )
        if len(values) == 0:
            raise ValueError(
                f"Found 0 feature(s) (shape=({len(layout.widths)}, 0)) while a minimum of 1 is "
                "required: X has no labels."
            )
        classes, codes = encode_labels(values, self.missing_label, classes)
        layout = layout.mark_padding(codes == MISSING)
        return EncodedLabels(layout, classes, layout.drop_padding(codes), flattened)

    def _read_fit_labels(self, X: StepsLike, classes: np.ndarray | None = None) -> EncodedLabels:
        """Validate the input of `fit`, and set `classes_` and `n_features_in_`."""
        labels = self._read_labels(X, classes)
        if labels.layout.n_steps == 0:
            raise ValueError("Input y contains NaN or another missing label at every step.")
        self.classes_ = labels.classes
        self.__dict__.pop("n_features_in_", None)
        if labels.layout.kind == "dense":
            self.n_features_in_ = int(labels.layout.widths[0])
        return labels

    def _read_transform_labels(self, X: StepsLike) -> EncodedLabels:
        check_is_fitted(self)
        labels = self._read_labels(X, self.classes_)
        width = labels.layout.widths[0]
        if labels.layout.kind == "dense" and width != getattr(self, "n_features_in_", width):
            raise ValueError(
                f"X has {width} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input: it was fitted on that many steps. Fit "
                "it again or, to apply the fitted noise to other lengths, pass list(X)."
            )
        return labels

    def _write_labels(
        self, X: StepsLike, labels: EncodedLabels, steps: np.ndarray, codes: np.ndarray
    ) -> StepsArray:
        """Return a copy of X in which the real steps `steps` have the classes `codes`."""
        layout = labels.layout
        indices = np.flatnonzero(layout.is_real())[steps] if layout.padded else steps
        return replace_labels(X, indices, self.classes_[codes], labels.flattened)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.non_deterministic = True
        tags.input_tags.categorical = True
        tags.input_tags.string = True
        tags.input_tags.allow_nan = True
        return tags


def replace_labels(
    y: StepsLike,
    indices: np.ndarray,
    labels: np.ndarray,
    flattened: tuple[Layout, np.ndarray] | None = None,
) -> StepsArray:
    """Return a copy of y with new labels at `indices`, which count all steps end to end."""
    layout, values = flattened or flatten_steps(y, "y")
    dtype = values.dtype
    if labels.dtype != dtype and (labels.astype(dtype) != labels).any():  # such as a longer string
        dtype = np.promote_types(dtype, labels.dtype)
    values = values.astype(dtype)
    values[indices] = labels
    result: StepsArray = layout.restore_layout(values)
    if dtype.kind == "O" and layout.kind != "dense" and isinstance(y, Iterable):
        # Sequences of several dtypes, such as integers beside floats with NaN, keep their own.
        for index, sequence in enumerate(y):
            if isinstance(sequence, np.ndarray) and sequence.dtype.kind != "O":
                result[index] = result[index].astype(sequence.dtype.type)
    return result


def read_rates(rate: RateLike, classes: np.ndarray) -> np.ndarray:
    """Return a 0-D array for one overall rate, or else one rate for each class."""
    listed = [rate.get(label, np.nan) for label in classes] if isinstance(rate, Mapping) else rate
    rates = np.asarray(listed, dtype=float)
    expected_shape = () if isinstance(rate, Real) else classes.shape
    if rates.shape != expected_shape or not ((rates >= 0) & (rates <= 1)).all():
        raise ValueError(
            f"rate needs a number from 0 to 1 for each of the classes {classes.tolist()}, but it "
            f"is {rate!r}."
        )
    return rates
