"""Default settings under outliers, rare classes and unidentified noise."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import balanced_accuracy_score

from sktemporalnoise.hmm import NoiseTolerantHMM

OUTLIERS = {
    "one cell": (np.s_[3, 7, 0], 9999),
    "a run": (np.s_[0, :20], -9999),
    "a third of one column": (np.s_[:, :33, 0], -9999),
    "distinct huge values": (np.s_[:10, 5, 1], 1e30 * np.arange(1, 11)),
    "an offset": (np.s_[0, :40], np.random.default_rng(0).normal(-9999, size=(40, 3))),
}


@pytest.mark.parametrize("index, values", OUTLIERS.values(), ids=OUTLIERS)
@pytest.mark.parametrize("n_components", [1, 2])
def test_outliers_at_fit_cost_no_accuracy(make_sequences, index, values, n_components):
    X, y, y_noisy = make_sequences(30)
    hmm = NoiseTolerantHMM(n_components=n_components, random_state=0)
    expected, corrupted = hmm.fit(X, y_noisy).score(X, y), X.copy()
    corrupted[index] = values
    assert hmm.fit(corrupted, y_noisy).score(X, y) > expected - 0.02
    assert_allclose(hmm.noise_function_.flip_rate(0), 0.3, atol=0.05)


def test_sentinels_at_predict_carry_no_evidence(make_sequences):
    X, _, y_noisy = make_sequences(30)
    hmm = NoiseTolerantHMM().fit(X, y_noisy)
    expected = hmm.predict_proba(X[:, :-5])
    X[:, -5:] = -9999
    assert_allclose(hmm.predict_proba(X)[:, :-5], expected)


def test_heavy_tails_at_fit_and_at_predict(make_sequences):
    X, y, y_noisy = make_sequences(30)
    X_heavy = 1.3 * np.eye(3)[y] + np.random.default_rng(0).standard_t(2, X.shape)
    hmm = NoiseTolerantHMM().fit(X_heavy, y_noisy)
    assert hmm.degrees_of_freedom_ < 5
    assert hmm.score(X_heavy, y) > 0.88
    assert NoiseTolerantHMM().fit(X, y_noisy).score(X_heavy, y) > 0.88


@pytest.mark.filterwarnings("error")
def test_a_distant_rare_class_is_not_an_outlier(make_sequences):
    X, y, y_noisy = make_sequences(30, class_shares=[0.95, 0.05], persistence=0.8)
    X[y == 1] += 1000
    assert NoiseTolerantHMM().fit(X, y_noisy).score(X, y) == 1


def test_a_sparse_binary_feature_costs_no_accuracy(make_sequences):
    X, y, y_noisy = make_sequences(30)
    extended = np.dstack([X, np.random.default_rng(0).random(y.shape) < 0.03 + 0.1 * y])
    expected = NoiseTolerantHMM().fit(X, y_noisy).score(X, y)
    assert NoiseTolerantHMM().fit(extended, y_noisy).score(extended, y) > expected - 0.02


@pytest.mark.parametrize("noise_model", ["rate", "matrix", "smooth"])
@pytest.mark.parametrize("n_labels", [1, 10, 40])
def test_a_class_with_few_labels_does_not_change_other_rates(make_sequences, noise_model, n_labels):
    X, _, y_noisy = make_sequences(30, class_shares=[0.5, 0.5], rate=0.2)
    hmm = NoiseTolerantHMM(noise_model=noise_model)
    expected = hmm.fit(X, y_noisy).noise_function_.flip_rate().mean(axis=0)
    y_noisy.flat[np.random.default_rng(0).choice(y_noisy.size, n_labels, replace=False)] = 2
    rates = hmm.fit(X, y_noisy).noise_function_.flip_rate().mean(axis=0)
    assert_allclose(rates[:2], expected, atol=0.02)


@pytest.mark.parametrize(
    "params",
    [
        {"class_shares": [0.99, 0.01], "persistence": 0.8},
        {"class_shares": [0.9, 0.1], "separation": 0},
        {"class_shares": [0.9, 0.1], "separation": 0.7, "persistence": 0},
        {"class_shares": [0.9, 0.1], "separation": 0.7, "autocorrelation": 0.9},
    ],
)
def test_clean_labels_give_the_supervised_model(make_sequences, params):
    X, y, _ = make_sequences(30, **params)
    hmm = NoiseTolerantHMM().fit(X, y)
    assert_array_equal(hmm.predict(X), NoiseTolerantHMM(noise_model=None).fit(X, y).predict(X))
    assert_array_equal(hmm.label_posterior(X, y).argmax(axis=-1), y)


@pytest.mark.parametrize("seed", range(3))
def test_separable_classes_identify_errors_in_few_steps(make_sequences, seed):
    X, y, y_noisy = make_sequences(10, 20, class_shares=[0.5, 0.5], separation=5, seed=seed)
    hmm = NoiseTolerantHMM().fit(X, y_noisy)
    assert hmm.noise_function_.flip_rate().mean() == pytest.approx((y != y_noisy).mean(), abs=0.03)


def test_uninformative_features_warn(make_sequences):
    X, y, _ = make_sequences(30, separation=0)
    with pytest.warns(UserWarning, match="no better than the class shares"):
        NoiseTolerantHMM().fit(X, y)


def test_bursts_do_not_erase_a_class_that_the_features_miss(make_sequences):
    X, y, y_noisy = make_sequences(class_shares=[0.5, 0.5], rate=0.2, burst_length=8)
    is_event = (make_sequences(class_shares=[0.8, 0.2], seed=1)[1] == 1) & (y == 0)
    y_noisy[is_event] = 2
    hmm = NoiseTolerantHMM().fit(X, y_noisy)
    repaired = hmm.label_posterior(X, y_noisy).argmax(axis=-1)
    assert np.mean(repaired[is_event] == 2) > 0.95
    assert np.mean(repaired[~is_event] == y[~is_event]) > 0.95


def test_freezing_of_gait_is_detected_in_a_new_subject(data_directory):
    stored = np.load(data_directory / "annotated" / "gait.npz")
    boundaries, X, y = np.cumsum(stored["lengths"])[:-1], [], []
    signals, references = (np.split(stored[key], boundaries) for key in ("X", "reference"))
    for signal, labels in zip(signals, references, strict=True):
        windows = sliding_window_view(signal.astype(float), 128, axis=0)[::32]
        power = np.abs(np.fft.rfft(windows * np.hanning(128))) ** 2
        X.append(np.log1p(np.add.reduceat(power, [2, 6, 16, 40], axis=-1)).reshape(len(power), -1))
        y.append(labels[127::32])
    is_test = stored["subject"] == stored["subject"][0]
    (X_train, X_test), (y_train, y_test) = (
        [[values[i] for i in np.flatnonzero(mask)] for mask in (~is_test, is_test)]
        for values in (X, y)
    )
    hmm = NoiseTolerantHMM().fit(X_train, y_train)
    predicted, expected = np.concatenate(hmm.predict(X_test)), np.concatenate(y_test)
    assert balanced_accuracy_score(expected, predicted) > 0.8
    repaired = np.concatenate(hmm.label_posterior(X_train, y_train)).argmax(axis=1)
    assert_array_equal(repaired, np.concatenate(y_train))
