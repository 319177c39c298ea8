"""What users do with NoiseTolerantHMM."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from sktemporalnoise.hmm import NoiseTolerantHMM

CYCLE = {0: [1], 1: [2], 2: [0]}


@pytest.mark.parametrize("persistence, separation", [(0.95, 1.3), (0, 2.5)])
@pytest.mark.parametrize("n_components", [1, 2])
def test_flipped_labels_are_as_good_as_clean_ones(
    make_sequences, persistence, separation, n_components
):
    X, y, y_noisy = make_sequences(100, persistence=persistence, separation=separation)
    X_test, y_test, _ = make_sequences(persistence=persistence, separation=separation, seed=1)
    clean = NoiseTolerantHMM(noise_model=None).fit(X, y).score(X_test, y_test)
    hmm = NoiseTolerantHMM(n_components=n_components, random_state=0).fit(X, y_noisy)
    assert hmm.score(X_test, y_test) > clean - 0.01
    assert_allclose(hmm.noise_function_.flip_rate(0), 0.3, atol=0.03)
    assert (hmm.feature_weight_, hmm.error_persistence_, hmm.converged_) == (1, 0, True)


def test_clean_labels_show_no_noise(make_sequences):
    X, y, _ = make_sequences()
    assert NoiseTolerantHMM().fit(X, y).noise_function_.flip_rate().max() < 0.005


def test_bursts_are_not_taken_for_true_segments(make_sequences):
    X, y, y_noisy = make_sequences(burst_length=8)
    hmm = NoiseTolerantHMM().fit(X, y_noisy)
    assert hmm.error_persistence_ == pytest.approx(7 / 8, abs=0.04)
    assert hmm.noise_function_.flip_rate().mean() == pytest.approx((y != y_noisy).mean(), abs=0.03)
    assert (hmm.label_posterior(X, y_noisy).argmax(axis=-1) == y).mean() > 0.95


def test_autocorrelated_features_do_not_override_the_labels(make_sequences):
    X, y, y_noisy = make_sequences(autocorrelation=0.98, persistence=0.98, separation=0.7)
    hmm = NoiseTolerantHMM().fit(X, y_noisy)
    assert hmm.feature_weight_ < 1
    rates = [np.mean(y_noisy[y == state] != state) for state in range(3)]
    assert_allclose(hmm.noise_function_.flip_rate(0), rates, atol=0.015)
    assert (hmm.label_posterior(X, y_noisy).argmax(axis=-1) == y).mean() > 0.95


@pytest.mark.parametrize("name", ["har", "eeg_eye"])
def test_flips_in_real_recordings_are_repaired(data_directory, name):
    data, rng = np.load(data_directory / "windows" / f"{name}.npz"), np.random.default_rng(0)
    X, y, n_classes = data["X"], data["y"], data["y"].max() + 1
    y_noisy = (y + rng.integers(1, n_classes, y.shape) * (rng.random(y.shape) < 0.3)) % n_classes
    hmm = NoiseTolerantHMM().fit(X, y_noisy)
    assert hmm.noise_function_.flip_rate().mean() == pytest.approx(0.3, abs=0.03)
    assert (hmm.label_posterior(X, y_noisy).argmax(axis=-1) == y).mean() > 0.95


def test_a_full_matrix_is_recovered(make_sequences):
    X, y, y_noisy = make_sequences()
    y_noisy = np.where((y == 0) & (y_noisy != y), 2, y)
    hmm = NoiseTolerantHMM(noise_model="matrix").fit(X, y_noisy)
    assert_allclose(hmm.noise_function_(0), [[0.7, 0, 0.3], [0, 1, 0], [0, 0, 1]], atol=0.03)


def test_smooth_noise_follows_the_time_of_day(make_sequences):
    hours = 5 * np.arange(100)[:, None] + np.arange(100)
    X, _, y_noisy = make_sequences(100, rate=0.25 + 0.2 * np.sin(2 * np.pi * hours / 24))
    times = np.datetime64("2024-03-01T00") + hours
    hmm = NoiseTolerantHMM(noise_model="smooth", period="1D").fit(X, y_noisy, times=times)
    rates = hmm.noise_function_.flip_rate(times[0, [6, 18]])
    assert_allclose(rates.mean(axis=1), [0.45, 0.05], atol=0.04)
    with pytest.raises(ValueError, match="times= is needed"):
        hmm.label_posterior(X, y_noisy)


def test_known_noise_is_kept(make_sequences):
    X, y, y_noisy = make_sequences()
    Q = 0.55 * np.eye(3) + 0.15
    hmm = NoiseTolerantHMM(noise_model=Q).fit(X, y_noisy)
    assert_allclose(hmm.noise_function_(7), Q)
    assert hmm.score(X, y) > 0.95


def test_baum_welch_keeps_the_names_of_the_classes(make_sequences):
    X, y, y_noisy = make_sequences()
    hmm = NoiseTolerantHMM(noise_model="baum_welch").fit(X, y_noisy)
    assert hmm.score(X, y) > 0.95
    assert_allclose(hmm.noise_function_.flip_rate(0), 0.3, atol=0.04)


def test_unlabelled_steps_help(make_sequences):
    X, y, _ = make_sequences()
    y_sparse = np.where(np.random.default_rng(0).random(y.shape) < 0.01, y, np.nan)
    y_sparse[40:] = np.nan
    hmm = NoiseTolerantHMM().fit(X, y_sparse)
    assert hmm.n_steps_used_ == y.size
    assert hmm.score(X, y) > NoiseTolerantHMM().fit(X, y).score(X, y) - 0.01


def test_unlabelled_steps_that_reduce_accuracy_are_excluded(make_sequences):
    X, y, _ = make_sequences()
    X[10:] += 4 * np.random.default_rng(0).normal(size=(50, 1, 3))  # other subjects' offsets
    hmm = NoiseTolerantHMM().fit(X, np.where(np.arange(60)[:, None] < 10, y, np.nan))
    assert hmm.n_steps_used_ == 1000
    assert hmm.score(X[:10], y[:10]) > 0.93


def test_trusted_labels_are_kept_and_do_not_bias_the_rate(make_sequences):
    X, y, y_noisy = make_sequences()
    trusted = np.random.default_rng(0).random(y.shape) < 0.5
    y_noisy[trusted] = y[trusted]
    hmm = NoiseTolerantHMM().fit(X, y_noisy, trusted=trusted)
    assert_allclose(hmm.noise_function_.flip_rate().mean(), 0.3, atol=0.03)
    posterior = hmm.label_posterior(X, y_noisy, trusted=trusted)
    assert_allclose(posterior[trusted], np.eye(3)[y[trusted]])


@pytest.mark.parametrize("noise_model", ["rate", None])
@pytest.mark.parametrize("decoder", ["posterior", "viterbi"])
def test_predictions_obey_the_allowed_transitions(make_sequences, noise_model, decoder):
    X, _, y_noisy = make_sequences(20)
    hmm = NoiseTolerantHMM(noise_model=noise_model, allowed_transitions=CYCLE, decoder=decoder)
    assert set(np.diff(hmm.fit(X, y_noisy).predict(X)).ravel() % 3) == {0, 1}
    transitions = hmm.transition_matrix_
    hmm.set_params(allowed_transitions=[[1, 1, 0], [0, 1, 1], [1, 0, 1]])
    assert_array_equal(hmm.fit(X, y_noisy).transition_matrix_, transitions)


@pytest.mark.parametrize(
    "allowed, message",
    [
        ({0: [3]}, r"names \[3\]"),
        (np.ones((2, 2)), r"shape \(3, 3\)"),
        (np.eye(3, k=1), r"nothing follow \[2\]"),
        (CYCLE, "No path of states"),
    ],
)
def test_invalid_allowed_transitions_raise(make_sequences, allowed, message):
    X, y, _ = make_sequences(10)
    with pytest.raises(ValueError, match=message):
        NoiseTolerantHMM(allowed_transitions=allowed).fit(X, y, trusted=np.ones_like(y))


def test_layout_units_and_label_type_do_not_matter(make_sequences):
    X, _, y = make_sequences(10)
    lengths, names = 100 - 11 * np.arange(10), np.array(["a", "b", "c"], dtype=object)[y]
    ragged = [[sequence[:n] for sequence, n in zip(a, lengths, strict=True)] for a in (X, y)]
    ragged = [part[:-1] for part in ragged]
    padding = np.arange(100) >= np.append(lengths[:-1], 0)[:, None]
    padded = np.where(padding[..., None], np.nan, X * [1e-9, 1, 1e9] + [0, 1e6, 0])
    names[padding] = None
    hmm = NoiseTolerantHMM(n_components=2, random_state=0)
    expected = np.concatenate(hmm.fit(*ragged).label_posterior(*ragged))
    posterior = hmm.fit(padded, names).label_posterior(padded, names)
    assert_allclose(posterior[~padding], expected, atol=1e-6)
    assert np.isnan(posterior[padding]).all()


@pytest.mark.parametrize("covariance_type", ["full", "diag"])
def test_singular_features_and_a_class_of_one_step(make_sequences, covariance_type):
    X, y, y_noisy = make_sequences(10, separation=2)
    X = np.dstack([X, X[..., 0], np.zeros(y.shape), np.full(y.shape, 1e17 / 3)])
    y_noisy[3, 50] = 3
    hmm = NoiseTolerantHMM(n_components=2, covariance_type=covariance_type, random_state=0)
    assert hmm.fit(X, y_noisy).score(X, y) > 0.95
    assert_allclose(hmm.predict_proba(X + 1e6).sum(axis=-1), 1)


def test_reaching_max_iter_is_reported(make_sequences):
    X, _, y_noisy = make_sequences(10)
    with pytest.warns(ConvergenceWarning):
        hmm = NoiseTolerantHMM(max_iter=2).fit(X, y_noisy)
    assert (hmm.n_iter_, hmm.converged_) == (2, False)
