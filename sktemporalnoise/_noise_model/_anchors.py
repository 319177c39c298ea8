"""Read the noise off anchors: the steps where the features indicate a class most strongly.

If errors don't depend on the features, the share of a class's anchors that have another label is an
upper bound on its flip rate, whatever the serial dependence. The bound is tight as far as the
features separate that class.
"""

import numpy as np

from ._grid import TimeGrid
from ._scored_labels import ScoredLabels
from ._smoothing import count_labels, join_noise, smooth_noise, split_noise
from ._statistics import estimate_dispersion

# The share of a class's steps that are its anchors: more would be impure, and fewer too variable.
_ANCHOR_SHARE = 0.3
# A class that the features don't separate has impure anchors, which overstate its flip rate.
_MAX_RATIO_TO_MIN_RATE = 2.0
_RATE_LIMIT_RANGE = (0.15, 0.3)


def find_anchors(scored: ScoredLabels, class_counts: np.ndarray) -> np.ndarray:
    """Return whether each step is an anchor of each class, as (n_steps, n_classes)."""
    is_anchor = np.zeros(scored.scores.shape, dtype=bool)
    for label, count in enumerate(np.ceil(_ANCHOR_SHARE * class_counts).astype(np.intp)):
        is_anchor[np.argpartition(-scored.log_proba[:, label], count)[:count], label] = True
    return is_anchor


def estimate_initial_noise(scored: ScoredLabels, grid: TimeGrid) -> np.ndarray:
    """Return a rough Q at each knot from the anchors of labelled steps."""
    is_anchor = find_anchors(scored, np.bincount(scored.labels, minlength=scored.n_classes))
    steps, classes = np.nonzero(is_anchor)
    is_wrong = scored.labels[steps] != classes
    counts = count_labels(is_anchor, scored.noisy, scored.knots, len(grid))
    rates, destinations = split_noise(
        smooth_noise(counts, grid, estimate_dispersion(is_wrong - is_wrong.mean()))
    )
    means = rates.mean(axis=0)
    limit = np.clip(_MAX_RATIO_TO_MIN_RATE * means.min(), *_RATE_LIMIT_RANGE)
    return join_noise(rates * np.minimum(1, limit / means), destinations)
