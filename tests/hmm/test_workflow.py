"""Weights, groups, gaps in time, streams and callbacks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.callback import FitCallback
from sklearn.exceptions import NotFittedError

from sktemporalnoise.hmm import NoiseTolerantHMM, _selection


class StopAfterTwoIterations(FitCallback):
    def __init__(self):
        self.estimators = []

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        if context.task_name == "EM iteration":
            self.estimators.append(fitted_estimator)
        return len(self.estimators) == 2


def test_a_callback_sees_each_iteration_and_stops_the_fit(make_sequences):
    X, y, y_noisy = make_sequences(20)
    callback = StopAfterTwoIterations()
    hmm = NoiseTolerantHMM().set_callbacks(callback).fit(X, y_noisy)
    assert (hmm.n_iter_, hmm.converged_) == (2, False)
    assert [estimator.n_iter_ for estimator in callback.estimators] == [1, 2]
    assert callback.estimators[-1].score(X, y) == hmm.score(X, y)


@pytest.mark.parametrize("decoder", ["posterior", "viterbi"])
def test_class_weight_raises_recall_and_keeps_the_noise(make_sequences, decoder):
    X, y, y_noisy = make_sequences(class_shares=[0.9, 0.1], separation=0.6, rate=0.1)
    plain = NoiseTolerantHMM(decoder=decoder).fit(X, y_noisy)
    weighted = NoiseTolerantHMM(decoder=decoder, class_weight={0: 1, 1: 20}).fit(X, y_noisy)
    assert weighted.predict(X)[y == 1].mean() > plain.predict(X)[y == 1].mean() + 0.1
    assert_array_equal(weighted.label_posterior(X, y_noisy), plain.label_posterior(X, y_noisy))


def test_sample_weight_equals_repeated_sequences(make_sequences):
    X, y, _ = make_sequences(20)
    repeats = np.arange(20) % 3 + 1
    hmm = NoiseTolerantHMM(noise_model=None, feature_weight=1)
    expected = dict(vars(hmm.fit(X.repeat(repeats, axis=0), y.repeat(repeats, axis=0))))
    hmm.fit(X, y, sample_weight=repeats)
    for name in ["start_proba_", "transition_matrix_", "means_", "covariances_"]:
        assert_allclose(getattr(hmm, name), expected[name], err_msg=name)


def test_sample_weight_does_not_bias_the_noise(make_sequences):
    X, y, y_noisy = make_sequences(class_shares=[0.9, 0.1], separation=0.6, rate=0.1)
    plain = NoiseTolerantHMM().fit(X, y_noisy)
    weighted = NoiseTolerantHMM().fit(X, y_noisy, sample_weight=1 + 9 * y_noisy)
    assert_array_equal(weighted.noise_function_(0), plain.noise_function_(0))
    assert weighted.predict(X)[y == 1].mean() > plain.predict(X)[y == 1].mean()


def test_validation_folds_keep_groups_whole(make_sequences, monkeypatch):
    X, y, _ = make_sequences(12)
    groups, assign_folds, calls = np.arange(12) % 4, _selection.assign_folds, []

    def record_units(labels, units, *args):
        calls.append(units)
        return assign_folds(labels, units, *args)

    monkeypatch.setattr(_selection, "assign_folds", record_units)
    NoiseTolerantHMM().fit(X, np.where(np.arange(100) < 50, y, np.nan), groups=groups)
    assert calls
    for units in calls:  # The training set may exclude the unlabelled half.
        assert_array_equal(units, groups.repeat(len(units) // 12))


def test_a_gap_in_time_splits_the_chain(make_sequences):
    X, _, y_noisy = make_sequences(10)
    times = np.datetime64("2024-01-01T00:00") + 1440 * np.arange(10)[:, None] + np.arange(100)
    expected = NoiseTolerantHMM().fit(X, y_noisy)
    joined = NoiseTolerantHMM().fit([np.vstack(X)], [y_noisy.ravel()], times=[times.ravel()])
    assert_allclose(joined.transition_matrix_, expected.transition_matrix_)


@pytest.mark.parametrize(
    "params",
    [
        {"feature_weight": 0.5, "class_weight": {0: 1, 1: 2, 2: 5}},
        {"n_components": 2, "covariance_type": "diag", "allowed_transitions": {0: [1]}},
    ],
)
def test_stream_equals_prediction_on_each_prefix(make_sequences, params):
    X, _, y_noisy = make_sequences(10)
    hmm = NoiseTolerantHMM(random_state=0, **params).fit(X, y_noisy)
    steps = X[0, :30]
    steps[5] = -9999
    expected = [proba[-1] for proba in hmm.predict_proba([steps[: t + 1] for t in range(30)])]
    stream = hmm.create_stream()
    chunks = [stream.predict_proba(chunk) for chunk in np.split(steps, [1, 2, 2, 17])]
    assert_allclose(np.concatenate(chunks), expected, atol=1e-12)
    assert_allclose(hmm.create_stream().predict_proba(steps), expected, atol=1e-12)


def test_stream_requires_a_fit():
    with pytest.raises(NotFittedError):
        NoiseTolerantHMM().create_stream()
