"""Each annotator's labels as sequences of their own, so that cost follows the labels present."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._data import MISSING, Annotations, LabelledSteps
from .._utils import compile_kernel
from ._scored_labels import ScoredLabels, find_sequence_starts


@dataclass(frozen=True, eq=False)
class LabelTracks:
    """One entry for each label, sorted by annotator and then by step."""

    steps: np.ndarray
    annotators: np.ndarray
    scored: ScoredLabels

    @classmethod
    def from_annotations(cls, annotations: Annotations, scored: ScoredLabels) -> LabelTracks:
        """Pair each label with the scores of its step."""
        order = np.argsort(annotations.annotators, kind="stable")
        steps, annotators = annotations.steps[order], annotations.annotators[order]
        first = find_sequence_starts(steps, annotators * len(scored) + scored.first.cumsum()[steps])
        labels, trusted = annotations.labels[order], annotations.trusted[order]
        entries = ScoredLabels(scored.scores[steps], labels, trusted, scored.knots[steps], first)
        return cls(steps, annotators, entries)

    @property
    def indicators(self) -> np.ndarray:
        """The one-hot labels."""
        return np.asarray(np.eye(self.scored.n_classes)[self.scored.labels])

    def iter_annotators(self) -> Iterator[tuple[int, slice]]:
        """Yield each annotator who has labels, and the entries that hold them."""
        bounds = np.searchsorted(self.annotators, np.arange(self.annotators.max(initial=-1) + 2))
        for annotator in np.flatnonzero(np.diff(bounds)):
            yield int(annotator), slice(bounds[annotator], bounds[annotator + 1])


def get_annotations(data: LabelledSteps) -> Annotations:
    """Return the annotations or, if no annotator is named, the labels as those of a single one."""
    if data.annotations is not None:
        return data.annotations
    steps = np.flatnonzero(data.labels != MISSING)
    return Annotations(np.zeros(1), steps, 0 * steps, data.labels[steps], data.trusted[steps])


@compile_kernel
def average_neighbors(
    values: np.ndarray, steps: np.ndarray, first: np.ndarray, width: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return exponential moving averages over `width` steps, of earlier and of later rows.

    Each average includes the row itself, and stays within its sequence.
    """
    past, future, decay = values.copy(), values.copy(), np.exp(-1 / width)
    for t in range(1, len(values)):
        u = len(values) - t
        forward = 0.0 if first[t] else decay ** (steps[t] - steps[t - 1])
        backward = 0.0 if first[u] else decay ** (steps[u] - steps[u - 1])
        for c in range(values.shape[1]):
            past[t, c] += forward * (past[t - 1, c] - values[t, c])
            future[u - 1, c] += backward * (future[u, c] - values[u - 1, c])
    return past, future
