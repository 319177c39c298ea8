"""A classifier's scores beside the observed labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from .._data import MISSING, LabelledSteps, Windows
from ._grid import TimeGrid

# Labels further apart than this many times their median spacing are not neighbours.
_MAX_GAP = 4
_SAMPLE_WINDOW_SIZE = 128
_MIN_LOG_PROBA = -20


@dataclass(frozen=True, eq=False)
class ScoredLabels:
    """What is known of each step, the sequences lying end to end."""

    scores: np.ndarray  # (n_steps, n_classes): the classifier's logits
    labels: np.ndarray  # class indices, or MISSING
    trusted: np.ndarray
    knots: np.ndarray  # which matrix of Q applies
    first: np.ndarray  # whether a sequence starts here

    @classmethod
    def from_steps(cls, scores: np.ndarray, data: LabelledSteps, grid: TimeGrid) -> ScoredLabels:
        """Pair the scores of all steps with validated labels."""
        knots = grid.find_nearest_knots(data.positions)
        return cls(scores, data.labels, data.trusted, knots, data.segments.get_step_indices() == 0)

    def __len__(self) -> int:
        return len(self.labels)

    def take_steps(self, steps: np.ndarray | slice, first: np.ndarray) -> ScoredLabels:
        """Keep some steps, as sequences that start where `first` is true."""
        scores, labels = self.scores[steps].astype(float, copy=False), self.labels[steps]
        return ScoredLabels(scores, labels, self.trusted[steps], self.knots[steps], first)

    def drop_missing(self) -> ScoredLabels:
        """Keep the steps that have a label, starting a new sequence after each large gap."""
        steps = np.flatnonzero(self.labels != MISSING)
        if len(steps) == len(self):
            return self
        return self.take_steps(steps, find_sequence_starts(steps, np.cumsum(self.first)[steps]))

    def sample_windows(self, n_steps: int) -> ScoredLabels:
        """Keep evenly spaced windows, of about `n_steps` steps in all, each as a sequence."""
        if len(self) <= n_steps:
            return self.take_steps(slice(None), self.first)
        windows = Windows.from_offsets(self.offsets, _SAMPLE_WINDOW_SIZE)
        n_windows = -(-len(windows) * n_steps // len(self))
        windows = windows[np.linspace(0, len(windows) - 1, n_windows).astype(np.intp)]
        steps = windows.get_steps()
        return self.take_steps(steps, steps == windows.starts.repeat(windows.lengths))

    def iter_chunks(self, size: int) -> Iterator[ScoredLabels]:
        """Cut the steps into chunks of about `size`, between sequences where possible."""
        cuts = np.arange(0, len(self), size)
        starts = self.offsets[np.searchsorted(self.offsets, cuts, side="right") - 1]
        for start, end in pairwise([*np.where(cuts - starts < size, starts, cuts), len(self)]):
            yield self.take_steps(slice(start, end), np.r_[True, self.first[start + 1 : end]])

    @property
    def n_classes(self) -> int:
        """The number of classes."""
        return int(self.scores.shape[1])

    @cached_property
    def offsets(self) -> np.ndarray:
        """Sequence `s` holds the steps `offsets[s]:offsets[s + 1]`."""
        return np.append(np.flatnonzero(self.first), len(self))

    @cached_property
    def score_changes(self) -> np.ndarray:
        """What each step added to the scores. A recurrent classifier's also hold the past."""
        return np.where(self.first[:, None], self.scores, np.diff(self.scores, axis=0, prepend=0))

    @cached_property
    def log_proba(self) -> np.ndarray:
        """The classifier's log-probabilities, bounded below."""
        return np.asarray(np.log(compute_softmax(self.scores).clip(min=np.exp(_MIN_LOG_PROBA))))

    @cached_property
    def noisy(self) -> np.ndarray:
        """The labels that may be wrong, with the trusted ones missing."""
        return np.where(self.trusted, MISSING, self.labels).astype(np.intp)

    @cached_property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct rows (knot, previous label, label), and each step's index in them."""
        shape = (self.knots.max() + 1, self.n_classes + 1, self.n_classes + 1)
        keys = self.knots, np.roll(self.noisy, 1) + 1, self.noisy + 1
        codes, index = np.unique(np.ravel_multi_index(keys, shape), return_inverse=True)
        return np.column_stack(np.unravel_index(codes, shape)) - [0, 1, 1], index

    def compute_likelihoods(self, Q: np.ndarray, *, log: bool = False) -> np.ndarray:
        """Return the probability of each labelled step's label, under each true class."""
        table = np.concatenate([Q.mT, np.eye(self.n_classes)[None]]).reshape(-1, self.n_classes)
        rows = np.where(self.trusted, len(Q), self.knots) * self.n_classes + self.labels
        with np.errstate(divide="ignore"):
            return np.asarray((np.log(table) if log else table).take(rows, axis=0))


def find_sequence_starts(steps: np.ndarray, sequences: np.ndarray) -> np.ndarray:
    """Return whether each of some steps is the first of its sequence, or follows a large gap."""
    gaps, first = np.diff(steps, prepend=0), np.diff(sequences, prepend=-1) != 0
    return np.asarray(first if first.all() else first | (gaps > _MAX_GAP * np.median(gaps[~first])))


def compute_softmax(scores: np.ndarray) -> np.ndarray:
    """Return the softmax of each row, several times faster than scipy if the rows are short."""
    odds = scores.T.astype(float, order="C")
    odds -= odds.max(axis=0)
    np.exp(odds, out=odds)
    return np.ascontiguousarray((odds / odds.sum(axis=0)).T)
