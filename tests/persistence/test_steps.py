"""scikit-learn's estimators, and the values in parameters and attributes, round-trip."""

import datetime as dt
from zipfile import ZipFile
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn import compose, decomposition, ensemble, impute, model_selection
from sklearn import preprocessing as pre
from sklearn.calibration import CalibratedClassifierCV
from sklearn.callback import ScoringMonitor
from sklearn.experimental import enable_halving_search_cv, enable_iterative_imputer  # noqa: F401
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, make_scorer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline, make_union

from sktemporalnoise import load, save
from sktemporalnoise.compose import LongFormatClassifier
from sktemporalnoise.datasets import make_hmm_sequences
from sktemporalnoise.hmm import NoiseTolerantHMM
from sktemporalnoise.lvq import NoiseTolerantRSLVQ
from sktemporalnoise.metrics import event_f1_score, get_scorer
from sktemporalnoise.preprocessing import PerStep
from sktemporalnoise.reinforcement import ReinforcedLogisticRegression, ReinforcedPCA

X, y = make_hmm_sequences(8, 12, 3, random_state=0)
ROWS, LABELS = X.reshape(-1, 3), y.ravel()
HMM = NoiseTolerantHMM(random_state=0)


@pytest.fixture
def reload_model(tmp_path):
    def save_and_load(model):
        save(model, tmp_path / "model")
        return load(tmp_path / "model")

    return save_and_load


@pytest.mark.parametrize(
    "step",
    [
        pre.RobustScaler(),
        pre.PowerTransformer(),
        pre.QuantileTransformer(n_quantiles=10, random_state=np.random.RandomState(0)),
        pre.FunctionTransformer(np.tanh),
        impute.SimpleImputer(strategy=np.median, add_indicator=True),
        impute.KNNImputer(),
        impute.IterativeImputer(),
        make_union(decomposition.PCA(1), SelectKBest(k=1)),
        compose.make_column_transformer(("passthrough", slice(np.int64(2)))),
    ],
    ids=lambda step: type(step).__name__,
)
def test_a_pipeline_of_sequences(step, reload_model):
    model = make_pipeline(PerStep(step), HMM).fit(X, y)
    assert_array_equal(reload_model(model).predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    "model",
    [
        ensemble.RandomForestClassifier(2),
        ensemble.HistGradientBoostingClassifier(max_iter=2),
        KNeighborsClassifier(),
        model_selection.TunedThresholdClassifierCV(ReinforcedLogisticRegression(), cv=2),
        FrozenEstimator(ReinforcedLogisticRegression().fit(ROWS, LABELS)),
        CalibratedClassifierCV(ReinforcedLogisticRegression(), cv=2),
        ensemble.VotingClassifier([("lvq", NoiseTolerantRSLVQ(n_passes=1))], voting="soft"),
        model_selection.HalvingGridSearchCV(ReinforcedLogisticRegression(), {"C": [1, 2]}, cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_classifier_of_rows(model, reload_model):
    model = sklearn.clone(model).fit(ROWS, LABELS)
    assert_array_equal(reload_model(model).predict_proba(ROWS), model.predict_proba(ROWS))


def test_a_table_with_strings_and_missing_values(reload_model):
    table = pd.DataFrame(ROWS, columns=list("abc")).assign(subject=np.arange(96) // 12)
    table["location"] = pd.Categorical(np.tile(["home", "work", None], 32))
    table.loc[5, "a"] = np.nan
    columns = compose.make_column_transformer(
        (impute.SimpleImputer(), compose.make_column_selector("^[abc]$", dtype_include=np.number)),
        (pre.OneHotEncoder(sparse_output=False), ["location"]),
        remainder="passthrough",
        verbose_feature_names_out=False,
    ).set_output(transform="pandas")
    model = make_pipeline(columns, LongFormatClassifier(HMM, sequence="subject"))
    model.fit(table, pd.Series(LABELS).map({0: "rest", 1: "walk"}))
    loaded = reload_model(model)
    assert_array_equal(loaded.predict(table), model.predict(table))
    assert_array_equal(loaded.predict_proba(table), model.predict_proba(table))


@pytest.mark.parametrize(
    "scoring",
    [
        None,
        get_scorer(make_scorer(f1_score, pos_label=0)),
        get_scorer(make_scorer(event_f1_score, background=0)),
    ],
)
def test_a_search_keeps_its_results_and_its_scorer(scoring, reload_model):
    pipeline = make_pipeline(PerStep(pre.StandardScaler()), HMM)
    grid = [
        {"perstep": ["passthrough", PerStep(pre.MinMaxScaler())]},
        {"perstep__missing_label": [9]},
    ]
    cv = model_selection.GroupKFold(2)
    search = model_selection.GridSearchCV(pipeline, grid, scoring=scoring, cv=cv)
    search.fit(X, y, groups=np.arange(8) // 2)
    loaded = reload_model(search)
    assert loaded.score(X, y) == search.score(X, y)
    assert pd.DataFrame(loaded.cv_results_).to_csv() == pd.DataFrame(search.cv_results_).to_csv()


def test_metadata_requests_are_kept(reload_model):
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = pre.StandardScaler().set_fit_request(sample_weight=False)
        hmm = NoiseTolerantHMM().set_fit_request(times="when")
        loaded = reload_model(make_pipeline(PerStep(scaler), hmm))
        loaded.fit(X, y, when=np.arange(12) / 2)
    assert loaded[-1].noise_function_.clock.kind == "number"


@pytest.mark.parametrize(
    "value",
    [
        {False: 1.0, True: 2.0, None: 3.0, (1, 2): 4.0},
        [np.nan, np.inf, 2**70, "$_\u00e9\0", b"bytes", np.str_("a"), np.float32(0.1), np.True_],
        [dt.timedelta(hours=1), np.timedelta64(1, "D"), pd.Timedelta("1D"), dt.date(2020, 1, 1)],
        np.array([["a", None], [(1, 2), np.nan]], dtype=object),
        np.array([["a", None, "a"], [1, True, 1.0]], dtype=object),
        np.array([(1, "rest", 0.5)], dtype=[("step", int), ("given", "U4"), ("doubt", float)]),
        np.array([(1, "rest"), (2, None)], dtype=[("step", np.int32), ("given", object)]),
        np.empty(0, dtype=[("step", int), ("given", object)]),
        [np.array(["2020-01-01T01", "NaT"], "M8[h]"), np.array([1, "NaT"], "m8[ms]")],
        np.ma.masked_array([[1, 2], [3, 4]], [[0, 1], [0, 0]]),
        np.ma.masked_array(np.array(["rest", "rest", "walk"], dtype=object), [0, 0, 1]),
        [np.arange(2), np.empty((0, 2)), np.array(["a"], dtype=object)],
        np.fromiter([np.arange(2), np.arange(2)], object),
        {"__loader__": "ObjectNode", "content": 1, "": 2},
        {np.str_("a"): 1, np.int64(1): 2, pd.Timestamp("2020-01-01", tz="Asia/Tokyo"): 3},
        [
            pd.NaT,
            pd.Timestamp("2020-01-01"),
            dt.datetime(2020, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo")),
        ],
        np.asfortranarray(np.arange(6, dtype=np.float32).reshape(2, 3)),
    ],
)
def test_a_parameter_round_trips(value, reload_model):
    assert repr(reload_model(NoiseTolerantHMM(missing_label=value)).missing_label) == repr(value)


@pytest.mark.parametrize("unit", ["s", "ns"])
@pytest.mark.parametrize("zone", [None, "UTC", "Europe/Paris", "+05:30"])
def test_times_keep_their_zone_across_a_repeated_hour(zone, unit, reload_model):
    times = pd.date_range("2020-10-25", periods=4, freq="30min", tz="UTC", unit=unit, name="when")
    times = times.tz_convert(zone).insert(0, pd.NaT)
    pd.testing.assert_index_equal(reload_model(PerStep(times)).transformer, times)


@pytest.mark.parametrize("dtype", [float, object])
def test_a_long_list_of_arrays_is_stored_as_one(dtype, tmp_path):
    arrays = [np.full((index % 3, 2), index, dtype) for index in range(500)]
    save(PerStep(arrays), tmp_path / "model")
    with ZipFile(tmp_path / "model") as archive:
        assert len(archive.namelist()) < 10
    for loaded, array in zip(load(tmp_path / "model").transformer, arrays, strict=True):
        assert_array_equal(loaded, array, strict=True)


def test_repeated_labels_in_an_object_array_are_stored_once(tmp_path):
    labels = np.tile(["rest", "walk"], 5000).astype(object)
    save(PerStep(labels), tmp_path / "model", max_bytes=10 * len(labels))
    assert_array_equal(load(tmp_path / "model").transformer, labels)


@pytest.mark.parametrize(
    "cls", [ensemble.RandomForestClassifier, ensemble.HistGradientBoostingClassifier]
)
def test_an_ensemble_with_categorical_features(cls, reload_model):
    rows = np.column_stack([LABELS, ROWS])
    size = {"n_estimators" if cls is ensemble.RandomForestClassifier else "max_iter": 2}
    model = cls(categorical_features=[0], random_state=0, **size).fit(rows, LABELS)
    assert_array_equal(reload_model(model).predict_proba(rows), model.predict_proba(rows))


def test_progress_callbacks_are_omitted_and_stay_on_the_original(reload_model):
    monitor = ScoringMonitor(scoring_train="accuracy")
    model = make_pipeline(pre.StandardScaler(), LogisticRegression().set_callbacks(monitor))
    loaded = reload_model(model.fit(ROWS, LABELS))
    assert_array_equal(loaded.predict_proba(ROWS), model.predict_proba(ROWS))
    loaded.fit(ROWS, LABELS)
    assert len(monitor.get_logs(select="all")) == 1
    model.fit(ROWS, LABELS)
    assert len(monitor.get_logs(select="all")) == 2


def test_the_output_container_is_kept(reload_model):
    model = ReinforcedPCA(n_components=2).set_output(transform="pandas").fit(ROWS)
    pd.testing.assert_frame_equal(reload_model(model).transform(ROWS), model.transform(ROWS))


def test_a_model_does_not_depend_on_the_memmap_that_it_was_fitted_on(reload_model, tmp_path):
    np.save(tmp_path / "rows.npy", ROWS)
    model = pre.StandardScaler().fit(ROWS)
    model.rows_ = np.load(tmp_path / "rows.npy", mmap_mode="r")
    loaded = reload_model(model)
    assert type(loaded.rows_) is np.ndarray
    assert_array_equal(loaded.rows_, ROWS)
