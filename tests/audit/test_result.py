import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sktemporalnoise import TemporalLabelNoise, audit_labels
from sktemporalnoise.datasets import make_hmm_sequences
from sktemporalnoise.hmm import NoiseTolerantHMM


@pytest.fixture(scope="module")
def known_audit():
    """An audit of well separated classes, in which the errors are known."""
    y = np.tile(np.arange(3).repeat(10), (20, 1))
    X = np.random.default_rng(0).normal(10 * y[..., None], size=(20, 30, 2))
    y[2, 4:13] = 2  # One run of given labels over two true classes.
    y[5, 28:], y[6, :1] = 1, 1  # Neighbours only when the sequences lie end to end.
    y[9, 3], y[9, 4] = 1, 2
    return audit_labels(
        X,
        np.array(["lie", "sit", "walk"])[y],
        estimator=NoiseTolerantHMM(),
        groups=np.arange(20) + 100,
        times=np.arange(30) * 5,
        random_state=0,
    )


def test_runs_end_with_the_sequence_or_a_change_of_label_and_the_largest_is_first(known_audit):
    runs = known_audit.runs[["sequence", "start", "stop", "given", "suggested"]].tolist()
    assert runs[:3] == [
        (2, 4, 10, "walk", "lie"),
        (2, 10, 13, "walk", "sit"),
        (5, 28, 30, "sit", "walk"),
    ]
    assert set(runs[3:]) == {
        (6, 0, 1, "sit", "lie"),
        (9, 3, 4, "sit", "lie"),
        (9, 4, 5, "walk", "lie"),
    }


def test_frames_say_whose_and_when(known_audit):
    run = known_audit.to_frame("runs").iloc[0]
    assert run[["group", "first_time", "last_time"]].tolist() == [102, 20, 45]
    suspects = known_audit.to_frame()
    assert_array_equal(suspects["time"], 5 * known_audit.suspects["step"])
    worst = known_audit.to_frame("sequences").iloc[0]
    assert worst.tolist() == pytest.approx([102, 2, 21 / 30, 9], abs=1e-3)


def test_the_summary_gives_the_counts_and_the_first_run(known_audit):
    text = str(pickle.loads(pickle.dumps(known_audit)))
    assert "600 labels in 20 sequences" in text
    assert "Changed: 14 (2.3%), in 6 runs" in text
    assert "sequence 2, steps 4:10, walk -> lie" in text


def test_suspects_runs_and_quality_all_follow_from_the_posterior():
    X, y = make_hmm_sequences(25, 40, 2, n_classes=3, persistence=0.8, random_state=0)
    y = TemporalLabelNoise("constant", burst=2, random_state=0).fit_transform(y)
    audit = audit_labels(X, y, estimator=NoiseTolerantHMM(), random_state=0)
    right = np.take_along_axis(audit.proba, y[..., None], axis=2)[..., 0]
    assert_array_equal(audit.labels, audit.proba.argmax(axis=2))
    assert_allclose(audit.doubt, 1 - right, atol=1e-9)
    assert_allclose(audit.quality, right.mean(axis=1))

    suspects = audit.suspects
    where = suspects["sequence"], suspects["step"]
    assert len(suspects) == (audit.labels != y).sum() > 0
    assert_array_equal(suspects["given"], y[where])
    assert_array_equal(suspects["suggested"], audit.labels[where])
    assert_array_equal(suspects["probability"], np.sort(audit.doubt[where])[::-1])

    for sequence, start, stop, _, suggested, probability in audit.runs:
        y[sequence, start:stop] = suggested
        assert probability == pytest.approx(audit.doubt[sequence, start:stop].mean())
    assert_array_equal(y, audit.labels)


def test_an_audit_may_find_nothing():
    X, y = make_hmm_sequences(20, 20, 2, variance=0.001, random_state=0)
    audit = audit_labels(X, y, estimator=NoiseTolerantHMM(), times=np.arange(20), random_state=0)
    assert audit.to_frame().empty
    assert audit.to_frame("runs").empty
    assert "Changed: 0 (0.0%), in 0 runs" in audit.summary()
