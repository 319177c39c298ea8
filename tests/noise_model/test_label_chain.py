"""The label chain against enumeration, and its fit against simulations."""

from itertools import product

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import softmax

from sktemporalnoise import TemporalLabelNoise
from sktemporalnoise._data._times import Clock
from sktemporalnoise._noise_model import _label_chain
from sktemporalnoise._noise_model._chain_fit import fit_chain_and_noise
from sktemporalnoise._noise_model._chain_likelihood import ChainLikelihood
from sktemporalnoise._noise_model._grid import TimeGrid
from sktemporalnoise._noise_model._label_chain import LabelChain
from sktemporalnoise._noise_model._scored_labels import ScoredLabels
from sktemporalnoise.datasets import make_hmm_sequences

Q = np.array([[[0.6, 0.3, 0.1], [0.05, 0.8, 0.15], [0.25, 0.05, 0.7]]])
RNG = np.random.default_rng(0)
CHAIN = LabelChain(RNG.normal(size=(3, 3)), 0.7, 0.2, 0.3, RNG.normal(size=(1, 3)), 0.6, 0.5)


def make_scored_labels(labels, trusted=False, length=None):
    labels = np.array(labels)
    scores = np.random.default_rng(1).normal(size=(len(labels), 3))
    first = np.arange(len(labels)) % (length or len(labels)) == 0
    return ScoredLabels(scores, labels, np.broadcast_to(trusted, labels.shape), 0 * labels, first)


def compute_label_probability(previous_true, previous_label, true, label):
    """Follow the definition: a uniform draw, perhaps reused, is compared with each flip rate."""
    rates, draws = 1 - np.diag(Q[0]), np.arange(0.0005, 1, 0.001)
    draws = draws[(draws < rates[previous_true]) == (previous_label != previous_true)]
    wrong = np.mean(draws < rates[true])
    which = label == previous_label if true == previous_true else Q[0, true, label] / rates[true]
    reused = 1 - wrong if label == true else wrong * which
    chance = CHAIN.persistence * (1 if true == previous_true else CHAIN.carry_over)
    return (1 - chance) * Q[0, true, label] + chance * reused


@pytest.mark.parametrize("labels", [[0, 0, 1, 1], [2, 1, 2, 0]])
def test_posterior_equals_enumeration(labels):
    data, expected = make_scored_labels(labels), np.zeros((4, 3))
    for path in product(range(3), repeat=4):
        weight = (
            np.exp(CHAIN.compute_potentials(data)[0][range(4), path].sum())
            * Q[0, path[0], labels[0]]
        )
        for t in range(1, 4):
            weight *= np.exp(CHAIN.affinity[path[t - 1], path[t]])
            weight *= softmax(data.scores[t])[path[t]] ** (-0.3 * (path[t] == path[t - 1]))
            weight *= compute_label_probability(path[t - 1], labels[t - 1], path[t], labels[t])
        expected[range(4), path] += weight
    np.testing.assert_allclose(
        CHAIN.compute_posterior(data, Q), expected / expected[0].sum(), atol=1e-6
    )


def test_the_labels_probabilities_sum_to_one():
    total = 0
    for labels in product(range(3), repeat=3):
        data = make_scored_labels(labels)
        factors = CHAIN.compute_potentials(data)
        joint = CHAIN.infer_given_labels(*factors, data, Q)[0].log_likelihood
        total += np.exp(joint - CHAIN.infer_prior(*factors, data.offsets).log_likelihood)
    assert total == pytest.approx(1)


@pytest.mark.parametrize("n_biases", [1, 2])
def test_gradient_equals_finite_differences(n_biases):
    rng = np.random.default_rng(2)
    data = make_scored_labels(rng.integers(3, size=60), rng.random(60) < 0.2, length=20)
    data.knots[::2] = 1
    shapes = rng.normal(size=(n_biases, n_biases)), rng.normal(size=(2, 2, 3))
    likelihood = ChainLikelihood(data, np.concatenate([Q, (Q + np.eye(3)) / 2]), *shapes)
    x = likelihood._pack_parameters(CHAIN) + 0.01 * rng.random(len(likelihood.prior_std))
    numeric = approx_fprime(x, lambda x: likelihood._compute_loss(x, [data])[0], 1e-7)
    np.testing.assert_allclose(likelihood._compute_loss(x, [data])[1], numeric, atol=1e-5)


def test_trusted_labels_are_pinned_and_missing_ones_follow_their_neighbours():
    sticky = LabelChain(8 * np.eye(3), 0.1, 0.0, 0.0, np.zeros((1, 3)), 0.0, 0.0)
    data = make_scored_labels([2, -1, -1, 2, -1, -1], [True, False, False, True, False, False])
    posterior = sticky.compute_posterior(data, Q)
    np.testing.assert_allclose(posterior[[0, 3], 2], 1)
    assert posterior[:, 2].min() > 0.99


def test_chunking_changes_nothing(monkeypatch):
    data = make_scored_labels(np.random.default_rng(3).integers(3, size=100), length=10)
    whole = CHAIN.compute_posterior(data, Q)
    monkeypatch.setattr(_label_chain, "MAX_ENTRIES", 25 * 9)
    np.testing.assert_allclose(CHAIN.compute_posterior(data, Q), whole)


@pytest.mark.parametrize(("burst", "persistence"), [(1, 0.0), (8, 0.875)])
def test_fit_distinguishes_bursts_from_independent_errors(burst, persistence):
    X, y = make_hmm_sequences(150, 100, 1, variance=1.0, persistence=0.95, random_state=0)
    noise = TemporalLabelNoise("linear", rate=0.3, burst=burst, random_state=0).fit(y)
    steps, scores = np.tile(np.arange(100), 150), (X.reshape(-1, 1) - 0.5) * [0, 1]
    data = ScoredLabels(scores, noise.transform(y).ravel(), steps < 0, steps, steps == 0)
    start = np.tile([[0.9, 0.1], [0.1, 0.9]], (100, 1, 1))
    chain, estimate = fit_chain_and_noise(data, start, TimeGrid.from_positions(Clock(), steps))
    assert chain.persistence == pytest.approx(persistence, abs=0.05)
    assert np.abs(estimate - np.asarray(noise.noise_function_)).mean() < 0.045
