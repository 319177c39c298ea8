"""Exact inference, and monotone EM."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_t

from sktemporalnoise.hmm import NoiseTolerantHMM
from sktemporalnoise.hmm._em import normalize_counts

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
CYCLE = {0: [1], 1: [2], 2: [0]}


def score_paths(hmm, x, weight, y=None, trusted=None):
    """Return every path, and its log-probability with x and y, from the public attributes."""
    density = np.zeros((len(x), 3))
    for i, k in np.ndindex(hmm.weights_.shape):
        dof = hmm.degrees_of_freedom_
        component = multivariate_t(hmm.means_[i, k], hmm.covariances_[i, k] * (1 - 2 / dof), dof)
        density[:, i] += hmm.weights_[i, k] * component.pdf(x)
    Q, rho = np.asarray(hmm.noise_function_), hmm.error_persistence_

    def compute_label_proba(path, t):
        if y is None or y[t] < 0:
            return 1
        if trusted[t]:
            return y[t] == path[t]
        drawn = Q[t, path[t], y[t]]
        if t == 0 or y[t - 1] < 0 or trusted[t - 1]:
            return drawn
        # Under reuse, one uniform number decides both errors.
        rates = 1 - np.diag(Q[t])[[path[t - 1], path[t]]]
        is_wrong = np.array([y[t - 1] != path[t - 1], y[t] != path[t]])
        lower, upper = np.where(is_wrong, 0, rates), np.where(is_wrong, rates, 1)
        reused = max(upper.min() - lower.max(), 0) / (upper[0] - lower[0])
        if is_wrong[1]:
            reused *= y[t] == y[t - 1] if path[t] == path[t - 1] else drawn / rates[1]
        return rho * reused + (1 - rho) * drawn

    paths, steps = np.array(list(product(range(3), repeat=len(x)))), range(len(x))
    joint = hmm.start_proba_[paths[:, 0]] * density[steps, paths].prod(axis=1) ** weight
    joint *= hmm.transition_matrix_[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    joint *= [np.prod([compute_label_proba(path, t) for t in steps]) for path in paths]
    with np.errstate(divide="ignore"):
        return paths, np.log(joint)


def compute_marginals(paths, scores):
    return np.tensordot(softmax(scores), np.eye(3)[paths], 1)


@pytest.mark.parametrize(
    "params",
    [
        {"feature_weight": 1, "error_persistence": 0},
        {"noise_model": "matrix", "n_components": 2, "allowed_transitions": CYCLE},
        {"noise_model": "smooth", "covariance_type": "diag", "error_persistence": 0},
        {"noise_model": "smooth"},
    ],
)
def test_inference_equals_enumeration(make_sequences, params):
    X, _, y = make_sequences(12, 5, persistence=0.5, rate=np.linspace(0, 0.5, 5))
    X /= np.random.default_rng(0).uniform(0.2, 1, (*y.shape, 1)) ** 2  # heavy tails
    y[::2, 2], trusted = -1, np.zeros(y.shape, dtype=bool)
    trusted[::3, 1] = True
    params = {"feature_weight": 0.6, "error_persistence": 0.4, **params}
    hmm = NoiseTolerantHMM(missing_label=-1, max_iter=3, random_state=0, **params)
    hmm.fit(X, y, trusted=trusted)
    proba, posterior = hmm.predict_proba(X), hmm.label_posterior(X, y, trusted=trusted)
    best_expected, most_probable = hmm.predict(X), hmm.set_params(decoder="viterbi").predict(X)

    log_likelihood = 0
    for s, x in enumerate(X):
        paths, scores = score_paths(hmm, x, hmm.feature_weight_, y[s], trusted[s])
        log_likelihood += logsumexp(scores)
        # The burst model adds 1e-9 to each entry of Q.
        assert_allclose(posterior[s], compute_marginals(paths, scores), atol=1e-5)
        paths, scores = score_paths(hmm, x, hmm.feature_weight_)
        assert_allclose(proba[s], compute_marginals(paths, scores), atol=1e-10)
        expected_correct = proba[s, range(5), paths].sum(axis=1) * np.isfinite(scores)
        assert_array_equal(best_expected[s], paths[expected_correct.argmax()])
        assert_array_equal(most_probable[s], paths[score_paths(hmm, x, 1)[1].argmax()])
    assert hmm.n_steps_used_ == y.size
    assert hmm.log_likelihoods_[-1] == pytest.approx(log_likelihood / y.size)


@pytest.mark.parametrize("noise_model", ["rate", "matrix", "smooth", "baum_welch", None])
@pytest.mark.parametrize("covariance_type", ["full", "diag"])
def test_the_likelihood_never_decreases(make_sequences, noise_model, covariance_type):
    X, _, y = make_sequences(10, 60, burst_length=6, separation=2)
    y[:, 20:25] = -1
    hmm = NoiseTolerantHMM(
        noise_model=noise_model,
        n_components=2,
        covariance_type=covariance_type,
        feature_weight=0.7,
        min_variance=0.2,  # high enough to bind
        max_iter=8,
        tol=0,
        missing_label=-1,
        random_state=0,
    ).fit(X, y)
    gains = np.diff(hmm.log_likelihoods_)
    assert gains.min() > 0  # A rejected update would repeat the previous value.
    assert hmm.n_iter_ == len(hmm.log_likelihoods_) == 8


def test_no_noise_model_gives_the_counts_and_moments_of_the_labels(make_sequences):
    X, _, y = make_sequences(20)
    hmm = NoiseTolerantHMM(noise_model=None).fit(X, y)
    counts = np.zeros((3, 3))
    np.add.at(counts, (y[:, :-1], y[:, 1:]), 1)
    assert_allclose(hmm.transition_matrix_, counts / counts.sum(axis=1, keepdims=True))
    assert_allclose(hmm.means_[:, 0], [X[y == i].mean(axis=0) for i in range(3)])
    assert_allclose(hmm.covariances_[:, 0], [np.cov(X[y == i].T, ddof=0) for i in range(3)])
    assert_allclose(hmm.label_posterior(X, y), np.eye(3)[y])


def test_a_million_steps_do_not_underflow():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=(1, 10_000)).repeat(100, axis=1)
    X, y_noisy = rng.normal(y[..., None]), y ^ (rng.random(y.shape) < 0.3)
    hmm = NoiseTolerantHMM().fit(X, y_noisy)
    assert np.isfinite(hmm.log_likelihoods_).all()
    assert_allclose(hmm.noise_function_.flip_rate(0), 0.3, atol=0.01)
    assert hmm.score(X, y) > 0.97


def test_normalize_counts_keep_the_other_outcomes_in_proportion():
    counts = np.array([[0, 10.5, 29.5, 60], [0, 0, 0, 0], [5, 0, 1, 3]])
    allowed = np.array([[1, 1, 1, 1], [1, 0, 1, 0], [0, 1, 1, 1]], dtype=bool)
    expected = [
        [0.1, 0.1, 0.8 * 29.5 / 89.5, 0.8 * 60 / 89.5],
        [0.5, 0, 0.5, 0],
        [0, 0.1, 0.225, 0.675],
    ]
    assert_allclose(normalize_counts(counts, 0.1, allowed), expected)
