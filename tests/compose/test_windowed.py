import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from sktemporalnoise import NoiseFunction
from sktemporalnoise._base import SequenceClassifier
from sktemporalnoise._noise_model import as_noise_function
from sktemporalnoise.compose import WindowedClassifier
from sktemporalnoise.hmm import NoiseTolerantHMM
from sktemporalnoise.metrics import get_scorer, noisy_log_likelihood_scorer
from sktemporalnoise.preprocessing import PerStep, WindowFeatures

# Boundaries fall inside the windows' strides.
CLEAN = np.tile(np.repeat([0, 1, 0, 1], [103, 114, 99, 84]), (4, 1))
X = np.random.default_rng(0).normal(5 * CLEAN)[..., None]
Q = np.array([[[0.9, 0.1], [0.1, 0.9]], [[0.7, 0.3], [0.2, 0.8]]])


class ThresholdClassifier(SequenceClassifier):
    """Predict the last class where the first feature is high, and record the input as `seen_`."""

    _parameter_constraints = {}

    def __init__(self, *, noise=None, missing_label=None, period=None, class_weight=None):
        self.noise = noise
        self.missing_label = missing_label
        self.period = period
        self.class_weight = class_weight

    def _fit(self, data, context):
        self.seen_, noise = data, Q[0] if self.noise is None else self.noise
        self.noise_function_ = as_noise_function(noise, data.classes, data.clock, data.positions)
        return self._predict_step_scores(data.X)

    def _predict_step_scores(self, X):
        return np.log(self._predict_step_proba(X))

    def _predict_step_proba(self, X):
        high = np.where(X.to_array()[:, 0] > 2.5, 0.99, 0.01)
        return np.column_stack([1 - high, high])

    def _infer_true_labels(self, data):
        likelihood = self.noise_function_._compute_likelihood(data.positions, data.labels)
        joint = self._predict_step_proba(data.X) * likelihood
        return joint / joint.sum(axis=1, keepdims=True)


def make_model(**params):
    return WindowedClassifier(ThresholdClassifier(**params), WindowFeatures(20, 10))


@pytest.mark.filterwarnings("ignore:X is 2-D")
def test_check_estimator():
    check_estimator(WindowedClassifier(NoiseTolerantHMM(), WindowFeatures(4)), on_skip=None)


@pytest.mark.parametrize("layout", ["list", "object", "padded"])
def test_each_sample_gets_the_prediction_of_the_nearest_window(arrange, layout):
    lengths, names = [400, 7, 0, 239], np.array(["rest", "walk"])
    signals, y = arrange(layout, lengths, X), arrange(layout, lengths, names[CLEAN])
    model = make_model().fit(signals, y)
    expected = names[np.repeat([0, 1, 0, 1], [105, 110, 100, 85])]
    for length, labels, proba in zip(
        lengths, model.predict(signals), model.predict_proba(signals), strict=True
    ):
        assert_array_equal(labels[:length], expected[:length])
        assert_array_equal(names[proba[:length].argmax(axis=1)], labels[:length])
        assert np.isnan(proba[length:]).all()
    assert model.score(signals, y) > 0.95


def test_right_labels_keep_their_boundaries_and_short_events():
    y = CLEAN.copy()
    y[0, 51:54] = 1
    assert_array_equal(make_model().fit(X, y).label_posterior(X, y).argmax(axis=2), y)


def test_a_wrong_run_is_repaired_whole_except_where_it_is_trusted():
    y, trusted = CLEAN.astype(float), np.zeros(CLEAN.shape, dtype=bool)
    y[0, 32:68], y[1, 130:170], y[2, 43:45], trusted[2, 43:45] = 1, np.nan, 1, True
    posterior = make_model().fit(X, y).label_posterior(X, y, trusted=trusted)
    assert_array_equal(posterior.argmax(axis=2), CLEAN | trusted)
    assert_array_equal(posterior[trusted], [[0, 1], [0, 1]])
    assert_allclose(posterior.sum(axis=2), 1)


def test_metadata_reaches_the_estimator_at_the_window_rate():
    steps = np.tile(np.arange(400), (4, 1))
    metadata = {
        "times": pd.date_range("2024-01-01", periods=400, freq="s"),
        "trusted": steps == 30,
        "annotators": np.where(steps < 203, "al", "bo"),
        "groups": ["b", "a", "a", "b"],
        "sample_weight": 1.0 * (steps >= 20),
    }
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(PerStep(StandardScaler()), make_model())
        seen = pipeline.fit(X, CLEAN, **metadata)[-1].estimator_.seen_
    assert_array_equal(seen.clock.to_times(seen.positions[:39]), metadata["times"][10:400:10])
    assert_array_equal(np.flatnonzero(seen.trusted), 2 + 39 * np.arange(4))
    assert seen.annotations.names[seen.annotations.annotators[18:20]].tolist() == ["al", "bo"]
    assert seen.groups[::39].tolist() == [1, 0, 0, 1]
    assert seen.sample_weight[:3].tolist() == [0, 0.5, 1]


def test_annotators_keep_their_names_and_their_common_boundaries():
    y = [pd.DataFrame({"al": row, "bo": row, "cy": row}, dtype=float) for row in CLEAN]
    y[0].loc[20:90, ["bo", "cy"]] = 1, np.nan  # a tie
    model = WindowedClassifier(NoiseTolerantHMM(random_state=0), WindowFeatures(10)).fit(X, y)
    assert list(model.noise_functions_) == ["al", "bo", "cy"]
    assert np.asarray(model.noise_functions_["bo"]).shape == (400, 2, 2)
    assert_array_equal(model.label_posterior(X, y).argmax(axis=2), CLEAN)


@pytest.mark.parametrize("period", [None, 8])
def test_the_noise_function_follows_the_samples(period):
    model = make_model(noise=NoiseFunction(Q, [0, 7], period=period), period=period).fit(X, CLEAN)
    window_noise = model.estimator_.noise_function_
    assert_allclose(model.noise_function_(10 + 10 * np.arange(39)), window_noise(np.arange(39)))
    assert period or len(model.noise_function_.times) == 400
    assert -1 < noisy_log_likelihood_scorer(model, X, CLEAN) < 0


def test_a_class_shorter_than_the_stride_is_reported_and_kept():
    y = 2 * CLEAN
    y[0, 50] = 1
    with pytest.warns(UserWarning, match=r"classes \[1\] .* stride=10"):
        model = make_model().fit(X, y)
    assert_array_equal(model.noise_function_(0)[1], [0, 1, 0])
    y[1, 20:60] = 1
    assert_array_equal(model.label_posterior(X, y).argmax(axis=2), y)
    with pytest.raises(ValueError, match="Use a smaller stride"):
        make_model().fit(X, np.arange(1600).reshape(4, 400) == 50)


def test_a_classifier_of_rows_is_refused():
    with pytest.raises(TypeError, match="TemporalNoiseClassifier"):
        WindowedClassifier(LogisticRegression(), WindowFeatures(10)).fit(X, CLEAN)


def test_a_search_tunes_the_windows():
    grid = {"features__window_size": [250, 10]}
    search = GridSearchCV(make_model(), grid, scoring=get_scorer("event_f1"), cv=2).fit(X, CLEAN)
    assert search.best_params_ == {"features__window_size": 10}
    assert search.best_score_ == 1
