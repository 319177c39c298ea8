"""Reduce per-sample labels to the window rate, and expand per-window results to the samples."""

from dataclasses import replace

import narwhals as nw
import numpy as np

from .._data import (
    MISSING,
    Annotations,
    LabelledSteps,
    count_dimensions,
    list_sequences,
    read_step_times,
    wrap_frame,
)
from .._noise_model import NoiseFunction, get_annotations
from .._utils import StepsLike, warn_caller
from ..model_selection._folds import align_class_columns
from ..preprocessing._window_features import WindowGrid


class Windowing:
    """The labels of some samples and of their windows.

    Each annotator's label for a window is the most frequent one among the samples that belong to
    it. The label is trusted if one of those samples has it and is trusted. `annotators` is the
    argument of `fit`, which excludes a y with a column for each annotator.
    """

    def __init__(self, grid: WindowGrid, samples: LabelledSteps, annotators: object) -> None:
        self.grid, self.samples, self.sample_windows = grid, samples, grid.assign_samples()
        self.has_columns = samples.annotations is not None and annotators is None
        self.entries = get_annotations(
            samples if self.has_columns else replace(samples, annotations=None)
        )
        self.window_table, self.window_trusted = self._reduce_entries()
        filled = self.window_table != MISSING
        windows, columns = np.nonzero(filled)
        labels, trusted = self.window_table[filled], self.window_trusted[filled]
        reduced = Annotations(self.entries.names, windows, columns, labels, trusted)
        self.window_labels = reduced.compute_plurality(grid.windows)

    def check_classes(self) -> None:
        """Warn of the classes that label no window, and raise unless two others remain."""
        classes = self.samples.classes
        if len(lost := classes[~np.isin(range(len(classes)), self.window_table)]):
            message = (
                f"The classes {lost.tolist()} are the most frequent label of no window with stride="
                f"{self.grid.stride}, so they cannot be learned. Use a smaller stride."
            )
            if len(classes) - len(lost) < 2:
                raise ValueError(message)
            warn_caller(message)

    def reduce_targets(
        self, y: StepsLike, times: StepsLike | None, groups: StepsLike | None, classes: np.ndarray
    ) -> tuple[StepsLike, dict[str, StepsLike | None]]:
        """Return y and the metadata at the window rate. Labels outside `classes` become missing."""
        samples, centres = self.samples, self.grid.centres
        restore = self.grid.windows.restore_layout
        table, trusted = self.window_table, self.window_trusted
        if not self.has_columns:
            table, trusted = table[:, 0], trusted[:, 0]
        missing = (table == MISSING) | ~np.isin(samples.classes, classes)[table]
        labels = samples.classes[table]
        window_y = restore(np.ma.masked_array(labels, missing) if missing.any() else labels)
        if self.has_columns and (frame := wrap_frame(y) or wrap_frame(list_sequences(y)[0])):
            columns = (dict(zip(frame.columns, part.T.tolist(), strict=True)) for part in window_y)
            backend = frame.implementation
            window_y = [nw.from_dict(part, backend=backend).to_native() for part in columns]
        metadata: dict[str, StepsLike | None] = {}
        if trusted.any():
            metadata["trusted"] = restore(trusted, False)
        if times is not None:
            metadata["times"] = restore(read_step_times(times, samples.layout)[centres])
        if samples.annotations is not None and not self.has_columns:
            windows = self.sample_windows[self.entries.steps]
            is_majority = self.entries.labels == self.window_labels[windows]
            annotators = np.zeros(len(centres), dtype=np.intp)
            for voters in (is_majority, is_majority & (self.entries.steps == centres[windows])):
                annotators[windows[voters]] = samples.annotations.annotators[voters]
            metadata["annotators"] = restore(samples.annotations.names[annotators])
        if samples.groups is not None:
            per_sequence = count_dimensions(groups) == 1
            metadata["groups"] = groups if per_sequence else restore(samples.groups[centres])
        if samples.sample_weight is not None:
            totals = np.bincount(self.sample_windows, samples.sample_weight)
            metadata["sample_weight"] = restore(totals / np.bincount(self.sample_windows), 0)
        return window_y, metadata

    def match_windows(self) -> np.ndarray:
        """Return the window whose labels represent each sample's.

        That is the sample's own window, unless more of its annotators agree with an adjacent one.
        So the ends of a run follow the rest of it, wherever the grid cuts them off.
        """
        entries, table, matched = self.entries, self.window_table, self.sample_windows.copy()
        differs = table[matched[entries.steps], entries.annotators] != entries.labels
        steps, owners, selected = self._select_entries(entries.steps[differs])
        own, sequences = matched[steps], self.grid.windows.get_sequence_indices()
        towards_nearer = np.where(steps < self.grid.centres[own], -1, 1)
        best_agreement = np.full(len(steps), -1)
        for shift in (0, towards_nearer, -towards_nearer):
            windows = (own + shift).clip(0, len(table) - 1)
            labels = table[windows[owners], entries.annotators[selected]]
            agreement = np.bincount(owners, labels == entries.labels[selected])
            better = (agreement > best_agreement) & (sequences[windows] == sequences[own])
            matched[steps[better]], best_agreement[better] = windows[better], agreement[better]
        return matched

    def find_short_events(self, matched: np.ndarray) -> np.ndarray:
        """Return the samples at which their own label has more votes than the matched window's."""
        given, window_labels = self.samples.labels, self.window_labels[matched]
        steps, owners, selected = self._select_entries(np.flatnonzero(given != window_labels))
        given_votes, window_votes = (
            np.bincount(owners, self.entries.labels[selected] == labels[steps[owners]], len(steps))
            for labels in (given, window_labels)
        )
        return steps.compress(given_votes > window_votes)

    def expand_posterior(
        self, window_proba: np.ndarray, window_classes: np.ndarray, matched: np.ndarray
    ) -> np.ndarray:
        """Return each sample's posterior, given the windows' and the result of `match_windows`."""
        given, classes = self.samples.labels, self.samples.classes
        proba = align_class_columns(window_proba, window_classes, classes).take(matched, axis=0)
        # A short event stands if the label around it is right.
        steps = self.find_short_events(matched)
        window_labels = self.window_labels[matched[steps]]
        proba[steps, given[steps]] += proba[steps, window_labels]
        proba[steps, window_labels] = 0
        # The estimator has no evidence against a class that labelled no training window.
        is_unlearned = (given != MISSING) & ~np.isin(classes, window_classes)[given]
        kept = self.samples.trusted | is_unlearned
        proba[kept] = np.eye(len(classes))[given[kept]]
        return proba

    def _select_entries(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the distinct `steps`, then their entries: as indices into these, and as a mask."""
        is_selected = np.zeros(len(self.sample_windows), dtype=bool)
        is_selected[steps] = True
        steps, selected = np.flatnonzero(is_selected), is_selected[self.entries.steps]
        return steps, np.searchsorted(steps, self.entries.steps[selected]), selected

    def _reduce_entries(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the labels and the trusted mask, with shape (n_windows, n_columns)."""
        entries, n_columns = self.entries, len(self.entries.names)
        windows = self.sample_windows[entries.steps]
        cells = windows * n_columns + entries.annotators
        n_cells = len(self.grid.centres) * n_columns
        votes = 1 + 0.5 * (entries.steps == self.grid.centres[windows])  # The centre breaks ties.
        labels, best_counts = np.full(n_cells, MISSING, dtype=np.int16), np.zeros(n_cells)
        for label in range(len(self.samples.classes)):
            selected = entries.labels == label
            counts = np.bincount(cells[selected], votes[selected], n_cells)
            labels[counts > best_counts] = label
            np.maximum(best_counts, counts, out=best_counts)
        is_verified = entries.trusted & (entries.labels == labels[cells])
        # Two annotators may be trusted on either side of a boundary within one window.
        window_truth = np.full(len(self.grid.centres), MISSING)
        window_truth[windows[is_verified]] = entries.labels[is_verified]
        is_verified &= entries.labels == window_truth[windows]
        trusted = np.bincount(cells[is_verified], minlength=n_cells) > 0
        return labels.reshape(-1, n_columns), trusted.reshape(-1, n_columns)


def expand_noise_function(
    noise: NoiseFunction, grid: WindowGrid, classes: np.ndarray
) -> NoiseFunction:
    """Return the noise by sample index instead of window index, with no noise in other classes."""
    indices = np.searchsorted(classes, noise.classes)
    time_grid = noise._grid
    matrices = np.tile(np.eye(len(classes)), (len(time_grid), 1, 1))
    matrices[:, indices[:, None], indices] = noise._evaluate_at(time_grid.knots)
    if noise.clock.kind == "step":
        period = noise.clock.period and noise.clock.period * grid.stride
        clock = replace(noise.clock, period=period)
        knots = clock.to_positions(time_grid.knots * grid.stride + grid.window_size // 2)
        n_steps = None if time_grid.n_steps is None else int(grid.samples.lengths.max())
        time_grid = replace(time_grid, clock=clock, knots=np.sort(knots), n_steps=n_steps)
        matrices = matrices[np.argsort(knots)]
    return NoiseFunction._from_grid(matrices, time_grid, classes)
