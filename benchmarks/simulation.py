"""Time TemporalLabelNoise against cleanlab's generator of noisy labels, in CPU seconds.

Usage: python benchmarks/simulation.py
"""

import time
import timeit
from functools import partial

import numpy as np
from cleanlab.benchmarking.noise_generation import generate_noisy_labels

from sktemporalnoise import TemporalLabelNoise

# Sequences, steps and classes.
SIZES = [(20, 10, 2), (10_000, 100, 2), (10, 100_000, 2), (10_000, 100, 50)]


def measure_milliseconds(function, *args):
    """Return the best of three calls, which leaves out the loading of compiled code."""
    timer = timeit.Timer(partial(function, *args), timer=time.process_time)
    return 1000 * min(timer.repeat(3, number=1))


def main():
    rng = np.random.default_rng(0)
    print("sequences    steps  classes    dense   ragged   bursts  cleanlab  (ms)")
    for n_sequences, n_steps, n_classes in SIZES:
        y = rng.integers(n_classes, size=(n_sequences, n_steps))
        ragged = np.split(y.ravel(), np.sort(rng.integers(y.size, size=n_sequences - 1)))
        noise = TemporalLabelNoise(random_state=0)
        mean_matrix = np.asarray(noise.fit(y).noise_function_(np.linspace(0, n_steps, 50))).mean(0)
        times = [
            measure_milliseconds(noise.fit_transform, y),
            measure_milliseconds(noise.fit_transform, ragged),
            measure_milliseconds(TemporalLabelNoise(burst=8, random_state=0).fit_transform, y),
            measure_milliseconds(generate_noisy_labels, y.ravel(), mean_matrix.T),
        ]
        print(f"{n_sequences:9} {n_steps:8} {n_classes:8}", *(f"{t:8.1f}" for t in times))


if __name__ == "__main__":
    main()
