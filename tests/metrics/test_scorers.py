import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context, metrics
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

from sktemporalnoise import NoiseFunction, TemporalLabelNoise
from sktemporalnoise.compose import LongFormatClassifier, WindowedClassifier
from sktemporalnoise.datasets import make_hmm_sequences
from sktemporalnoise.hmm import NoiseTolerantHMM
from sktemporalnoise.metrics import (
    event_f1_score,
    get_scorer,
    noisy_log_likelihood_scorer,
    segmental_edit_score,
)
from sktemporalnoise.metrics._scorers import _ABSENT_CLASS_METRICS, _STEP_SCORER_NAMES
from sktemporalnoise.noise import NoisyTrainingClassifier
from sktemporalnoise.preprocessing import PerStep, WindowFeatures

X, y = make_hmm_sequences(6, 20, 2, random_state=0)
X4, y4 = make_hmm_sequences(6, 20, 2, n_classes=4, random_state=0)
times = np.random.default_rng(0).uniform(0, 24, y.shape)
Q = [[[0.9, 0.1], [0.4, 0.6]], [[0.7, 0.3], [0.0, 1.0]]]
SCORERS = [*map(get_scorer, ["f1_macro", "neg_log_loss", "event_f1"]), noisy_log_likelihood_scorer]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", _STEP_SCORER_NAMES)
def test_scores_are_scikit_learns_on_the_steps_as_rows(centroids, name):
    binary = name in ("f1", "precision", "recall", "jaccard", "roc_auc") or "ratio" in name
    features, labels = (X, y) if binary else (X4, y4)
    rows = features.reshape(-1, 2), labels.ravel()
    expected = metrics.get_scorer(name)(centroids().fit(*rows), *rows)
    model = centroids().fit(features, labels)
    assert get_scorer(name)(model, features, labels) == pytest.approx(expected)


@pytest.mark.parametrize("name", _ABSENT_CLASS_METRICS)
def test_a_fold_may_lack_a_class_on_either_side(centroids, name):
    model, reduced = centroids().fit(X4, y4), np.where(y4 == 1, np.nan, y4)
    assert np.isfinite(get_scorer(name)(model, X4, reduced))
    incomplete = centroids().fit(X4, reduced)
    assert -np.inf < get_scorer(name)(incomplete, X4, y4) < get_scorer(name)(model, X4, y4)
    proba = model.predict_proba(X4).reshape(-1, 4)
    assert _ABSENT_CLASS_METRICS[name](y4.ravel(), proba) == pytest.approx(
        get_scorer(name)(model, X4, y4)
    )


def test_log_loss_on_a_fold_of_one_class(centroids):
    model = centroids().fit(X, y)
    for label in (0, 1):
        expected = np.log(model.predict_proba(X)[..., label]).mean()
        score = get_scorer("neg_log_loss")(model, X, np.full_like(y, label))
        assert score == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("scorer", SCORERS, ids=repr)
@pytest.mark.parametrize("layout", ["list", "object", "padded"])
def test_padding_and_missing_labels_are_ignored(centroids, arrange, scorer, layout):
    lengths, names = [20, 3, 0, 9, 15, 1], np.array(["awake", "sleep", "?"])
    model = centroids(noise=NoiseFunction(Q, [0, 19]), missing_label="?").fit(X, names[y])
    weights = (np.arange(20) < np.array(lengths)[:, None]) & (times > 5)
    partial_labels = arrange(layout, lengths, names[np.where(times > 5, y, 2)])
    assert scorer(model, arrange(layout, lengths, X), partial_labels) == pytest.approx(
        scorer(model, X, names[y], sample_weight=weights)
    )


def test_options_come_from_make_scorer(centroids):
    names = np.array(["awake", "sleep"])[y]
    scorer = get_scorer(metrics.make_scorer(metrics.f1_score, pos_label="sleep"))
    expected = get_scorer("f1")(centroids().fit(X, y), X, y)
    assert scorer(centroids().fit(X, names), X, names) == pytest.approx(expected)


@pytest.mark.parametrize("scoring", ["r2", "f1_samples", "acc", None, metrics.f1_score])
def test_other_scorers_are_refused(scoring):
    with pytest.raises(ValueError, match=r"not a classification scorer|make_scorer"):
        get_scorer(scoring)


def test_noisy_likelihood_passes_the_probabilities_through_q(centroids):
    noise = NoiseFunction(Q, [0, 12], period=24)
    model = centroids(noise=noise).fit(X, y, times=times)
    observed = np.einsum("nti,ntij->ntj", model.predict_proba(X), noise(times))
    expected = np.log(np.take_along_axis(observed, y[..., None], axis=2)).mean()
    assert noisy_log_likelihood_scorer(model, X, y, times=times) == pytest.approx(expected)
    with pytest.raises(ValueError, match="times= is needed"):
        noisy_log_likelihood_scorer(model, X, y)


def test_noisy_likelihood_without_a_noise_function_is_the_log_loss():
    model = LogisticRegression().fit(X4[0].astype(float), y4[0])
    assert noisy_log_likelihood_scorer(model, X4[0], y4[0]) == pytest.approx(
        metrics.get_scorer("neg_log_loss")(model, X4[0], y4[0])
    )


def test_an_unseen_class_costs_every_candidate_the_same(centroids):
    reduced, costs = np.where(y4 == 1, np.nan, y4), []
    for sharpness in (0.5, 2):
        model = centroids(sharpness=sharpness).fit(X4, reduced)
        full, rest = (noisy_log_likelihood_scorer(model, X4, labels) for labels in (y4, reduced))
        costs.append(full - rest * (y4 != 1).mean())
    assert -np.inf < costs[0] == pytest.approx(costs[1])


@pytest.mark.parametrize("scorer", SCORERS, ids=repr)
def test_wrappers_and_pickling_preserve_the_score(centroids, scorer):
    model = centroids(noise=Q[0], missing_label=9)
    labels = np.where(times > 5, y, 9)
    pipeline = make_pipeline(PerStep(PCA()), "passthrough", model)
    search = GridSearchCV(pipeline, {"centroids__sharpness": [1]}, cv=2)
    noisy = NoisyTrainingClassifier(search, TemporalLabelNoise(rate=0)).fit(X, labels)
    expected = scorer(model.fit(X, labels), X, labels)
    scorer = pickle.loads(pickle.dumps(scorer))
    assert scorer(FrozenEstimator(noisy), X, labels) == pytest.approx(expected, rel=1e-5)


def test_a_search_routes_times_to_several_scorers(centroids):
    model = make_pipeline(PerStep(PCA()), centroids(noise=NoiseFunction(Q, [0, 24])))
    scoring = {"likelihood": noisy_log_likelihood_scorer, "accuracy": get_scorer("accuracy")}
    grid = {"centroids__sharpness": [0.01, 1, 100]}
    with config_context(enable_metadata_routing=True):
        search = GridSearchCV(model, grid, scoring=scoring, refit="likelihood", cv=2)
        search.fit(X, y, times=times)
        model.fit(X[3:], y[3:], times=times[3:])
        assert search.score(X, y, times=times) < 0
    assert search.best_params_ == {"centroids__sharpness": 1}
    expected = noisy_log_likelihood_scorer(model, X[:3], y[:3], times=times[:3])
    assert search.cv_results_["split0_test_likelihood"][1] == pytest.approx(expected)
    assert_allclose(search.cv_results_["split0_test_accuracy"], model.score(X[:3], y[:3]))


def test_a_search_stops_if_the_scorer_will_not_get_the_times(centroids):
    options = {"cv": 2, "params": {"times": times}}
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        cross_val_score(centroids(), X, y, scoring=noisy_log_likelihood_scorer, **options)
    assert cross_val_score(centroids(), X, y, scoring=get_scorer("accuracy"), **options).all()


@pytest.mark.parametrize("scorer", SCORERS, ids=repr)
@pytest.mark.parametrize("time", [None, "hour"])
def test_a_long_table_scores_as_its_sequences_do(centroids, scorer, time):
    hours = np.sort(times, axis=1) if time else None
    model = centroids(noise=NoiseFunction(Q, [0, 19]))
    frame = pd.DataFrame(X.reshape(-1, 2), columns=["a", "b"])
    frame = frame.assign(id=np.repeat(range(6), 20), label=y.ravel())
    if time:
        frame = frame.assign(hour=hours.ravel()).sample(frac=1, random_state=0)
    labels = frame.pop("label")
    long = LongFormatClassifier(model, sequence="id", time=time).fit(frame, labels)
    expected = scorer(model.fit(X, y, times=hours), X, y, times=hours)
    assert scorer(long, frame, labels) == pytest.approx(expected, rel=1e-5)


def test_event_scorers_keep_the_sequences_apart(centroids):
    model = centroids().fit(X4, y4)
    predicted = model.predict(X4)
    assert get_scorer("segmental_edit")(model, X4, y4) == segmental_edit_score(y4, predicted)
    scorer = get_scorer(metrics.make_scorer(event_f1_score, iou_threshold=0.25, background=0))
    assert scorer(model, X4, y4) == event_f1_score(y4, predicted, 0.25, background=0)


@pytest.mark.parametrize("scorer", SCORERS, ids=repr)
def test_several_annotators_score_as_their_plurality(centroids, scorer):
    model, columns = centroids().fit(X, y), np.stack([y, 1 - y, y], axis=-1)
    assert scorer(model, X, columns) == scorer(model, X, y)


@pytest.mark.parametrize(
    "wrap", [make_pipeline, lambda inner: WindowedClassifier(inner, WindowFeatures(2))]
)
def test_class_weight_does_not_change_the_noisy_likelihood(wrap):
    plain, weighted = (
        wrap(NoiseTolerantHMM(class_weight=weights, random_state=0)).fit(X, y)
        for weights in (None, {0: 1, 1: 20})
    )
    assert not np.allclose(plain.predict_proba(X), weighted.predict_proba(X))
    expected = noisy_log_likelihood_scorer(plain, X, y)
    assert noisy_log_likelihood_scorer(weighted, X, y) == pytest.approx(expected)
