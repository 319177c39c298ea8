"""Corrupt labels where annotators err: at the boundaries of events."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .._data import MISSING, find_run_edges
from .._utils import Interval, Seed, StepsArray, StepsLike, _fit_context, make_generator
from ._base import EncodedLabels, LabelTransformer


@dataclass(kw_only=True, eq=False, repr=False)
class BoundaryLabelNoise(LabelTransformer):
    """Move the boundaries between events, and drop short events.

    An event is a run of steps with one label. A missed event takes the label of the event before
    it, so a sequence's first event is never missed. Each remaining boundary then moves by::

        lag + jitter * standard normal number + the clock offset of its sequence

    rounded to whole steps. An event disappears if its boundaries cross or leave the sequence.

    It transforms labels, not features: to corrupt the training labels of a model, use
    :class:`NoisyTrainingClassifier`.

    Parameters
    ----------
    jitter : float, default=2.0
        The standard deviation of each boundary's own shift, in steps.
    lag : float, default=0.0
        The number of steps by which every boundary is late; negative for early.
    offset : float or array-like of shape (n_sequences,), default=0.0
        The standard deviation of the clock offsets, in steps: each sequence draws one from a normal
        distribution. An array gives the offsets themselves, positive where the labels are late.
    miss_rate : float, default=0.0
        The probability that a short event is missed.
    max_missed_length : int, default=10
        The number of steps up to which an event is short.
    missing_label : int, float or str, default=None
        A value that marks a missing label, besides NaN, None and masked entries. Missing labels
        stay missing, and count as steps of the event before them.
    random_state : int, RandomState instance or None, default=None
        Pass an int for the same draws at every call.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels seen in `fit`.
    n_features_in_ : int
        The number of steps. Set only if `fit` was given one 2-D array.

    Examples
    --------
    >>> from sktemporalnoise.noise import BoundaryLabelNoise
    >>> y = [[0, 0, 1, 0, 0, 1, 1, 1, 1, 1]]
    >>> BoundaryLabelNoise(jitter=0, lag=2).fit_transform(y)
    [array([0, 0, 0, 0, 1, 0, 0, 1, 1, 1])]
    >>> BoundaryLabelNoise(jitter=0, miss_rate=1, max_missed_length=1).fit_transform(y)
    [array([0, 0, 0, 0, 0, 1, 1, 1, 1, 1])]
    """

    jitter: float = 2.0
    lag: float = 0.0
    offset: ArrayLike = 0.0
    miss_rate: float = 0.0
    max_missed_length: int = 10
    missing_label: object = None
    random_state: Seed = None

    _parameter_constraints = {
        "jitter": [Interval(Real, 0, None, closed="left")],
        "lag": [Interval(Real, None, None, closed="neither")],
        "offset": [Interval(Real, 0, None, closed="left"), "array-like"],
        "miss_rate": [Interval(Real, 0, 1, closed="both")],
        "max_missed_length": [Interval(Integral, 1, None, closed="left")],
        "missing_label": "no_validation",
        "random_state": ["random_state"],
    }

    @_fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: StepsLike, y: None = None) -> Self:
        """Record the classes of the clean labels X: (n_sequences, n_steps), or a list of arrays."""
        self._read_fit_labels(X)
        return self

    def transform(self, X: StepsLike) -> StepsArray:
        """Return a corrupted copy of the labels X, with their layout, dtype and missing labels."""
        return self._corrupt_labels(X, self._read_transform_labels(X))

    @_fit_context(prefer_skip_nested_validation=True)
    def fit_transform(self, X: StepsLike, y: None = None) -> StepsArray:
        """Call :meth:`fit` and :meth:`transform` on the same labels."""
        return self._corrupt_labels(X, self._read_fit_labels(X))

    def _corrupt_labels(self, X: StepsLike, labels: EncodedLabels) -> StepsArray:
        offsets = labels.layout.offsets
        rng = make_generator(self.random_state, "boundary noise")
        clock_offsets = self._sample_clock_offsets(len(offsets) - 1, rng)
        starts, codes = _find_events(labels)
        sequences = labels.layout.find_sequences(starts)
        is_first = starts == offsets[sequences]

        is_short = np.diff(starts, append=offsets[-1]) <= self.max_missed_length
        is_kept = is_first | ~is_short | (rng.random(len(starts)) >= self.miss_rate)
        kept = np.flatnonzero(is_kept)
        # The events on both sides of a missed one merge if they have the same label.
        kept = kept[is_first[kept] | (np.diff(codes[kept], prepend=MISSING) != 0)]
        starts, codes, sequences = starts[kept], codes[kept], sequences[kept]

        shifts = rng.normal(self.lag + clock_offsets[sequences], self.jitter)
        shifts[is_first[kept]] = 0
        moved = np.clip(starts + shifts, offsets[sequences], offsets[sequences + 1])
        # Crossed boundaries meet halfway: either running extreme alone would add a lag.
        moved = (np.maximum.accumulate(moved) + np.minimum.accumulate(moved[::-1])[::-1]) / 2
        noisy = np.repeat(codes, np.diff(np.rint(moved), append=offsets[-1]).astype(np.intp))
        changed = np.flatnonzero((noisy != labels.codes) & (labels.codes != MISSING))
        return self._write_labels(X, labels, changed, noisy[changed])

    def _sample_clock_offsets(self, n_sequences: int, rng: np.random.Generator) -> np.ndarray:
        offset = np.asarray(self.offset, dtype=float)
        if offset.ndim == 0:
            offset = rng.normal(0, offset, n_sequences)
        if offset.shape != (n_sequences,) or not np.isfinite(offset).all():
            raise ValueError(
                f"offset needs a finite number for each of the {n_sequences} sequences, but it is "
                f"{offset}. In cross-validation, pass one standard deviation instead."
            )
        return offset.round()


def _find_events(labels: EncodedLabels) -> tuple[np.ndarray, np.ndarray]:
    """Return the first step and the class of each event. The events cover every real step."""
    layout, labelled = labels.layout, np.flatnonzero(labels.codes != MISSING)
    codes = labels.codes[labelled]
    # Trailing missing labels are padding, so a sequence that has a real step has a label.
    sequence_starts = layout.offsets[:-1][layout.lengths > 0]
    first_labels = np.searchsorted(labelled, sequence_starts)
    labelled[first_labels] = sequence_starts
    starts = find_run_edges(codes, breaks=first_labels)[:-1]
    return labelled[starts], codes[starts]
