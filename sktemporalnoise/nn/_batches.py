"""Read windows of steps as batches. Only the steps of one batch are in memory at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch

from .._data import MISSING, Windows
from ._objective import Targets

# As many steps as a network can score while its activations stay in the processor's cache.
STEPS_PER_GROUP = 2**12

# Maps step indices to the network's float32 input.
type FeatureReader = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Batch:
    """Concatenated windows: the first member's, then the second's, and so on."""

    steps: np.ndarray
    lengths: list[np.ndarray]  # for each member, its windows' lengths
    read_features: FeatureReader

    def __len__(self) -> int:
        return len(self.steps)

    @cached_property
    def X(self) -> torch.Tensor:
        """The features, with shape (n_steps, n_features)."""
        return torch.from_numpy(self.read_features(self.steps))


@dataclass(frozen=True, eq=False)
class WindowDataset:
    """The windows of each member of an ensemble, and arrays with one entry for each step."""

    windows: list[Windows]
    read_features: FeatureReader
    labels: np.ndarray
    rows: np.ndarray  # see `Targets`
    sample_weight: np.ndarray | None
    posterior: np.ndarray | None

    def iter_batches(
        self, windows: list[Windows], n_batches: int
    ) -> Iterator[tuple[Batch, Targets]]:
        """Distribute each member's windows over the batches, in round-robin order."""
        n_members = len(windows)
        keys = np.concatenate(
            [np.arange(len(part)) % n_batches * n_members + m for m, part in enumerate(windows)]
        )
        order = keys.argsort(kind="stable")
        starts = np.concatenate([part.starts for part in windows])[order]
        lengths = np.concatenate([part.lengths for part in windows])[order]
        offsets = keys[order].searchsorted(np.arange(n_batches * n_members + 1)).tolist()
        for first in range(0, len(offsets) - 1, n_members):
            bounds = offsets[first : first + n_members + 1]
            if bounds[0] < bounds[-1]:
                steps = Windows(starts, lengths)[bounds[0] : bounds[-1]].get_steps()
                member_lengths = [lengths[start:stop] for start, stop in pairwise(bounds)]
                yield Batch(steps, member_lengths, self.read_features), self._read_targets(steps)

    def _read_targets(self, steps: np.ndarray) -> Targets:
        weights = (self.labels.take(steps) != MISSING).astype(np.float32)
        weights /= max(1, np.count_nonzero(weights))
        if self.sample_weight is not None:
            weights *= self.sample_weight.take(steps)
        return Targets(
            torch.from_numpy(self.rows.take(steps)),
            torch.from_numpy(weights),
            None if self.posterior is None else torch.from_numpy(self.posterior.take(steps, 0)),
        )


@dataclass(eq=False)
class TrainingBatches:
    """The windows, cropped and shuffled in each epoch. Setting `stopped` ends the epoch."""

    dataset: WindowDataset
    n_batches: int
    crop: bool
    rng: np.random.Generator
    stopped: bool = False

    def __iter__(self) -> Iterator[tuple[Batch, Targets]]:
        windows = self.dataset.windows
        if self.crop:
            windows = [part.cut_at_random(self.rng) for part in windows]
        shuffled = [part[self.rng.permutation(len(part))] for part in windows]
        for batch in self.dataset.iter_batches(shuffled, self.n_batches):
            if self.stopped:
                return
            yield batch


@dataclass(eq=False)
class ValidationBatches:
    """Every window once, in large batches."""

    dataset: WindowDataset

    def __iter__(self) -> Iterator[tuple[Batch, Targets]]:
        windows = self.dataset.windows
        n_steps = max(part.n_steps for part in windows)
        return self.dataset.iter_batches(windows, -(-n_steps // STEPS_PER_GROUP))
