import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sktemporalnoise import audit_labels
from sktemporalnoise.compose import WindowedClassifier
from sktemporalnoise.hmm import NoiseTolerantHMM
from sktemporalnoise.preprocessing import WindowFeatures

RNG = np.random.default_rng(0)
CLEAN = np.array(
    [np.repeat(np.arange(20) % 2, RNG.integers(100, 200, 20))[:2000] for _ in range(6)]
)
X = RNG.normal(scale=1 + 9 * CLEAN)[..., None]
MODEL = WindowedClassifier(NoiseTolerantHMM(), WindowFeatures(10))


def test_a_missed_event_is_restored_and_exact_boundaries_stay():
    y, (start, stop) = CLEAN.copy(), np.flatnonzero(np.diff(CLEAN[2]))[2:4] + 1
    y[2, start:stop], y[0, 41:43] = 0, 1
    audit = audit_labels(X, y, estimator=MODEL, random_state=0)
    ((sequence, first, last),) = audit.runs[["sequence", "start", "stop"]].tolist()
    assert (sequence, first, last) == pytest.approx((2, start, stop), abs=10)
    assert audit.unchecked[0, 41:43].all()
    assert np.asarray(audit.noise_function).shape == (2000, 2, 2)


def test_an_offset_is_reported_and_corrected_in_samples():
    y = CLEAN.copy()
    y[1] = np.r_[np.zeros(40), CLEAN[1, :-40]]
    audit = audit_labels(X, y, estimator=MODEL, random_state=0)
    assert audit.offsets.tolist() == [0, 40, 0, 0, 0, 0]
    assert_array_equal(audit.labels[:, :-40], CLEAN[:, :-40])


def test_annotators_are_counted_in_samples():
    y = [pd.DataFrame({"al": row, "bo": row, "cy": row * (np.arange(2000) > 700)}) for row in CLEAN]
    audit = audit_labels(X, y, estimator=MODEL, times=np.arange(2000) / 50, random_state=0)
    worst = audit.to_frame("annotators").iloc[0]
    assert (worst["annotator"], worst["n_labels"]) == ("cy", CLEAN.size)
    assert worst["error_rate"] == pytest.approx(CLEAN[:, :701].sum() / CLEAN.size, abs=0.01)
    assert_array_equal(np.array(audit.labels)[:, 720:], CLEAN[:, 720:])
    # Where the classifier sides with cy, a boundary can move by a window.
    assert (audit.labels != CLEAN).sum() <= 10 * np.count_nonzero(np.diff(CLEAN[:, :701])) / 4
