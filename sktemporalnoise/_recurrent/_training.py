"""One fit's data, arranged for the network."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from sklearn.callback import CallbackContext

from .._data import MISSING, LabelledSequences
from .._noise_model import LabelChain, ScoredLabels, TimeGrid
from ..nn._batches import FeatureReader, TrainingBatches, ValidationBatches, WindowDataset
from ..nn._net import SequenceNet, StageBatches
from ..nn._scoring import compute_logits
from ._split import WindowSplit

# The labels in each network's automatic batch. Fewer cost accuracy, and more cost time.
_LABELS_PER_BATCH = 512
# Limits for sparse labels, and for data so small that an epoch would not be worth validating.
_MAX_STEPS_PER_BATCH, _MIN_BATCHES = 2**14, 8
# Enough to resolve the tolerance of early stopping.
_MAX_VALIDATION_LABELS = 2**15
# Enough to estimate flip rates to 0.005 at each of 30 times.
_MAX_SCORED_STEPS = 2**18


@dataclass(eq=False)
class Training:
    """The state that the stages of one fit share."""

    data: LabelledSequences
    split: WindowSplit
    grid: TimeGrid  # the times at which Q is stored
    read_features: FeatureReader
    rng: np.random.Generator
    context: CallbackContext
    posterior: np.ndarray | None = None  # if set, the targets that replace the labels
    sample_weight: np.ndarray | None = None  # if set, the weights in the loss
    stop_requested: bool = False
    scored: ScoredLabels = field(init=False)  # the first part, scored after the latest stage

    @cached_property
    def knots(self) -> np.ndarray:
        """The knot of the grid that is nearest to each step."""
        return self.grid.find_nearest_knots(self.data.positions)

    @property
    def class_shares(self) -> np.ndarray:
        """Each class's share of the labels."""
        counts = np.bincount(self.data.labels[self.data.labels != MISSING])
        return counts / counts.sum()

    @cached_property
    def parts(self) -> list[WindowSplit]:
        """A random partition of the windows. The noise is estimated from the first part."""
        lengths = self.split.windows.lengths
        order = self.rng.permutation(len(lengths))
        part = (lengths[order].cumsum() - lengths[order]) // _MAX_SCORED_STEPS
        rows = np.split(order, np.flatnonzero(np.diff(part)) + 1)
        return [self.split[np.sort(part_rows)] for part_rows in rows]

    def make_batches(self, batch_size: int | str, crop: bool) -> StageBatches:
        """Return the training batches and, if there are validation windows, their batches."""
        data, split, members = self.data, self.split, range(self.split.n_members)
        rows = np.where(data.trusted, len(self.grid), self.knots) * len(data.classes)
        rows += data.labels.clip(min=0)
        arrays = self.read_features, data.labels, rows, self.sample_weight, self.posterior
        windows = [split.windows[split.folds != member] for member in members]
        n_windows = max(map(len, windows))
        if isinstance(batch_size, str):
            by_labels = _LABELS_PER_BATCH / split.label_counts.mean()
            by_steps = _MAX_STEPS_PER_BATCH / split.windows.lengths.mean()
            batch_size = math.ceil(min(by_labels, by_steps, n_windows / _MIN_BATCHES))
        n_batches = math.ceil(n_windows / batch_size)
        training = TrainingBatches(WindowDataset(windows, *arrays), n_batches, crop, self.rng)
        if not split.is_validation.any():
            return training, None
        split = split[split.is_validation]
        split = split[:: math.ceil(split.label_counts.sum() / _MAX_VALIDATION_LABELS)]
        windows = [split.windows[split.folds == member] for member in members]
        return training, ValidationBatches(WindowDataset(windows, *arrays))

    def score_labels(self, net: SequenceNet, part: WindowSplit) -> ScoredLabels:
        """Score some windows, each by a network that did not train on it if there is one."""
        data = self.data
        steps, scorers = part.windows.get_steps(), part.folds % part.n_members
        scores = np.empty((len(steps), len(data.classes)), dtype=np.float32)
        for member in np.unique(scorers).tolist():
            windows = part.windows[scorers == member]
            scores[(scorers == member).repeat(part.windows.lengths)] = compute_logits(
                [net.module_[member]], windows, windows, self.read_features
            )
        first = np.isin(steps, data.offsets) | (np.diff(steps, prepend=-2) > 1)
        return ScoredLabels(
            scores, data.labels[steps], data.trusted[steps], self.knots[steps], first
        )

    def set_posterior_targets(self, net: SequenceNet, chain: LabelChain, Q: np.ndarray) -> None:
        """Replace the labels of later stages with their posterior under the chain."""
        self.posterior = np.zeros((len(self.knots), len(self.data.classes)), dtype=np.float32)
        for part in self.parts:
            scored = self.scored if part is self.parts[0] else self.score_labels(net, part)
            self.posterior[part.windows.get_steps()] = chain.compute_posterior(scored, Q)
