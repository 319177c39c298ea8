"""Find labels that are shifted in time against the signal, trusted labels or other annotators."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._data import Annotations, LabelledSteps, Layout
from .._noise_model import estimate_dispersion, get_annotations, sum_by_index
from .._utils import compile_kernel

# Offsets are sought up to this many mean run lengths, at least this many steps, and at most this
# share of the sequence.
_MAX_OFFSET_RUNS, _MIN_MAX_OFFSET, _MAX_OFFSET_SHARE = 4, 32, 0.25
# A shift must gain this log-likelihood for each step in the errors' autocorrelation time ...
_MIN_GAIN = 3.0
# ... and this many standard errors over its runs. The second is for a lag that all labels share.
_MIN_Z_SCORE, _MIN_SHARED_Z_SCORE = 2.0, 3.0
# The z-score is at most sqrt(n_runs), so its threshold is low. With many runs, the t-score, whose
# variance is taken about the mean gain, excludes the maxima that noise produces among the offsets.
_MIN_T_SCORE = 3.0
_PROBA_FLOOR = 0.02
# The weight of an annotator's own labels in their reference. It breaks ties in favour of no lag.
_OWN_VOTE = 0.2


class _Shifts(NamedTuple):
    """What each unit's labels gain from undoing each candidate offset."""

    offsets: np.ndarray  # by increasing magnitude, so that a tie goes to the smallest
    gains: np.ndarray  # (n_units, n_offsets)
    variances: np.ndarray  # of the gains, with each run of labels as one trial
    run_counts: np.ndarray  # (n_units,)

    def select_significant(
        self, candidates: np.ndarray, min_gain: float, min_z_score: float
    ) -> np.ndarray:
        """Return each unit's offset at its index in `candidates`, or 0 if it is not significant."""
        indices = np.arange(len(self.gains)), candidates
        gains, variances = self.gains[indices], self.variances[indices]
        centred_variances = (variances - gains**2 / self.run_counts.clip(min=1)).clip(min=0)
        threshold = np.maximum(
            min_z_score * np.sqrt(variances), _MIN_T_SCORE * np.sqrt(centred_variances)
        ).clip(min=min_gain)
        # Labels that are mostly wrong gain from any shift.
        threshold += np.median(self.gains, axis=1).clip(min=0)
        return np.where(gains > threshold, self.offsets[candidates], 0)


class _Series(NamedTuple):
    """Labels sorted by unit and then by step. All labels of a unit shift together."""

    steps: np.ndarray
    labels: np.ndarray
    units: np.ndarray
    sequence_offsets: np.ndarray

    def score_shifts(self, reference: np.ndarray) -> _Shifts:
        """Compare each label's entry of `reference` at its own step and at shifted ones."""
        bounds = self.sequence_offsets
        sequences = np.searchsorted(bounds, self.steps, side="right")
        keys = self.labels, self.units, sequences, self.steps - np.arange(len(self.steps))
        first = np.flatnonzero(np.diff(keys, prepend=-1).any(axis=0))
        starts, lengths = self.steps[first], np.diff(first, append=len(self.steps))
        runs = [self.units[first], self.labels[first], starts, starts + lengths]
        runs += [bounds[sequences[first] - 1], bounds[sequences[first]]]
        max_offset = max(int(_MAX_OFFSET_RUNS * lengths.mean()), _MIN_MAX_OFFSET)
        max_offset = min(max_offset, int(_MAX_OFFSET_SHARE * np.diff(bounds).max()))
        offsets = np.array(sorted(range(-max_offset, max_offset + 1), key=abs))
        cumulative = np.pad(reference.cumsum(axis=0), [(1, 0), (0, 0)])
        gains, variances = _sum_gains(cumulative, np.column_stack(runs), offsets)
        return _Shifts(offsets, gains, variances, np.bincount(self.units[first]))


def estimate_offsets(data: LabelledSteps, proba: np.ndarray) -> np.ndarray:
    """Return by how many steps each annotation is late against the classifier's `proba`.

    One annotator's labels of one sequence share an offset, which is 0 unless it is significant.
    """
    annotations = get_annotations(data)
    sequences = data.layout.get_sequence_indices()[annotations.steps]
    units = np.unique(annotations.annotators * len(proba) + sequences, return_inverse=True)[1]
    if annotations.trusted.all():
        return 0 * units
    series = _make_series(data, annotations, units)
    log_proba = np.log(proba + _PROBA_FLOOR)
    shifts = series.score_shifts(log_proba)
    candidates = shifts.gains.argmax(axis=1)
    # These errors remain after the shifts. Those of a shifted unit would raise its own threshold.
    steps = series.steps - shifts.offsets[candidates][series.units]
    errors = 1 - proba[steps.clip(0, len(proba) - 1), series.labels]
    # One careless unit would raise them all, so a unit's mean is capped at Tukey's fence.
    means = (np.bincount(series.units, errors) / np.bincount(series.units).clip(min=1))[
        series.units
    ]
    lower, upper = np.quantile(means, [0.25, 0.75])
    errors -= (means - upper - 1.5 * (upper - lower)).clip(min=0)
    min_gain = _MIN_GAIN * estimate_dispersion(errors - errors.mean())
    # Flipped labels can match the classifier's per-step noise at some offset by chance. Smoothing
    # attenuates that gain, but biases an asymmetric maximum, so it applies only to the test.
    shifts = series.score_shifts(_smooth_steps(log_proba, data.layout))
    offsets = shifts.select_significant(candidates, min_gain, _MIN_Z_SCORE)
    return np.where(annotations.trusted, 0, offsets.take(units, mode="clip"))


def estimate_shared_lag(data: LabelledSteps, proba: np.ndarray) -> int:
    """Return by how many steps all noisy labels are late against the trusted ones."""
    annotations = get_annotations(data)
    if annotations.trusted.all() or not annotations.trusted.any():
        return 0
    # Where a trusted label has replaced the noisy one, the classifier predicts what that was.
    labels, noisy = proba.argmax(axis=1), ~annotations.trusted
    labels[annotations.steps[noisy]] = annotations.labels[noisy]
    series = _Series(np.arange(len(labels)), labels, 0 * labels, data.layout.offsets)
    shifts = series.score_shifts(np.eye(proba.shape[1])[data.labels] * data.trusted[:, None])
    return int(shifts.select_significant(shifts.gains.argmax(axis=1), 0, _MIN_SHARED_Z_SCORE)[0])


def estimate_annotator_lags(data: LabelledSteps, proba: np.ndarray) -> np.ndarray:
    """Return the lag at which each annotator agrees best with the others and with `proba`."""
    annotations = get_annotations(data)
    lags = np.zeros(len(annotations.names), np.intp)
    if annotations.trusted.all():
        return lags
    series = _make_series(data, annotations, annotations.annotators)
    indicators = np.eye(proba.shape[1])
    votes = sum_by_index(indicators[annotations.labels], annotations.steps, len(proba))
    offsets, gains, *_ = series.score_shifts(proba + votes)
    # Subtract each annotator's agreement with their own labels, which are concatenated here.
    sequences = data.layout.get_sequence_indices()[series.steps]
    starts = np.flatnonzero(np.diff([series.units, sequences], prepend=-1).any(axis=0))
    size = len(sequences)
    own = series._replace(steps=np.arange(size), sequence_offsets=np.append(starts, size))
    own_gains = own.score_shifts(indicators[series.labels]).gains
    n_shared = min(len(offsets), own_gains.shape[1])
    gains = gains[:, :n_shared] - (1 - _OWN_VOTE) * own_gains[:, :n_shared]
    lags[: len(gains)] = offsets[gains.round(6).argmax(axis=1)]
    return lags


def shift_labels[T: LabelledSteps](data: T, offsets: np.ndarray) -> T:
    """Move each annotation earlier by its offset, dropping those that leave their sequence."""
    if not offsets.any():
        return data
    given, layout = get_annotations(data), data.layout
    steps, sequences = given.steps - offsets, layout.get_sequence_indices()[given.steps]
    kept = np.flatnonzero(
        (layout.offsets[sequences] <= steps) & (steps < layout.offsets[sequences + 1])
    )
    kept = kept[np.argsort(~given.trusted[kept], kind="stable")]  # These win a shared step.
    kept = kept[
        np.unique((steps * len(given.names) + given.annotators)[kept], return_index=True)[1]
    ]
    shifted = replace(given, steps=steps).take_entries(kept)
    annotations = None if data.annotations is None else shifted
    return replace(data, labels=shifted.compute_plurality(layout), annotations=annotations)


def _make_series(data: LabelledSteps, annotations: Annotations, units: np.ndarray) -> _Series:
    order = np.argsort(units, kind="stable")
    order = order[~annotations.trusted[order]]
    steps, labels = annotations.steps[order], annotations.labels[order]
    return _Series(steps, labels, units[order], data.layout.offsets)


def _smooth_steps(values: np.ndarray, layout: Layout) -> np.ndarray:
    """Filter the rows of `values` with the kernel (1, 2, 1) / 4 within each sequence."""
    steps, sequences = np.arange(len(values)), layout.get_sequence_indices()
    previous = values[np.maximum(steps - 1, layout.offsets[sequences])]
    following = values[np.minimum(steps + 1, layout.offsets[sequences + 1] - 1)]
    return np.asarray((previous + 2 * values + following) / 4)


@compile_kernel
def _sum_gains(
    cumulative: np.ndarray, runs: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sum each run's gain and its square. Labels that would leave their sequence gain nothing."""
    shape = runs[-1, 0] + 1, len(offsets)
    gains, variances = np.zeros(shape), np.zeros(shape)
    for r in range(len(runs)):
        unit, label, start, stop, first, end = runs[r]
        for k, offset in enumerate(offsets):
            a, b = max(start, first + offset), min(stop, end + offset)
            if a < b and abs(offset) <= _MAX_OFFSET_SHARE * (end - first):
                gain = cumulative[b - offset, label] - cumulative[a - offset, label]
                gain -= cumulative[b, label] - cumulative[a, label]
                gains[unit, k] += gain
                variances[unit, k] += gain**2
    return gains, variances
