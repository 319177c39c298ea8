"""Extend what a trusted label shows about a noisy one to the rest of that label's run."""

import numpy as np

from ._scored_labels import ScoredLabels
from ._tracks import LabelTracks

_MIN_PROBA = 1e-3


def propagate_trusted(
    posterior: np.ndarray, tracks: LabelTracks, scored: ScoredLabels
) -> np.ndarray:
    """Condition a posterior that ignored the trusted labels of steps with a noisy label too.

    Within a run of equal noisy labels, the true class is taken to continue from step to step with
    the probability that it does among adjacent trusted steps whose noisy label is wrong.
    """
    entries, steps = tracks.scored, np.arange(len(scored))
    noisy = np.full(len(scored), -1)
    noisy[tracks.steps[~entries.trusted]] = entries.labels[~entries.trusted]
    checked = np.flatnonzero(scored.trusted & (noisy >= 0))
    posterior = posterior.copy()
    if len(checked):
        runs, truth = (
            np.cumsum(scored.first | (np.diff(noisy, prepend=0) != 0)),
            scored.labels[checked],
        )
        follows_error = (np.diff(checked) == 1) & (np.diff(runs[checked]) == 0)
        follows_error &= (truth != noisy[checked])[:-1]
        n_continued = np.count_nonzero(np.diff(truth)[follows_error] == 0)
        continuation = n_continued / (follows_error.sum() + 2)
        surprise = 1 / (posterior[checked, truth] + _MIN_PROBA)
        later = np.searchsorted(checked, steps)
        for nearest in (later - 1, later):
            found = steps[(nearest >= 0) & (nearest < len(checked))]
            found = found[runs[found] == runs[checked[nearest[found]]]]
            source = nearest[found]
            share = continuation ** np.abs(found - checked[source]).clip(min=1)
            posterior[found, truth[source]] *= 1 + share / (1 - share) * surprise[source]
    posterior[scored.trusted] = np.eye(scored.n_classes)[scored.labels[scored.trusted]]
    return posterior
