"""Runs of consecutive steps, in the numbering where all sequences lie end to end."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ._layout import Layout


@dataclass(frozen=True, eq=False)
class Windows:
    """Window `w` holds the steps `starts[w]:starts[w] + lengths[w]`. None is empty."""

    starts: np.ndarray
    lengths: np.ndarray

    @classmethod
    def from_offsets(cls, offsets: np.ndarray, size: int) -> Windows:
        """Cut each sequence into the fewest equal windows of at most `size` steps."""
        lengths = np.diff(offsets)
        n_parts = -(-lengths // size)
        sequence, part = _enumerate_parts(n_parts)
        starts = offsets[sequence] + part * lengths[sequence] // n_parts[sequence]
        return cls(starts, np.diff(starts, append=offsets[-1]))

    @classmethod
    def from_sliding(
        cls, offsets: np.ndarray, size: int, look_ahead: bool
    ) -> tuple[Windows, Windows]:
        """Return overlapping windows of at most `size` steps, and the part of each to keep.

        The parts tile the sequences. Each has half a window of context: before it or, with
        `look_ahead`, on both sides. A sequence that fits in one window is left whole.
        """
        lengths, stride = np.diff(offsets), (size + 1) // 2
        sequence, part = _enumerate_parts(
            np.minimum(lengths, 1 + np.maximum(-((size - lengths) // stride), 0))
        )
        starts = offsets[sequence] + part * stride
        context = (size - stride) // (1 + look_ahead)
        kept = starts + context * (part > 0)
        return (
            cls(starts, np.minimum(size, offsets[sequence + 1] - starts)),
            cls(kept, np.diff(kept, append=offsets[-1])),
        )

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: np.ndarray | slice) -> Windows:
        return Windows(self.starts[rows], self.lengths[rows])

    @property
    def n_steps(self) -> int:
        """The number of steps in all windows."""
        return int(self.lengths.sum())

    def get_steps(self) -> np.ndarray:
        """Return the steps of the first window, then of the second, and so on."""
        shift = self.starts - (self.lengths.cumsum() - self.lengths)
        return np.asarray(np.arange(self.n_steps) + shift.repeat(self.lengths))

    def iter_groups(self, n_steps: int) -> Iterator[slice]:
        """Yield consecutive groups of windows, each with about `n_steps` steps."""
        firsts = np.unique((self.lengths.cumsum() - 1) // n_steps, return_index=True)[1]
        return map(slice, firsts, [*firsts[1:], None], strict=False)

    def cut_at_random(self, rng: np.random.Generator) -> Windows:
        """Cut each window in two at a random step."""
        heads = rng.integers(self.lengths)
        halves = Windows(
            np.r_[self.starts, self.starts + heads], np.r_[heads, self.lengths - heads]
        )
        return halves[halves.lengths > 0]


def _enumerate_parts(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Given each sequence's number of parts, return each part's sequence and index in it."""
    parts = Layout("list", counts, counts)
    return parts.get_sequence_indices(), parts.get_step_indices()
