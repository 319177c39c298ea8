from decimal import Decimal

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import dates
from numpy.testing import assert_allclose, assert_array_equal

from sktemporalnoise import audit_labels
from sktemporalnoise.compose import LongFormatClassifier
from sktemporalnoise.hmm import NoiseTolerantHMM
from sktemporalnoise.inspection import LabelAuditDisplay

Y = np.tile(np.arange(2).repeat(10), (10, 1))
X = np.random.default_rng(0).normal(Y[..., None] * [0, 3, 0, 20, 6], size=(10, 20, 5))
GIVEN = Y.astype(float)
GIVEN[4, 2:5], GIVEN[4, 15] = 1, np.nan


@pytest.fixture(name="audit", scope="module")
def run_audit():
    return audit_labels(X, GIVEN, estimator=NoiseTolerantHMM(), random_state=0)


def get_bar_spans(display):
    """The spans of each class among the given labels, then among the repaired ones."""
    return [
        [tuple(path.get_extents().intervalx) for path in collection.get_paths()]
        for collection in display.axes_[1].collections
    ]


def test_default_is_the_first_run_and_the_most_informative_features(audit):
    display = LabelAuditDisplay.from_audit(audit, X)
    assert display.feature_names == ["feature 3", "feature 4", "feature 1"]
    assert_array_equal(display.signal, X[4][:, [3, 4, 1]])
    assert get_bar_spans(display) == [
        [(0, 2), (5, 10)],
        [(2, 5), (10, 15), (16, 20)],
        [(0, 10)],
        [(10, 20)],
    ]
    doubt = display.axes_[2].collections[0].get_paths()[0]
    doubted = doubt.contains_points([(step + 0.5, 0.5) for step in range(20)])
    assert np.flatnonzero(doubted).tolist() == [2, 3, 4]


def test_selected_steps_and_features_replace_the_given_axes(audit):
    figure, (left, right) = plt.subplots(1, 2)
    display = LabelAuditDisplay.from_audit(
        audit, X, sequence=1, steps=slice(8, 12), features=-1, ax=right
    )
    assert figure.axes == [left, *display.axes_]
    assert_array_equal(display.signal, X[1, 8:12, 4:])
    assert display.axes_[2].get_xlim() == (8, 12)


@pytest.mark.parametrize("make_table", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("features", [None, "price"])
def test_a_decimal_column_is_numeric(audit, make_table, features):
    frames = [
        make_table({"price": [Decimal(f"{value:.2f}") for value in x[:, 3]], "unit": ["EUR"] * 20})
        for x in X
    ]
    display = LabelAuditDisplay.from_audit(audit, frames, sequence=4, features=features)
    assert display.feature_names == ["price"]
    assert_allclose(display.signal[:, 0], X[4, :, 3].round(2))


def test_a_table_is_drawn_in_local_time_with_blank_gaps_and_literal_names():
    timestamps = pd.date_range("2024-05-01", periods=60, freq="min", tz="Asia/Tokyo")[
        np.r_[:15, 55:60]
    ]
    table = pd.DataFrame(
        {
            "$\\x$": X[..., 3].ravel(),
            "id": np.arange(10).repeat(20),
            "t": timestamps.append([timestamps] * 9),
        }
    ).iloc[::-1]
    names = np.array(["$\\cheap$", "_rest"])
    estimator = LongFormatClassifier(NoiseTolerantHMM(), sequence="id", time="t")
    audit = audit_labels(table, names[Y.ravel()[::-1]], estimator=estimator, random_state=0)
    display = LabelAuditDisplay.from_audit(audit, table, sequence=2)
    display.figure_.draw_without_rendering()
    assert_array_equal(display.signal[:, 0], X[2, :, 3])
    assert [text.get_text() for text in display.axes_[0].get_legend().get_texts()] == list(names)
    assert "00:30" in [label.get_text() for label in display.axes_[2].get_xticklabels()]
    minutes = (np.array(get_bar_spans(display)[1]) - dates.date2num(timestamps[0])) * 1440
    assert_allclose(minutes, [(10, 15), (55, 60)], atol=1e-3)


def get_row_names(display):
    return [label.get_text() for label in display.axes_[1].get_yticklabels()]


def test_each_annotator_has_a_row_with_a_literal_name():
    frames = [pd.DataFrame({"$\\a$": a, "b": b, "c": b}) for a, b in zip(GIVEN, Y, strict=True)]
    audit = audit_labels(None, frames, random_state=0)
    display = LabelAuditDisplay.from_audit(audit, sequence=4, steps=slice(1, None))
    display.figure_.draw_without_rendering()
    assert get_row_names(display) == ["$\\a$", "b", "c", "Plurality", "Repaired"]
    assert get_bar_spans(display)[:2] == [[(1, 2), (5, 10)], [(2, 5), (10, 15), (16, 20)]]
    display = LabelAuditDisplay.from_audit(audit, sequence=4, annotators=["c", "b"])
    assert get_row_names(display) == ["c", "b", "Plurality", "Repaired"]


def test_of_200_annotators_those_with_the_most_labels_are_drawn():
    steps = np.arange(400)
    y = np.full((1, 400, 200), np.nan)
    y[0, steps, steps // 2], y[0, :100, 150] = steps // 20 % 2, steps[:100] // 20 % 2
    display = LabelAuditDisplay.from_audit(audit_labels(None, y, random_state=0))
    assert get_row_names(display) == [*map(str, range(15)), "150", "Plurality", "Repaired"]
    assert display.axes_[1].get_ylabel() == "16 of 200 annotators"


def test_unchecked_labels_are_marked():
    y = Y.copy()
    y[0, 5:9] = 2  # No other sequence has this class.
    features = X + 50 * (y == 2)[..., None]
    audit = audit_labels(features, y, estimator=NoiseTolerantHMM(), random_state=0)
    display = LabelAuditDisplay.from_audit(audit, features, sequence=0)
    paths = display.axes_[2].collections[1].get_paths()
    marked = [any(path.contains_point((t + 0.5, 0.5)) for path in paths) for t in range(20)]
    assert audit.unchecked[0, 5:9].all()
    assert_array_equal(marked, audit.unchecked[0])
    assert display.axes_[0].get_legend().get_texts()[-1].get_text() == "unchecked"


def test_a_very_long_sequence_is_covered_by_a_bounded_number_of_bars():
    labels = np.random.default_rng(0).random(100_000) < 0.25
    display = LabelAuditDisplay(
        signal=np.empty((len(labels), 0)),
        given=labels.astype(int),
        repaired=np.zeros(len(labels), dtype=int),
        doubt=labels,
        classes=["rest", "walk"],
    ).plot()
    _, walking, repaired, _ = get_bar_spans(display)
    assert len(walking) < 5000
    assert np.diff(walking).sum() == pytest.approx(25_000, rel=0.1)
    assert repaired == [(0, 100_000)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sequence": 10}, "from 0 to 9"),
        ({"steps": slice(30, 40)}, "selects no step"),
        ({"features": "pulse"}, "'pulse', which is not a numeric column"),
        ({"annotators": ["ann"]}, "has no annotators"),
        ({"X": X[4]}, "the audited X had length 10"),
    ],
)
def test_invalid_arguments_raise(audit, options, message):
    with pytest.raises(ValueError, match=message):
        LabelAuditDisplay.from_audit(audit, **{"X": X, **options})
