"""Random draws for the functions that simulate data and noise."""

from zlib import crc32

import numpy as np

from ._typing import Seed


def make_generator(random_state: Seed, purpose: str) -> np.random.Generator:
    """Return a private generator, with a stream of its own for each purpose.

    Data and noise are often given the same seed. From one stream, the draw that chose a step's
    class would also decide whether to flip it.
    """
    if isinstance(random_state, np.random.RandomState):
        random_state = int(random_state.randint(2**32, dtype=np.int64))
    elif isinstance(random_state, np.random.Generator):
        random_state = int(random_state.integers(2**32))
    seeds = np.random.SeedSequence(random_state, spawn_key=[crc32(purpose.encode())])
    return np.random.default_rng(seeds)


def sample_persistent_uniforms(
    rng: np.random.Generator, offsets: np.ndarray, renewal: float
) -> np.ndarray:
    """Return a uniform number for each step of sequences that lie end to end.

    A step has a new draw with probability `renewal`, or if it starts a sequence. Otherwise it
    repeats the one before.
    """
    n_steps = int(offsets[-1])
    if renewal == 1:
        return rng.random(n_steps)
    new = rng.random(n_steps) < renewal
    new[offsets[offsets < n_steps]] = True
    starts = np.flatnonzero(new)
    return rng.random(len(starts)).repeat(np.diff(starts, append=n_steps))
