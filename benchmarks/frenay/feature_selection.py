"""Measure noise-tolerant mutual information and its selector on simulated data.

python benchmarks/frenay/feature_selection.py information
python benchmarks/frenay/feature_selection.py selection
"""

import argparse

import numpy as np
from _tables import flip_labels
from sklearn.feature_selection import mutual_info_classif

from sktemporalnoise.feature_selection import NoiseTolerantMISelector, noise_tolerant_mutual_info

N_RELEVANT = {"gaussians": 3, "plane": 4, "saddle": 3, "sphere": 3, "friedman": 5}


def make_task(name, n_samples, n_features, rng):
    """Return shuffled features, labels with 20% flips, and which features are relevant."""
    X = rng.uniform(-1, 1, size=(n_samples, n_features))
    a, b, c, d, e = X.T[:5]
    if name == "gaussians":
        X, y = rng.normal(size=X.shape), rng.integers(2, size=n_samples)
        X[:, :3] += np.outer(y, [2, 1.5, 1])
    elif name == "friedman":
        value = 10 * np.sin(np.pi * (a + 1) * (b + 1) / 4) + 5 * c**2 + 5 * d + 2.5 * e
        y = np.digitize(value, np.quantile(value, [1 / 3, 2 / 3]))
    else:
        value = {
            "plane": a + b + 0.6 * c + 0.4 * d,
            "saddle": a * b + 0.3 * c,
            "sphere": a**2 + b**2 + c**2 - 1,
        }[name]
        y = (value > 0).astype(int)
    order = rng.permutation(n_features)
    return X[:, order], flip_labels(y, 0.2, y.max() + 1, rng), order < N_RELEVANT[name]


def run_information():
    print("rows, features, gap, flips, clean, plain, tolerant, rate given, recovered")
    cases = [(1, 2, 0.2), (1, 4, 0.2), (5, 2, 0.2), (1, 1, 0.2), (1, 4, 0.35)]
    cases += [(1, 0, 0.2), (5, 0, 0.2), (1, 1, 0), (1, 2, 0)]
    for n_samples in (500, 2000):
        for n_features, gap, rate in cases:
            runs = []
            for rng in np.random.default_rng(2024).spawn(30):
                X, y = rng.normal(size=(n_samples, n_features)), rng.integers(2, size=n_samples)
                X[:, 0] += gap * y
                noisy = flip_labels(y, rate, 2, rng)
                settings = [(y, 0), (noisy, 0), (noisy, "auto"), (noisy, rate)]
                runs.append([noise_tolerant_mutual_info(X, z, flip_rate=r) for z, r in settings])
            (clean, plain, tolerant, given), spread = np.mean(runs, 0), np.std(runs, 0)[2]
            recovered = f"{(tolerant - plain) / (clean - plain):.0%}" if gap and rate else ""
            print(
                f"{n_samples}, {n_features}, {gap}, {rate:.0%}, {clean:.3f}, {plain:.3f}, "
                f"{tolerant:.3f} ± {spread:.3f}, {given:.3f}, {recovered}"
            )


def run_selection():
    print("task, mutual_info_classif, plain, tolerant, auto: missed, auto: extra")
    for name, size in N_RELEVANT.items():
        runs = []
        for rng in np.random.default_rng(2024).spawn(50):
            X, y, relevant = make_task(name, 400, 10, rng)
            univariate = np.argsort(mutual_info_classif(X, y, random_state=0))[-size:]
            plain, tolerant, auto = (
                NoiseTolerantMISelector(n_features_to_select=n, flip_rate=rate).fit(X, y).support_
                for n, rate in [(size, 0), (size, "auto"), ("auto", "auto")]
            )
            exact = [100 * relevant[chosen].all() for chosen in (univariate, plain, tolerant)]
            runs.append([*exact, (relevant & ~auto).sum(), (auto & ~relevant).sum()])
        print(name, *np.mean(runs, axis=0).round(2), sep=", ", flush=True)


if __name__ == "__main__":
    commands = {"information": run_information, "selection": run_selection}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("command", choices=commands)
    commands[parser.parse_args().command]()
