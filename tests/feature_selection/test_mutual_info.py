import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import digamma
from scipy.stats import entropy

from sktemporalnoise.feature_selection import noise_tolerant_mutual_info
from sktemporalnoise.feature_selection._mutual_info import estimate_mutual_info
from sktemporalnoise.feature_selection._neighbors import (
    find_neighbors,
    find_neighbors_without_each_feature,
)

# For two equally likely unit Gaussians, by the distance between their means; from quadrature.
TRUE_INFO = {1: 0.111, 2: 0.337, 4: 0.633}


def compute_info(X, y, **params):
    return noise_tolerant_mutual_info(X, y, random_state=0, **params)


def make_gaussians(gap, rate=0.2, n=1000, n_features=1, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n)
    X = rng.normal(size=(n, n_features))
    X[:, 0] += gap * y
    return X, y, y ^ (rng.random(n) < np.broadcast_to(rate, 2)[y])


def test_hard_memberships_give_the_estimator_of_ross():
    X, y, _ = make_gaussians(1, n=80, n_features=2)
    order = np.argsort(cdist(X, X))[:, 1:]
    ball = [np.flatnonzero(y[row] == label)[2] + 1 for row, label in zip(order, y, strict=True)]
    expected = digamma(80) + digamma(3) - np.mean(digamma(np.bincount(y)[y]) + digamma(ball))
    assert estimate_mutual_info(order, np.eye(2)[y], 3) == pytest.approx(expected)


def test_constant_memberships_hold_no_information():
    neighbors = find_neighbors(make_gaussians(1)[0], 40)
    assert estimate_mutual_info(
        neighbors, np.tile([0.1, 0.6, 0.3], (1000, 1)), 10
    ) == pytest.approx(0)


@pytest.mark.parametrize("n_features", [2, 9])
def test_the_index_agrees_with_brute_force(n_features):
    X = make_gaussians(1, n=300, n_features=n_features)[0]
    assert_array_equal(find_neighbors(X, 10), np.argsort(cdist(X, X))[:, 1:11])


def test_a_large_table_is_searched_in_parts_and_still_corrected():
    X, y, noisy = make_gaussians(4, n=9000, n_features=4)
    neighbors = find_neighbors(X, 3)
    distances = np.linalg.norm(X[neighbors] - X[:, None], axis=2)
    assert (np.diff(distances, axis=1, prepend=0) > 0).all()
    clean = compute_info(X[:3000], y[:3000], flip_rate=0)  # one part
    assert compute_info(X, noisy) == pytest.approx(clean, abs=0.02)


def test_a_full_shortlist_gives_the_exact_neighbours():
    X = make_gaussians(1, n=100, n_features=4)[0]
    for feature, found in enumerate(
        find_neighbors_without_each_feature(X, find_neighbors(X, 99), 10)
    ):
        assert_array_equal(found, find_neighbors(np.delete(X, feature, axis=1), 10))


@pytest.mark.parametrize("gap", [2, 4])
def test_information_removed_by_flips_is_recovered(gap):
    samples = [make_gaussians(gap, seed=seed) for seed in range(8)]
    clean, plain, tolerant = np.mean(
        [
            (compute_info(X, y, flip_rate=0), compute_info(X, z, flip_rate=0), compute_info(X, z))
            for X, y, z in samples
        ],
        axis=0,
    )
    assert clean == pytest.approx(TRUE_INFO[gap], abs=0.02)
    assert 0.6 < (tolerant - plain) / (clean - plain) < 1.2


@pytest.mark.parametrize("gap", [1, 2, 4])
def test_clean_labels_are_not_inflated(gap):
    values = [compute_info(*make_gaussians(gap, n=2000, seed=seed)[:2]) for seed in range(4)]
    assert np.mean(values) == pytest.approx(TRUE_INFO[gap], abs=0.035)


@pytest.mark.parametrize(("gap", "rate"), [(1, 0.2), (2, [0, 0.4])])
def test_known_rates_recover_even_weak_information(gap, rate):
    samples = [make_gaussians(gap, rate, n=2000, seed=seed) for seed in range(6)]
    values = [compute_info(X, noisy, flip_rate=rate) for X, _, noisy in samples]
    assert np.mean(values) == pytest.approx(TRUE_INFO[gap], abs=0.035)


@pytest.mark.parametrize("n_features", [1, 5, 30])
@pytest.mark.parametrize("rate", ["auto", 0.3])
def test_irrelevant_features_hold_nothing(n_features, rate):
    for seed in range(3):
        X, _, noisy = make_gaussians(0, n_features=n_features, seed=seed)
        assert 0 <= compute_info(X, noisy, flip_rate=rate) < 0.03


def test_chance_patterns_are_not_taken_for_heavy_noise():
    for rng in map(np.random.default_rng, range(100)):
        assert compute_info(rng.normal(size=(500, 3)), rng.integers(2, size=500)) < 0.04


def test_several_unequal_classes():
    rng = np.random.default_rng(0)
    y = rng.choice(4, 3000, p=[0.5, 0.3, 0.1, 0.1])
    noisy = (y + (rng.random(3000) < 0.2) * rng.integers(1, 4, 3000)) % 4
    X = rng.normal(8 * np.c_[y % 2, y // 2])
    assert compute_info(X, noisy) == pytest.approx(entropy(np.bincount(y)), abs=0.08)


def test_only_the_order_of_a_feature_matters():
    X, _, noisy = make_gaussians(2, n_features=2)
    warped = np.c_[np.exp(5 * X[:, 0]), np.full(1000, 7), 1e-9 * X[:, 1]]
    assert compute_info(warped, np.array(["a", "b"])[noisy]) == compute_info(X, noisy)
    assert compute_info(np.ones((1000, 2)), noisy) == 0


@pytest.mark.parametrize("n_features", [1, 8])
def test_ties_do_not_leak_the_order_of_sorted_labels(n_features):
    X = np.random.default_rng(0).random((1000, n_features)) < 0.1
    assert compute_info(X, np.arange(1000) >= 500) < 0.03


def test_discrete_and_rounded_features_keep_their_information():
    rng = np.random.default_rng(0)
    bits = rng.integers(2, size=(1000, 3))
    assert compute_info(bits, bits.sum(axis=1) % 2 ^ (rng.random(1000) < 0.2)) > 0.62
    X, _, noisy = make_gaussians(4)
    assert_allclose(
        [compute_info(X.round(digits), noisy) for digits in (0, 1)], TRUE_INFO[4], atol=0.07
    )


@pytest.mark.parametrize("n_features", [1, 4])
@pytest.mark.parametrize("copies", [2, 10])
def test_duplicates_do_not_leak_their_labels(copies, n_features):
    X, y, _ = make_gaussians(0, n=300, n_features=n_features)
    assert compute_info(X.repeat(copies, axis=0), y.repeat(copies)) < 0.03


@pytest.mark.parametrize("copies", [2, 10])
def test_copies_count_once(copies):
    X, _, noisy = make_gaussians(4, n=500)
    repeated = compute_info(X.repeat(copies, axis=0), noisy.repeat(copies))
    assert repeated == pytest.approx(compute_info(X, noisy), abs=0.002)


def test_copies_that_were_flipped_separately_add_no_information():
    X, y, _ = make_gaussians(0, n=400, n_features=2)
    flips = np.random.default_rng(1).random(2000) < 0.2
    assert compute_info(X.repeat(5, axis=0), y.repeat(5) ^ flips) < 0.03


def test_codes_of_many_categories_are_not_copies():
    codes = np.random.default_rng(0).integers(60, size=3000)
    assert compute_info(codes[:, None], codes % 2) > 0.65


def test_rows_without_a_label_are_left_out():
    X, _, noisy = make_gaussians(2)
    assert compute_info(X, np.where(np.arange(1000) < 600, noisy, np.nan)) == compute_info(
        X[:600], noisy[:600]
    )


@pytest.mark.parametrize("y", [[0, 1], [0, 1, 2], [0] * 50 + [1]])
@pytest.mark.parametrize("rate", ["auto", 0])
def test_tiny_classes_give_a_finite_result(y, rate):
    assert 0 <= compute_info(np.arange(len(y))[:, None], y, flip_rate=rate) <= np.log(3)
