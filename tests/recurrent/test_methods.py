"""Each method finds the true labels and the noise."""

import numpy as np
import pytest

from sktemporalnoise import (
    AnchorTimeClassifier,
    GRUClassifier,
    TemporalLabelNoise,
    TenorClassifier,
    VolMinTimeClassifier,
)
from sktemporalnoise.datasets import make_hmm_sequences
from sktemporalnoise.metrics import noise_function_mae

ASYMMETRIC = np.array([[0.7, 0.3, 0.0], [0.0, 0.8, 0.2], [0.1, 0.0, 0.9]])


def evaluate_model(model, pattern, n_sequences=200, burst=1, **data):
    """Return the clean test accuracy, in per cent, and the error of Q."""
    data = {"variance": 0.3, "random_state": 0} | data
    X, y = make_hmm_sequences(n_sequences + 100, 40, 8, **data)
    noise = TemporalLabelNoise(pattern, burst=burst, random_state=0).fit(y[100:])
    model.set_params(random_state=0).fit(X[100:], noise.transform(y[100:]))
    error = noise_function_mae(noise.noise_function_, model.noise_function_)
    return 100 * model.score(X[:100], y[:100]), error


@pytest.mark.parametrize(
    "shape", ["constant", "exponential", "linear", "sigmoid", "sinusoidal", "mixed"]
)
def test_tenor_recovers_each_shape(shape):
    accuracy, error = evaluate_model(TenorClassifier(), shape)
    assert accuracy > 98
    assert error < 0.025


@pytest.mark.parametrize("cls", [TenorClassifier, VolMinTimeClassifier, AnchorTimeClassifier])
def test_q_is_indexed_by_true_then_observed_class(cls):
    model = cls(n_members=1, **({} if cls is TenorClassifier else {"temporal": False}))
    accuracy, error = evaluate_model(model, ASYMMETRIC, n_classes=3, variance=0.1)
    Q = np.asarray(model.noise_function_)
    np.testing.assert_allclose(Q.sum(axis=2), 1)
    assert accuracy > 98
    assert error < 0.035 < np.abs(Q - ASYMMETRIC.T).mean()
    assert cls is TenorClassifier or np.ptp(Q, axis=0).max() == 0


@pytest.mark.parametrize("cls", [VolMinTimeClassifier, AnchorTimeClassifier])
def test_a_matrix_for_each_step_beats_one_for_all(cls):
    temporal, static = (
        evaluate_model(cls(temporal=t, n_members=1), "sigmoid") for t in (True, False)
    )
    assert temporal[0] > 97
    assert temporal[1] < 0.75 * static[1]


def make_binary_noise(first, second):
    first, second = np.broadcast_arrays(first, second)
    return np.array([[1 - first, first], [second, 1 - second]]).transpose(2, 0, 1)


SPIKE = np.where(np.abs(np.arange(40) - 20) < 2, 0.45, 0.05)


@pytest.mark.parametrize(
    ("pattern", "data"),
    [
        pytest.param(np.eye(2), {"persistence": 0.9}, id="no noise"),
        pytest.param(make_binary_noise(SPIKE, SPIKE), {}, id="spike"),
        pytest.param(make_binary_noise(0, np.linspace(0.3, 0.65, 40)), {}, id="one-sided"),
        pytest.param("mixed", {"weights": [0.95, 0.05]}, id="rare class"),
        pytest.param("mixed", {"n_classes": 8}, id="eight classes"),
        pytest.param("mixed", {"burst": 8, "persistence": 0.9}, id="bursts"),
    ],
)
def test_tenor_is_within_two_points_of_training_on_clean_labels(pattern, data):
    accuracy, error = evaluate_model(TenorClassifier(), pattern, **data)
    clean = evaluate_model(GRUClassifier(), np.eye(data.get("n_classes", 2)), **data)[0]
    assert accuracy > clean - 2
    assert error < (0.01 if np.ndim(pattern) == 2 else 0.05)


@pytest.mark.parametrize(("burst", "persistence"), [(1, 0), (5, 0.8)])
def test_the_persistence_of_errors_is_estimated(burst, persistence):
    model = TenorClassifier(n_members=1)
    evaluate_model(model, "constant", burst=burst, persistence=0.9)
    assert model.error_persistence_ == pytest.approx(persistence, abs=0.06)


@pytest.mark.parametrize("seed", range(2))
def test_a_common_classes_noise_is_not_taken_for_a_rare_class(seed):
    data = {"weights": [0.95, 0.05], "variance": 0.5, "random_state": seed}
    clean = evaluate_model(GRUClassifier(), np.eye(2), n_sequences=80, **data)[0]
    assert evaluate_model(TenorClassifier(), "sinusoidal", n_sequences=80, **data)[0] > clean - 2


@pytest.mark.parametrize("cls", [TenorClassifier, VolMinTimeClassifier, AnchorTimeClassifier])
def test_correction_costs_no_recall_of_a_clean_rare_class(cls):
    X, y = make_hmm_sequences(
        130, 100, 2, weights=[0.99, 0.01], variance=0.4, persistence=0.8, random_state=0
    )
    recalls = [
        model.fit(X[:30], y[:30]).predict(X[30:])[y[30:] == 1].mean()
        for model in (GRUClassifier(random_state=0), cls(random_state=0))
    ]
    assert recalls[1] > recalls[0] - 0.1 > 0.1


def test_one_labelled_recording_among_unlabelled_ones_has_its_noise():
    X, y = make_hmm_sequences(3, 1000, 4, variance=0.5, persistence=0.9, random_state=0)
    y = TemporalLabelNoise("constant", rate=0.3, random_state=0).fit_transform(y).astype(float)
    y[1:] = np.nan
    rate = TenorClassifier(random_state=0).fit(X, y).noise_function_.flip_rate().mean()
    assert rate == pytest.approx(0.3, abs=0.05)


def test_long_errors_do_not_make_a_lasting_disagreement_certain():
    X, clean = make_hmm_sequences(200, 100, 1, variance=0.01, persistence=0.995, random_state=0)
    X += np.random.default_rng(0).normal(0, 0.5, (200, 1, 1))  # Each subject misleads throughout.
    y = TemporalLabelNoise("constant", rate=0.2, burst=150, random_state=0).fit_transform(clean)
    model = TenorClassifier(random_state=0).fit(X[:100], y[:100])
    posterior = model.label_posterior(X[100:], y[100:])
    doubt = 1 - np.take_along_axis(posterior, y[100:, :, None], axis=2)[..., 0]
    assert model.error_persistence_ > 0.96
    assert (y != clean)[100:][doubt > 0.95].mean() > 0.85


@pytest.mark.filterwarnings("ignore:.* no better than the class shares")
def test_useless_features_and_long_runs_show_no_noise():
    y = (np.arange(50) >= 25) ^ (np.arange(30) % 2 == 0)[:, None]
    for seed in range(3):
        X = np.random.default_rng(seed).normal(size=(30, 50, 8)).cumsum(axis=1)
        assert TenorClassifier(random_state=0).fit(X, y).noise_function_.flip_rate().max() < 0.02


def test_useless_features_do_not_swap_the_classes():
    rng = np.random.default_rng(0)
    for _ in range(3):
        X, y = rng.normal(size=(30, 10, 2)), rng.choice(3, size=(30, 10), p=[0.8, 0.1, 0.1])
        Q = np.mean(TenorClassifier(n_members=1, random_state=0).fit(X, y).noise_function_, axis=0)
        assert Q.argmax(axis=0).tolist() == [0, 1, 2]


# At a rate of 0.2, the Bayes rule over all onsets and ends gets 0.9725. The bound is a point below.
@pytest.mark.parametrize(("rate", "repaired"), [(0, 0.995), (0.2, 0.9625)])
def test_a_class_that_occurs_only_at_some_times_is_not_taken_for_noise(rate, repaired):
    rng, steps = np.random.default_rng(0), np.arange(60)
    clean = (steps > rng.normal(20, 4, (80, 1))) & (steps < rng.normal(40, 4, (80, 1)))
    X, y = (
        rng.normal(0.7 * clean[..., None], size=(80, 60, 2)),
        clean ^ (rng.random((80, 60)) < rate),
    )
    model = TenorClassifier(random_state=0).fit(X, y)
    occurs = np.column_stack([(~clean).mean(axis=0), clean.mean(axis=0)]) > 0.1
    assert np.abs(model.noise_function_.flip_rate() - rate)[occurs].max() < 0.06
    assert (model.label_posterior(X, y).argmax(axis=2) == clean).mean() > repaired


def test_varying_class_shares_are_detected_on_a_sample(monkeypatch):
    monkeypatch.setattr("sktemporalnoise._recurrent._training._MAX_SCORED_STEPS", 4000)
    rng, hours = np.random.default_rng(0), np.tile(np.arange(48.0), (200, 1))
    hours = (hours + rng.integers(48, size=(200, 1))) % 48
    y = (hours > rng.normal(16, 3, (200, 1))) & (hours < rng.normal(32, 3, (200, 1)))
    X = rng.normal(0.7 * y[..., None], size=(200, 48, 2))
    model = TenorClassifier(period=48, n_members=1, random_state=0).fit(X, y, times=hours)
    clean = GRUClassifier(n_members=1, random_state=0).fit(X, y)
    assert model.score(X, y) > clean.score(X, y) - 0.02


def test_trusted_labels_do_not_count_towards_the_noise():
    X, clean = make_hmm_sequences(200, 20, 8, variance=0.3, random_state=0)
    trusted = np.broadcast_to(np.arange(200)[:, None] < 100, clean.shape)
    noisy = TemporalLabelNoise("constant", rate=0.3, random_state=0).fit_transform(clean)
    model = TenorClassifier(n_members=1, random_state=0)
    model.fit(X, np.where(trusted, clean, noisy), trusted=trusted)
    assert model.noise_function_.flip_rate().mean() == pytest.approx(0.3, abs=0.03)


def test_noise_that_follows_the_hour_of_the_day():
    X, clean = make_hmm_sequences(200, 30, 8, variance=0.3, random_state=0)
    rng = np.random.default_rng(0)
    hours = rng.uniform(0, 500, (200, 1)) + rng.exponential(0.2, clean.shape).cumsum(axis=1)
    y = clean ^ (rng.random(clean.shape) < 0.22 + 0.18 * np.cos(hours * np.pi / 12))
    model = TenorClassifier(period=24, n_members=1, random_state=0).fit(X, y, times=hours)
    rates = model.noise_function_.flip_rate([0, 6, 12, 48]).mean(axis=1)
    np.testing.assert_allclose(rates, [0.4, 0.22, 0.04, 0.4], atol=0.04)


@pytest.mark.parametrize("correction", ["forward", "backward"])
def test_a_known_noise_is_corrected(correction):
    noise = make_binary_noise(0, np.linspace(0.5, 0.7, 40))
    corrected = GRUClassifier(noise_function=noise, correction=correction, n_members=1)
    accuracy, error = evaluate_model(corrected, noise)
    assert error == pytest.approx(0)
    assert accuracy > 95 > 70 > evaluate_model(GRUClassifier(n_members=1), noise)[0]


def test_a_free_matrix_for_each_of_a_million_steps_is_refused():
    X, y = np.zeros((1, 10**6, 1)), np.arange(10**6)[None] % 2
    with pytest.raises(ValueError, match="n_bins='auto'"):
        VolMinTimeClassifier(n_bins=None).fit(X, y)


@pytest.mark.parametrize(
    ("cls", "min_accuracy"),
    [(TenorClassifier, 0.98), (VolMinTimeClassifier, 0.95), (AnchorTimeClassifier, 0.95)],
)
def test_real_activity_recordings(data_directory, cls, min_accuracy):
    stored = np.load(data_directory / "windows" / "har.npz")
    X, still, test = stored["X"], stored["y"] >= 3, stored["subject"] % 5 == 0
    y = TemporalLabelNoise("mixed", rate=0.3, random_state=0).fit_transform(still[~test])
    assert cls(random_state=0).fit(X[~test], y).score(X[test], still[test]) > min_accuracy
