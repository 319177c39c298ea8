from itertools import pairwise, product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

from sktemporalnoise._markov import run_forward_backward, run_viterbi

OFFSETS = np.array([0, 5, 6, 6, 10])  # one sequence has a single step, and one has none


def random_chain(seed, n_matrices=1):
    """Potentials that don't sum to 1, with a forbidden transition and an impossible emission."""
    rng = np.random.default_rng(seed)
    log_emissions = rng.normal(-5, 3, size=(10, 3))
    transitions = rng.exponential(2, size=(n_matrices, 3, 3))
    log_emissions[2, 1], transitions[:, 0, 2] = -np.inf, 0
    return log_emissions, rng.exponential(2, 3), transitions, rng.integers(n_matrices, size=10)


def enumerate_paths(log_emissions, start, transitions, which):
    steps = np.arange(len(log_emissions))
    paths = np.array(list(product(range(len(start)), repeat=len(steps))))
    with np.errstate(divide="ignore"):
        moves = np.log(transitions[which[1:], paths[:, :-1], paths[:, 1:]]).sum(axis=1)
    return paths, np.log(start[paths[:, 0]]) + moves + log_emissions[steps, paths].sum(axis=1)


@pytest.mark.parametrize("n_matrices", [1, 4])
@pytest.mark.parametrize("seed", range(3))
def test_forward_backward_equals_enumeration(seed, n_matrices):
    log_emissions, start, transitions, which = random_chain(seed, n_matrices)
    log_likelihood, states, counts = [], np.zeros((10, 3)), np.zeros(transitions.shape)
    for first, end in pairwise(OFFSETS):
        if first == end:
            log_likelihood.append(0)
            continue
        steps = np.arange(first, end)
        paths, scores = enumerate_paths(log_emissions[steps], start, transitions, which[steps])
        log_likelihood.append(logsumexp(scores))
        for path, share in zip(paths, softmax(scores), strict=True):
            states[steps, path] += share
            np.add.at(counts, (which[steps[1:]], path[:-1], path[1:]), share)

    if n_matrices == 1:
        transitions, counts, which = transitions[0], counts[0], None
    posterior = run_forward_backward(log_emissions, start, transitions, OFFSETS, which)
    assert_allclose(posterior.log_likelihood, log_likelihood)
    assert_allclose(posterior.states, states, atol=1e-12)
    assert_allclose(posterior.transitions, counts, atol=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_viterbi_equals_enumeration(seed):
    log_emissions, start, transitions, which = random_chain(seed)
    path = run_viterbi(log_emissions, start, transitions[0], OFFSETS)
    for first, end in pairwise(np.unique(OFFSETS)):
        steps = slice(first, end)
        paths, scores = enumerate_paths(log_emissions[steps], start, transitions, which[steps])
        assert_array_equal(path[steps], paths[scores.argmax()])


@pytest.mark.parametrize("scale", [1, 1e-120, 1e120])
def test_a_million_steps_neither_underflow_nor_overflow(scale):
    # With equal rows the steps are independent, so the answer is known.
    n_steps, prior = 10**6, np.array([0.3, 0.7])
    log_emissions = np.random.default_rng(0).normal(-1000, 5, size=(n_steps, 2))
    chain = scale * prior, scale * np.tile(prior, (2, 1)), np.array([0, n_steps])
    joint = log_emissions + np.log(scale * prior)
    posterior = run_forward_backward(log_emissions, *chain)
    assert_allclose(posterior.log_likelihood, np.logaddexp(*joint.T).sum(), rtol=1e-10)
    assert abs(posterior.states - softmax(joint, axis=1)).max() < 1e-8
    assert_array_equal(run_viterbi(log_emissions, *chain), joint.argmax(axis=1))


def test_an_impossible_sequence_leaves_the_others_alone():
    log_emissions = np.array([[0, -np.inf], [-np.inf, 0], [0, 0], [0, 0]])
    posterior = run_forward_backward(log_emissions, np.full(2, 0.5), np.eye(2), np.array([0, 2, 4]))
    assert_allclose(posterior.log_likelihood, [-np.inf, 0])
    assert_allclose(posterior.states[2:], 0.5)


def test_the_only_possible_path_is_found_however_unlikely():
    # Every step speaks overwhelmingly for state 0, but the last is known to be state 5.
    log_emissions = np.tile([0.0] + [-1e4] * 5, (6, 1))
    log_emissions[-1, :5] = -np.inf
    transitions = (np.eye(6) + np.eye(6, k=1)) / 2
    posterior = run_forward_backward(log_emissions, np.eye(6)[0], transitions, np.array([0, 6]))
    assert np.isfinite(posterior.log_likelihood).all()
    assert_allclose(posterior.states, np.eye(6), atol=1e-12)
