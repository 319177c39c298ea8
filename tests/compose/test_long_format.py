import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.inspection import permutation_importance
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    TimeSeriesSplit,
    TunedThresholdClassifierCV,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sktemporalnoise.compose import LongFormatClassifier
from sktemporalnoise.datasets import make_hmm_sequences
from sktemporalnoise.hmm import NoiseTolerantHMM
from sktemporalnoise.preprocessing import PerStep

X, Y = make_hmm_sequences(12, 48, 2, persistence=0.9, variance=0.5, random_state=0)
STAMPS = pd.date_range("2024-05-01", periods=48, freq="h", tz="Asia/Tokyo")


@pytest.fixture(name="table")
def make_table():
    """The sequences as shuffled rows, whose index is their position in the flattened arrays."""
    columns = {
        "a": X[..., 0].ravel(),
        "subject": [f"s{s}" for s in range(12) for _ in STAMPS],
        "stamp": STAMPS.append([STAMPS] * 11),
        "b": X[..., 1].ravel(),
    }
    return pd.DataFrame(columns).sample(frac=1, random_state=0)


@pytest.fixture(name="y")
def get_row_labels(table):
    return Y.ravel()[table.index]


def make_classifier(estimator=None, sequence="subject", time="stamp"):
    estimator = NoiseTolerantHMM() if estimator is None else estimator
    return LongFormatClassifier(estimator, sequence=sequence, time=time)


@pytest.mark.filterwarnings("ignore:Neither sequence= nor time=")
@parametrize_with_checks([LongFormatClassifier(NoiseTolerantHMM())])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_results_are_those_of_the_sequences_in_the_order_of_the_rows(table, y):
    hmm = NoiseTolerantHMM(noise_model="smooth", period="1D")
    trusted = np.random.default_rng(0).random(Y.shape) < 0.2
    row_trusted = trusted.ravel()[table.index]
    clf = make_classifier(hmm).fit(table, y, trusted=row_trusted)
    hmm.fit(X, Y, times=STAMPS, trusted=trusted)
    assert clf.estimator_.n_features_in_ == 2
    assert_array_equal(clf.predict(table), hmm.predict(X).ravel()[table.index])
    assert_allclose(clf.predict_proba(table), hmm.predict_proba(X).reshape(-1, 2)[table.index])
    assert_allclose(
        clf.label_posterior(table, y, trusted=row_trusted),
        hmm.label_posterior(X, Y, times=STAMPS, trusted=trusted).reshape(-1, 2)[table.index],
    )
    assert_allclose(clf.noise_function_(STAMPS), hmm.noise_function_(STAMPS))
    assert clf.score(table, y, row_trusted) == pytest.approx(hmm.score(X, Y, trusted))


def test_the_noise_can_follow_other_times_than_those_that_order_the_rows(table, y):
    clf = make_classifier().fit(table, y, times=table["stamp"].dt.hour)
    assert_array_equal(clf.noise_function_.times, np.arange(24))


@pytest.mark.parametrize("columns", [{}, {"sequence": 1, "time": 2}])
def test_columns_may_come_in_another_order_at_predict(table, y, columns):
    clf = make_classifier(**columns).fit(table, y)
    assert_array_equal(clf.predict_proba(table.iloc[:, ::-1]), clf.predict_proba(table))
    with pytest.raises(ValueError, match="yet now missing:\n- b"):
        clf.predict(table.drop(columns="b"))


@pytest.mark.parametrize("convert", [pd.DataFrame.to_numpy, lambda t: t.to_numpy().tolist()])
def test_an_array_has_its_columns_given_by_position(table, y, convert):
    clf = make_classifier(sequence=1, time=2).fit(convert(table), y)
    expected = make_classifier().fit(table, y).predict_proba(table)
    assert_allclose(clf.predict_proba(convert(table)), expected, atol=1e-6)


@pytest.mark.parametrize("dtype", ["string", "category", object])
def test_text_labels_may_be_empty(table, y, dtype):
    names = np.array(["rest", "walk"])
    labels = pd.Series(names[y], index=table.index, dtype=dtype).mask(table.index % 3 == 0)
    clf = make_classifier().fit(table, labels)
    plain = make_classifier().fit(table, np.where(labels.isna(), np.nan, y))
    assert_array_equal(clf.predict(table), names[plain.predict(table).astype(int)])
    assert clf.score(table, labels) > 0.9


def test_stock_scorers_and_grouped_splits_work(table, y):
    grid = {"estimator__noise_model": ["rate", None]}
    search = GridSearchCV(make_classifier(), grid, scoring="roc_auc", cv=GroupKFold(2))
    assert search.fit(table, y, groups=table["subject"]).best_score_ > 0.97
    proba = cross_val_predict(
        make_classifier(),
        table,
        y,
        groups=table["subject"],
        cv=GroupKFold(2),
        method="predict_proba",
    )
    assert (proba.argmax(axis=1) == y).mean() > 0.9


def test_calibration_works_with_routed_groups(table, y):
    with config_context(enable_metadata_routing=True):
        calibrated = CalibratedClassifierCV(make_classifier(), cv=GroupKFold(2))
        calibrated.fit(table, y, groups=table["subject"])
    assert calibrated.score(table, y) > 0.9


def test_permutation_importance_works_although_it_duplicates_times(table, y):
    table["irrelevant"] = np.random.default_rng(0).normal(size=len(table))
    clf = make_classifier().fit(table, y)
    result = permutation_importance(clf, table, y, n_repeats=2, random_state=0)
    importance = pd.Series(result.importances_mean, table.columns)
    assert importance["a"] > 0.05 > abs(importance["irrelevant"])
    with pytest.raises(ValueError, match="'stamp' has duplicate times"):
        clf.predict(pd.concat([table, table[:1]]))


def test_a_column_transformer_can_come_before_or_within(table, y):
    expected = make_classifier().fit(table, y).predict(table)
    scale = make_column_transformer((StandardScaler(), ["a", "b"]))
    within = make_classifier(make_pipeline(PerStep(scale), NoiseTolerantHMM())).fit(table, y)
    assert_array_equal(within.predict(table), expected)
    assert_array_equal(within.label_posterior(table, np.nan * y).argmax(axis=1), expected)

    table["ward"] = "east"
    encode = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["ward"]),
        remainder="passthrough",
        verbose_feature_names_out=False,
    )
    before = make_pipeline(encode.set_output(transform="pandas"), make_classifier())
    assert_array_equal(before.fit(table, y).predict(table), expected)


def test_invalid_input_is_refused(table, y):
    with pytest.warns(UserWarning, match="each row is taken as a separate sequence"):
        make_classifier(sequence=None, time=None).fit(table[["a", "b"]], y)
    with pytest.raises(ValueError, match="one row for each step"):
        make_classifier().fit(X, Y)
    with pytest.raises(ValueError, match="y needs one value for each of the table's 576 rows"):
        make_classifier().fit(table, y[1:])
    table.loc[5, "b"] = np.nan
    with pytest.raises(ValueError, match="NaN, first at step 5 of sequence 0, in feature 'b'"):
        make_classifier().fit(table, y)
    with pytest.raises(ValueError, match="step 5 of sequence 0, in feature 'b'"):
        make_classifier(make_pipeline(NoiseTolerantHMM())).fit(table, y)
    table.loc[47, ["a", "b"]] = np.nan
    with pytest.raises(ValueError, match="would be taken for padding"):
        make_classifier().fit(table, y)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_each_library_gives_the_same_result(table, y, centroids, convert):
    table = table.reset_index(drop=True)
    scale = PerStep(make_column_transformer((StandardScaler(), ["b", "a"])))
    for estimator in (centroids(period="1D"), make_pipeline(scale, centroids(period="1D"))):
        expected = make_classifier(estimator).fit(table, y)
        actual = make_classifier(estimator).fit(convert(table), y)
        assert_allclose(
            actual.predict_proba(convert(table.iloc[:, ::-1])),
            expected.predict_proba(table),
            atol=1e-6,
        )
        assert_array_equal(
            *(clf._get_final_estimator().seen_.positions for clf in (actual, expected))
        )


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("routing", [False, True])
def test_annotators_and_groups_reach_the_estimator(table, y, centroids, make_frame, routing):
    clf = make_classifier(make_pipeline(PerStep(StandardScaler()), centroids()))
    votes = make_frame({"ann": y, "bob": np.where(table.index < 100, 1 - y, np.nan)})
    with config_context(enable_metadata_routing=routing):
        if routing:
            clf.estimator[-1].set_fit_request(groups=True)
        trusted = make_frame({"bob": y < 0, "ann": y >= 0})
        data = clf.fit(table, votes, trusted=trusted, groups=table.index // 96).estimator_[-1].seen_
    assert data.annotations.names.tolist() == ["ann", "bob"]
    assert_array_equal(data.annotations.steps[data.annotations.annotators == 1], np.arange(100))
    assert_array_equal(data.labels, Y.ravel())
    assert_array_equal(data.groups, np.arange(Y.size) // 96)
    data = clf.fit(table, y, annotators=table.index % 2).estimator_[-1].seen_
    assert_array_equal(data.annotations.annotators, np.arange(Y.size) % 2)


def test_prediction_does_not_bridge_a_gap(table, y):
    is_late = table.index % 48 >= 24
    table["stamp"] += pd.to_timedelta(5 * is_late, unit="D")
    expected = make_classifier().set_params(max_gap="2h").fit(table, y).predict_proba(table)
    assert_allclose(make_classifier().fit(table, y).predict_proba(table), expected)


@pytest.mark.parametrize("cv", [None, KFold(3), KFold(3, shuffle=True, random_state=0)])
@pytest.mark.parametrize("sort_by", ["stamp", "a"])
def test_a_split_that_divides_sequences_is_refused(table, centroids, cv, sort_by):
    table = table.sort_values(sort_by)
    y, clf = Y.ravel()[table.index], make_classifier(centroids())
    passthrough = make_column_transformer(("drop", []), remainder="passthrough")
    renamed = make_classifier(centroids(), "remainder__subject", "remainder__stamp")
    for estimator in [
        GridSearchCV(clf, {}, cv=cv),
        GridSearchCV(make_pipeline(passthrough.set_output(transform="pandas"), renamed), {}, cv=cv),
        CalibratedClassifierCV(clf, cv=cv),
        TunedThresholdClassifierCV(clf, cv=cv),
    ]:
        with pytest.raises(ValueError, match="GroupKFold"):
            estimator.fit(table, y)
    with pytest.raises(ValueError, match="GroupKFold"):
        cross_val_predict(clf, table, y, cv=cv)


def test_forward_splits_and_blocks_of_one_recording_are_accepted(table, centroids):
    clf = make_classifier(centroids())
    table = table.sort_values("stamp")
    assert cross_val_score(clf, table, Y.ravel()[table.index], cv=TimeSeriesSplit(2)).min() > 0.7
    recording = pd.DataFrame(X.reshape(-1, 2)).assign(step=np.arange(Y.size)).rename(columns=str)
    clf.set_params(sequence=None, time="step")
    assert cross_val_score(clf, recording, Y.ravel(), cv=KFold(3)).min() > 0.7
    with pytest.raises(ValueError, match="GroupKFold"):
        cross_val_score(clf, recording, Y.ravel(), cv=KFold(3, shuffle=True, random_state=0))


def test_sample_weight_reaches_the_estimator_in_step_order(table, y):
    weights = np.random.default_rng(0).integers(3, size=Y.shape)
    clf = make_classifier().fit(table, y, sample_weight=weights.ravel()[table.index])
    expected = NoiseTolerantHMM().fit(X, Y, times=STAMPS, sample_weight=weights).predict_proba(X)
    assert_allclose(clf.predict_proba(table), expected.reshape(-1, 2)[table.index])
