"""Find errors in the systematic differences between annotators.

If annotators differ, beyond chance, in how they label similar recordings, some of their labels are
wrong even where no step has two labels. The differences show how many. Which ones, the classifier
shows: it has learned what the average annotator would say.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq

from ._scored_labels import compute_softmax
from ._statistics import estimate_random_effects, sum_by_index
from ._tracks import LabelTracks, average_neighbors

# The log-odds that a label adds to its class. With the first it counts about as much as the
# classifier. Up to the second is added, at which no label is changed.
_BASE_LABEL_WEIGHT, _MAX_LABEL_WEIGHT = 2.0, 30.0
# An annotator's unsystematic errors are taken to be as frequent as the systematic ones.
_ERRORS_PER_SYSTEMATIC_ERROR = 2.0
# The imprecision of a label boundary, as a share of the mean length of a run.
_BOUNDARY_SHARE = 1 / 30
# The probability that a disagreement which nothing identifies is the label's fault. It keeps such
# labels ranked for review, and is too low to change one.
_UNIDENTIFIED_ERROR_PROBA = 0.15
_MIN_PROBA = 1e-6
_SAMPLE_SIZE = 2**15


@dataclass(frozen=True, eq=False)
class AnnotatorHabits:
    """How to weigh labels against the classifier, where the label chain has left them."""

    biases: np.ndarray  # (n_annotators + 1, n_classes): log-odds towards each label; last row 0
    label_weight: float  # in addition to the base
    boundary_width: float  # in steps

    def update_posterior(
        self, tracks: LabelTracks, posterior: np.ndarray, proba: np.ndarray
    ) -> np.ndarray:
        """Move probability from each label to the classifier's `proba`, at the label's step."""
        logits, indicators = self._compute_logits(tracks, proba), tracks.indicators
        identified = compute_softmax(logits + self.label_weight * indicators) - indicators
        disputed = compute_softmax(logits) - indicators
        is_noisy = ~tracks.scored.trusted[:, None]
        updated = posterior + is_noisy * np.vecdot(posterior, indicators)[:, None] * identified
        floor = indicators + is_noisy * _UNIDENTIFIED_ERROR_PROBA * disputed
        is_below_floor = np.vecdot(updated - floor, indicators)[:, None] > 0
        return np.asarray(np.where(is_below_floor, floor, updated).clip(min=0))

    def _compute_logits(self, tracks: LabelTracks, proba: np.ndarray) -> np.ndarray:
        """Combine the classifier and the labels, which count less at boundaries, about equally."""
        indicators = tracks.indicators
        past, future = average_neighbors(
            indicators, tracks.steps, tracks.scored.first, self.boundary_width
        )
        logits = np.log(proba + _MIN_PROBA) - self.biases[tracks.annotators] * indicators
        return np.asarray(logits + _BASE_LABEL_WEIGHT * (indicators + past + future) / 3)


def fit_habits(
    tracks: LabelTracks,
    posterior: np.ndarray,
    proba: np.ndarray,
    observed_proba: np.ndarray,
    units: np.ndarray,
    n_annotators: int,
) -> AnnotatorHabits:
    """Estimate the habits, given for each label the probabilities of true and observed classes.

    `units` numbers the labels that share an annotator and a recording or group.
    """
    entries, indicators, n_units = tracks.scored, tracks.indicators, units.max() + 1
    is_noisy = ~entries.trusted[:, None]
    residuals = sum_by_index(is_noisy * (indicators - observed_proba), units, n_units)
    information = sum_by_index(is_noisy * observed_proba * (1 - observed_proba), units, n_units)
    annotators, used = np.zeros(n_units, dtype=np.intp), information.any(axis=1)
    annotators[units] = tracks.annotators
    biases = estimate_random_effects(
        residuals[used], information[used], annotators[used], n_annotators + 1
    ) * (1 - 1 / entries.n_classes)
    n_runs = np.count_nonzero(entries.first | (np.diff(entries.labels, prepend=0) != 0))
    habits = AnnotatorHabits(biases, _MAX_LABEL_WEIGHT, _BOUNDARY_SHARE * len(entries) / n_runs)
    if not biases.any():
        return habits

    sample = slice(None, None, -(-len(entries) // _SAMPLE_SIZE))
    logits = habits._compute_logits(tracks, proba)[sample]
    habitual = compute_softmax(np.log(observed_proba + _MIN_PROBA) + biases[tracks.annotators])
    systematic_rate = np.abs(habitual - observed_proba).sum(axis=1).mean() / 2
    kept = (posterior * indicators)[sample]

    def compute_excess_rate(weight: float) -> float:
        error_rate = (
            1 - (kept * compute_softmax(logits + weight * indicators[sample])).sum(axis=1).mean()
        )
        return float(error_rate - _ERRORS_PER_SYSTEMATIC_ERROR * systematic_rate)

    if compute_excess_rate(_MAX_LABEL_WEIGHT) >= 0:
        return habits
    if compute_excess_rate(0.0) <= 0:
        return replace(habits, label_weight=0.0)
    return replace(
        habits, label_weight=brentq(compute_excess_rate, 0.0, _MAX_LABEL_WEIGHT, xtol=0.01)
    )
