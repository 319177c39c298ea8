import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sktemporalnoise.datasets import make_hmm_sequences
from sktemporalnoise.noise import BoundaryLabelNoise, NoisyTrainingClassifier, TemporalLabelNoise
from sktemporalnoise.preprocessing import PerStep

X, y = make_hmm_sequences(12, 20, 3, variance=0.01, random_state=0)
times = np.sort(np.random.default_rng(0).uniform(0, 100, y.shape))


@parametrize_with_checks(
    [
        NoisyTrainingClassifier(
            LogisticRegression(), TemporalLabelNoise("constant", rate=0.01, random_state=0)
        )
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_a_search_sweeps_the_noise_against_clean_test_labels(centroids):
    model = NoisyTrainingClassifier(centroids(), TemporalLabelNoise(random_state=0))
    search = GridSearchCV(model, {"noise__rate": [0, 0.2, 1]}, cv=3).fit(X, y)
    assert_array_equal(search.cv_results_["mean_test_score"], [1, 1, 0])


@pytest.mark.parametrize("routing", [False, True])
def test_times_and_trusted_reach_the_noise_and_the_last_step(centroids, routing):
    inner = make_pipeline(PerStep(StandardScaler()), centroids())
    model = NoisyTrainingClassifier(inner, TemporalLabelNoise(rate=1))
    trusted = times < 30
    with config_context(enable_metadata_routing=routing):
        params = {"times": times, "trusted": trusted}
        results = cross_validate(model, X, y, cv=2, params=params, return_estimator=True)
    fitted = results["estimator"][1]
    seen = fitted.estimator_[-1].seen_
    assert_array_equal(seen.positions, times[:6].ravel())
    assert_array_equal(seen.trusted, trusted[:6].ravel())
    assert_array_equal(seen.labels == y[:6].ravel(), seen.trusted)
    assert fitted.noise_.noise_function_.clock.kind == "number"
    assert fitted.noise_function_ is fitted.estimator_[-1].noise_function_


class MetadataRecorder(ClassifierMixin, BaseEstimator):
    def fit(self, X, y, *, annotators=None, groups=None, sample_weight=None):
        self.metadata_ = {
            "annotators": annotators,
            "groups": groups,
            "sample_weight": sample_weight,
        }
        self.labels_, self.classes_ = y, np.unique(y)
        return self

    def predict(self, X):
        return np.zeros(X.shape[:2], dtype=int)

    def score(self, X, y, sample_weight=None):
        return 0.0


@pytest.mark.parametrize("routing", [False, True])
def test_annotators_groups_and_weights_reach_the_last_step(routing):
    metadata = {"annotators": np.arange(12) % 3, "groups": np.arange(12) // 2}
    metadata["sample_weight"] = np.arange(12.0)
    recorder = MetadataRecorder()
    model = NoisyTrainingClassifier(make_pipeline(recorder), TemporalLabelNoise())
    with config_context(enable_metadata_routing=routing):
        if routing:
            recorder.set_fit_request(**dict.fromkeys(metadata, True))
            model.set_score_request(sample_weight=False)
        params = metadata | {"times": times}  # consumed by the noise alone
        results = cross_validate(model, X, y, cv=2, params=params, return_estimator=True)
    expected = {name: values[:6] for name, values in metadata.items()}
    np.testing.assert_equal(results["estimator"][1].estimator_[-1].metadata_, expected)


def test_groups_reach_the_splitter_of_an_inner_search():
    search = GridSearchCV(make_pipeline(MetadataRecorder()), {}, cv=GroupKFold(2))
    model = NoisyTrainingClassifier(search, TemporalLabelNoise())
    model.fit(X, y, groups=np.arange(12) // 2, annotators=np.arange(12))
    assert_array_equal(model.estimator_.best_estimator_[-1].metadata_["annotators"], range(12))


def test_boundary_noise_corrupts_the_training_labels():
    model = NoisyTrainingClassifier(MetadataRecorder(), BoundaryLabelNoise(jitter=0, lag=1))
    assert_array_equal(model.fit(X, y, times=times).estimator_.labels_[:, 1:], y[:, :-1])


@pytest.mark.parametrize("layout", ["list", "padded"])
def test_trusted_labels_stay_clean_in_any_layout(centroids, arrange, layout):
    lengths = range(5, 17)
    model = NoisyTrainingClassifier(centroids(), TemporalLabelNoise(rate=1))
    trusted = arrange("list", lengths, times < 30)
    model.fit(arrange(layout, lengths, X), arrange(layout, lengths, y), trusted=trusted)
    unchanged = model.estimator_.seen_.labels == np.concatenate(arrange("list", lengths, y))
    assert_array_equal(unchanged, np.concatenate(trusted))


def test_the_classifiers_missing_label_is_not_flipped(centroids):
    model = NoisyTrainingClassifier(centroids(missing_label=7), TemporalLabelNoise())
    model.fit(X, np.where(times < 30, 7, y))
    assert_array_equal(model.estimator_.seen_.labels < 0, times.ravel() < 30)


def test_noise_that_reads_the_features_is_given_them():
    class FlipByFeature(BaseEstimator):
        def fit_resample(self, X, y):
            return X, (X[:, 0] < 0.5).astype(int)

    model = NoisyTrainingClassifier(LogisticRegression(), FlipByFeature()).fit(X[0], y[0])
    assert model.score(X[1], y[1]) == 0


def test_rows_need_times_for_the_noise_to_change():
    model = NoisyTrainingClassifier(LogisticRegression(), TemporalLabelNoise("linear"))
    with pytest.warns(UserWarning, match="cannot change over time"):
        model.fit(X[0], y[0])
    rate = model.fit(X[0], y[0], times=times[0]).noise_.noise_function_.flip_rate()
    assert (np.diff(rate, axis=0) < 0).all()
