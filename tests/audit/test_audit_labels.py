import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import calibration_curve
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, LeaveOneGroupOut, ShuffleSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sktemporalnoise import TemporalLabelNoise, audit_labels
from sktemporalnoise.compose import LongFormatClassifier
from sktemporalnoise.datasets import make_hmm_sequences
from sktemporalnoise.hmm import NoiseTolerantHMM
from sktemporalnoise.preprocessing import PerStep

X, Y = make_hmm_sequences(30, 60, 3, persistence=0.9, variance=0.5, random_state=0)
NOISY = TemporalLabelNoise("linear", rate=0.2, random_state=0).fit_transform(Y)


def run_audit(X=X, y=NOISY, **options):
    return audit_labels(X, y, **{"estimator": NoiseTolerantHMM(), "random_state": 0, **options})


def make_numbered_sequences(n_sequences, n_steps):
    """Sequences whose first feature is the step's number, counted end to end."""
    X, y = make_hmm_sequences(n_sequences, n_steps, 3, persistence=0.8, random_state=0)
    X[..., 0] = np.arange(y.size).reshape(y.shape)
    return X, y


@pytest.fixture(name="spy")
def make_spy():
    """An estimator, and for each fold the steps that it fits on and scores."""
    folds = []

    class Spy(NoiseTolerantHMM):
        def fit(self, X, y, *, times=None, **params):
            self.train_ = np.concatenate(X)[:, 0].astype(int)
            self.times_ = np.concatenate(times or [np.arange(len(x)) for x in X])
            return super().fit(X, y, times=times, **params)

        def predict_proba(self, X):
            blocks = [x[:, 0].astype(int) for x in X]
            folds.append({"train": self.train_, "blocks": blocks, "times": self.times_})
            return super().predict_proba(X)

    return Spy(noise_model=None), folds


def test_wrong_labels_are_repaired_and_right_ones_left():
    assert (run_audit().labels == Y).mean() >= 0.98
    assert (run_audit(y=Y).labels != Y).mean() < 0.005


def test_the_default_estimator_repairs_one_recording():
    X, y = make_hmm_sequences(1, 600, 10, persistence=0.8, variance=0.5, random_state=0)
    noisy = TemporalLabelNoise("constant", rate=0.2, random_state=0).fit_transform(y)
    assert (audit_labels(X, noisy, cv=2, random_state=0).labels == y).mean() > 0.95


@pytest.mark.parametrize("burst", [1, 8])
def test_the_default_doubts_are_calibrated(burst):
    X, y = make_hmm_sequences(200, 100, 2, persistence=0.9, variance=1.0, random_state=0)
    noisy = TemporalLabelNoise(rate=0.25, burst=burst, random_state=0).fit_transform(y)
    doubt = audit_labels(X, noisy, random_state=0).doubt
    observed, expected = calibration_curve(
        (noisy != y).ravel(), doubt.ravel(), n_bins=5, strategy="uniform"
    )
    assert_allclose(observed, expected, atol=0.1)


def test_the_default_audit_uses_later_steps():
    X, y = make_hmm_sequences(60, 100, 2, variance=0.05, random_state=0)
    noisy = TemporalLabelNoise("constant", rate=0.1, random_state=0).fit_transform(y)
    labels = audit_labels(np.roll(X, 2, axis=1), noisy, random_state=0).labels
    assert (labels == y)[:, :-2].mean() > 0.97


def test_a_classifier_of_steps_or_its_probabilities_can_be_the_base():
    pred_probs = cross_val_predict(
        LogisticRegression(), X.reshape(-1, 3), NOISY.ravel(), method="predict_proba"
    ).reshape(30, 60, 2)
    assert (run_audit(estimator=LogisticRegression()).labels == Y).mean() > 0.97
    assert (run_audit(None, estimator=None, pred_probs=pred_probs).labels == Y).mean() > 0.97


def test_n_jobs_does_not_change_the_default_audit():
    assert_array_equal(run_audit(estimator=None, n_jobs=2).proba, run_audit(estimator=None).proba)


def test_doubts_are_calibrated():
    X, y = make_hmm_sequences(200, 100, 1, persistence=0.6, variance=0.3, random_state=0)
    noisy = TemporalLabelNoise("constant", rate=0.25, random_state=0).fit_transform(y)
    doubt = run_audit(X, noisy, cv=2).doubt
    for low in (0.0, 0.2, 0.4, 0.6, 0.8):
        band = (low <= doubt) & (doubt < low + 0.2)
        assert (noisy != y)[band].mean() == pytest.approx(doubt[band].mean(), abs=0.05)


@pytest.mark.parametrize("cv", [5, KFold(4)])
@pytest.mark.parametrize("shape", [(30, 20), (3, 400), (1, 3000), (1, 40)])
def test_each_step_is_scored_once_by_a_model_that_never_saw_it(spy, shape, cv):
    estimator, folds = spy
    X, y = make_numbered_sequences(*shape)
    assert run_audit(X, y, estimator=estimator, cv=cv).noise_function.times[-1] == shape[1] - 1
    scored = np.concatenate([block for fold in folds for block in fold["blocks"]])
    assert_array_equal(np.sort(scored), np.arange(y.size))
    for fold in folds:
        assert_array_equal(np.sort(np.concatenate([fold["train"], *fold["blocks"]])), range(y.size))
        assert_array_equal(fold["times"], fold["train"] % shape[1])
        assert all((np.diff(block) == 1).all() for block in fold["blocks"])


@pytest.mark.parametrize("cv", [5, LeaveOneGroupOut()])
def test_groups_are_held_out_whole(spy, cv):
    estimator, folds = spy
    groups = np.array(["a", "b", "c"] * 4)
    run_audit(*make_numbered_sequences(12, 200), estimator=estimator, groups=groups, cv=cv)
    assert len(folds) == 3
    for fold in folds:
        held_out = groups[np.concatenate(fold["blocks"]) // 200]
        assert set(groups[fold["train"] // 200]).isdisjoint(held_out)


def test_blocks_share_out_the_labels_of_a_recording_that_has_them_in_one_place(spy):
    estimator, folds = spy
    X, y = make_numbered_sequences(1, 4000)
    run_audit(X, np.ma.masked_where(X[..., 0] >= 150, y), estimator=estimator)
    assert [(fold["train"] < 150).sum() for fold in folds] == [120] * 5


def test_a_pipeline_imputes_blank_steps_even_where_a_recording_is_cut():
    gappy = X.reshape(1, -1, 3).copy()
    gappy[0, 9:-1:10] = np.nan
    pipeline = make_pipeline(PerStep(SimpleImputer()), NoiseTolerantHMM())
    labels = run_audit(gappy, NOISY.reshape(1, -1), estimator=pipeline).labels
    assert (labels == Y.reshape(1, -1)).mean() > 0.93


@pytest.mark.parametrize("n_sequences", [30, 3])
def test_results_follow_the_layout_of_y(n_sequences):
    lengths = 60 - np.arange(n_sequences)
    real = np.arange(60) < lengths[:, None]
    dense_X = np.where(real[..., None], X[:n_sequences], np.nan)
    dense = run_audit(dense_X, np.where(real, NOISY[:n_sequences], np.nan))
    assert_array_equal(dense.labels.mask, ~real)
    assert_array_equal(np.isnan(dense.proba).all(axis=2), ~real)
    frames = [pd.DataFrame(x[:n], columns=list("abc")) for x, n in zip(X, lengths, strict=False)]
    names = np.array(["rest", "walk"])
    y = [names[labels[:n]].tolist() for labels, n in zip(NOISY, lengths, strict=False)]
    for ragged in (run_audit(frames, y), run_audit(dense_X, y)):
        assert [len(labels) for labels in ragged.labels] == lengths.tolist()
        assert_allclose(np.concatenate(ragged.proba), dense.proba[real])
        assert_array_equal(np.concatenate(ragged.labels), names[dense.labels[real].astype(int)])


def test_missing_labels_are_filled_in_and_never_suspected():
    missing = np.random.default_rng(0).random(Y.shape) < 0.5
    missing[4] = True
    result = run_audit(y=np.where(missing, -1, NOISY), estimator=NoiseTolerantHMM(missing_label=-1))
    assert (result.labels == Y)[missing].mean() > 0.95
    assert_array_equal(np.isnan(result.doubt), missing)
    assert not missing[result.suspects["sequence"], result.suspects["step"]].any()
    assert np.flatnonzero(np.isnan(result.quality)).tolist() == [4]


@pytest.mark.parametrize("shape", [(30, 60), (1, 1800)])
def test_trusted_labels_are_never_changed(shape):
    trusted = (np.random.default_rng(0).random(Y.shape) < 0.3).reshape(shape)
    y = np.where(trusted, Y.reshape(shape), NOISY.reshape(shape))
    y.flat[np.flatnonzero(trusted)[::100]] ^= 1
    result = run_audit(X.reshape(*shape, 3), y, trusted=trusted)
    assert_array_equal(result.labels[trusted], y[trusted])
    assert (result.doubt[trusted] == 0).all()
    assert len(result.suspects) > 100


@pytest.mark.parametrize("others", [Y, 0 * Y])
def test_a_class_that_no_other_fold_has_is_kept(others):
    y = others.copy()
    y[7, 20:30] = -5
    result = run_audit(y=y)
    assert (result.labels[7, 20:30] == -5).all()
    assert result.unchecked[7, 20:30].all()
    assert f"Kept unchecked: {result.unchecked.sum():,}" in result.summary()


def test_a_class_of_two_sequences_is_always_learnt_from_one():
    X_rare, y = X.copy(), Y.copy()
    X_rare[[3, 8], :30], y[[3, 8], :30] = X[[3, 8], :30] + 9, 2
    for seed in range(6):
        assert not run_audit(X_rare, y, cv=2, random_state=seed).unchecked[y == 2].any()


def test_the_noise_function_shows_a_trend_that_the_estimator_does_not_model():
    X, y = make_hmm_sequences(200, 50, 10, variance=0.5, random_state=0)
    noise = TemporalLabelNoise("mixed", rate=0.25, random_state=0)
    found = run_audit(X, noise.fit_transform(y), cv=2).noise_function
    assert np.abs(np.asarray(found) - np.asarray(noise.noise_function_)).mean() < 0.02


@pytest.mark.parametrize("shape", [(1, 8000), (40, 200)])
def test_runs_of_errors_at_a_constant_rate_are_not_a_trend(shape):
    X, y = make_hmm_sequences(*shape, 10, variance=0.3, random_state=0)
    swings = []
    for seed in range(3):
        noisy = TemporalLabelNoise("constant", rate=0.2, burst=15, random_state=seed)
        rate = run_audit(X, noisy.fit_transform(y), cv=2).noise_function.flip_rate()
        swings.append(rate.std(axis=0).mean())
    assert np.median(swings) < 0.015


@pytest.mark.parametrize("n_sequences", [1, 30])
def test_a_daily_cycle_is_found_on_the_local_clock(n_sequences):
    stamps = pd.date_range("2024-05-01", periods=1800 // n_sequences, freq="h", tz="Asia/Tokyo")
    y = Y.reshape(n_sequences, -1)
    flip = (stamps.hour < 8) & (np.random.default_rng(0).random(y.shape) < 0.4)
    hmm = NoiseTolerantHMM(period="1D")
    result = run_audit(X.reshape(*y.shape, 3), y ^ flip, times=stamps, estimator=hmm)
    night, day = result.noise_function.flip_rate(stamps[[4, 16]]).mean(axis=1)
    assert night > 0.3 > 0.05 > day
    suspects = result.to_frame()
    assert suspects["time"].tolist() == stamps[suspects["step"]].tolist()


@pytest.mark.parametrize(("n_subjects", "transform"), [(30, False), (30, True), (2, False)])
def test_a_long_table_is_audited_row_by_row(n_subjects, transform):
    subject, minute = np.divmod(np.arange(Y.size), Y.size // n_subjects)
    table = pd.DataFrame(X.reshape(-1, 3), columns=list("abc")).assign(who=subject, minute=minute)
    table = table.sample(frac=1, random_state=0)
    y = NOISY.ravel()[table.index]
    estimator = LongFormatClassifier(NoiseTolerantHMM(), sequence="who", time="minute")
    if transform:
        scale = make_column_transformer(
            (StandardScaler(), ["a"]), remainder="passthrough", verbose_feature_names_out=False
        )
        estimator = make_pipeline(scale.set_output(transform="pandas"), estimator)
    result = run_audit(table, y, estimator=estimator)
    expected = run_audit(X.reshape(n_subjects, -1, 3), NOISY.reshape(n_subjects, -1))
    assert (result.labels == expected.labels.ravel()[table.index]).mean() > 0.995
    suspects = result.to_frame()
    assert_array_equal(np.sort(suspects["row"]), np.flatnonzero(result.labels != y))
    assert_array_equal(table.iloc[suspects["row"]][["who", "minute"]], suspects[["id", "time"]])
    grouped = run_audit(table, y, estimator=estimator, groups=table["who"] % 2).to_frame("runs")
    assert_array_equal(grouped["group"], grouped["id"] % 2)


def test_one_seed_fixes_the_result_and_the_global_state_is_untouched():
    estimator = NoiseTolerantHMM(n_components=2, tol=1e-2)
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    first = run_audit(estimator=estimator, cv=2)
    with joblib.parallel_config("threading"):
        assert_array_equal(run_audit(estimator=estimator, cv=2, n_jobs=2).proba, first.proba)
    assert not np.array_equal(run_audit(cv=2, random_state=None).proba, first.proba)
    assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002
    assert estimator.random_state is None


def test_a_dask_cluster_gives_the_serial_result():
    distributed = pytest.importorskip("dask.distributed")
    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, processes=False, **loopback) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config("dask"),
    ):
        assert_array_equal(run_audit(n_jobs=-1).proba, run_audit(n_jobs=1).proba)


def test_progress_is_shown_only_when_asked(capsys):
    run_audit(cv=2)
    assert capsys.readouterr() == ("", "")
    run_audit(cv=2, verbose=True)
    assert "2/2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"estimator": StandardScaler()}, ValueError, "predict_proba"),
        ({"pred_probs": np.eye(2)[Y]}, ValueError, "excludes pred_probs"),
        ({"estimator": None, "pred_probs": 2 * np.eye(2)[Y]}, ValueError, "sum to 1"),
        ({"estimator": None, "pred_probs": np.eye(3)[Y]}, ValueError, r"classes \[0, 1\]"),
        ({"estimator": None, "pred_probs": np.eye(2)[Y[1:]]}, ValueError, "29 sequences"),
        ({"y": np.eye(2)[Y]}, ValueError, "one-hot"),
        ({"cv": ShuffleSplit(3, random_state=0)}, ValueError, "exactly once"),
        ({"groups": Y}, ValueError, "one value for each of the 30 sequences"),
        ({"y": 0 * Y}, ValueError, "two classes are required"),
        ({"y": Y[:, 0]}, ValueError, "one value for each step"),
        ({"X": X.transpose(0, 2, 1)}, ValueError, "transpose"),
        ({"times": Y.astype(str)}, ValueError, "Parse text"),
        (
            {"y": 0 * Y + np.arange(30)[:, None] % 2, "groups": [0, 1] * 15},
            ValueError,
            "at most 1 class",
        ),
    ],
)
def test_mistakes_are_named(options, error, message):
    with pytest.raises(error, match=message):
        run_audit(**options)
