"""Sample wrong labels from Q(t), without building a matrix for each step.

Step `t` of the segment that starts at `offsets[s]` has the time `positions[t - offsets[s]]`, so
sequences that are timed by their step index share one row of positions.
"""

from typing import NamedTuple

import numpy as np

from .._data import Clock, Layout, read_timeline
from .._noise_model import NoiseFunction, TimeGrid
from .._utils import Period, StepsLike, compile_kernel


class StepTimes(NamedTuple):
    """The time of every step."""

    clock: Clock
    positions: np.ndarray
    offsets: np.ndarray


def read_shared_times(
    times: StepsLike | None, layout: Layout, *, period: Period = None, clock: Clock | None = None
) -> StepTimes:
    """Validate `times` as `read_timeline` does."""
    offsets = np.array([0, layout.n_steps])
    if times is None:
        offsets, longest = layout.offsets, layout.lengths.max(keepdims=True)
        layout = Layout("list", longest, longest)
    clock, positions, _ = read_timeline(times, layout, period=period, clock=clock)
    return StepTimes(clock, positions, offsets)


def count_labels_at_knots(
    codes: np.ndarray, times: StepTimes, grid: TimeGrid, n_classes: int
) -> np.ndarray:
    """Return each class's total interpolation weight at each knot, as (n_knots, n_classes)."""
    counts = np.zeros((len(grid) + 2, n_classes))  # The last two rows wrap around.
    _add_weights(counts, codes, grid.find_knot_coordinates(times.positions), times.offsets)
    counts[0] += counts[len(grid)]
    return counts[: len(grid)]


def sample_flips(
    codes: np.ndarray, times: StepTimes, noise: NoiseFunction, uniforms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the steps whose labels flip, and their new classes, given a uniform number for each.

    Low numbers flip whatever the true class is, so a burst of errors continues when it changes.
    """
    Q = noise._matrices.take(np.arange(len(noise._grid) + 2), axis=0, mode="wrap")
    coordinates = noise._grid.find_knot_coordinates(times.positions)
    steps, new_codes = np.empty(len(codes), dtype=np.intp), np.empty_like(codes)
    n_flips = _find_flips(steps, new_codes, codes, uniforms, Q, coordinates, times.offsets)
    return steps[:n_flips], new_codes[:n_flips]


@compile_kernel
def _add_weights(
    counts: np.ndarray, codes: np.ndarray, coordinates: np.ndarray, offsets: np.ndarray
) -> None:
    for s in range(len(offsets) - 1):
        for t, code in enumerate(codes[offsets[s] : offsets[s + 1]]):
            if code >= 0:
                knot = int(coordinates[t])
                fraction = coordinates[t] - knot
                counts[knot, code] += 1 - fraction
                counts[knot + 1, code] += fraction


@compile_kernel
def _find_flips(
    steps: np.ndarray,
    new_codes: np.ndarray,
    codes: np.ndarray,
    uniforms: np.ndarray,
    Q: np.ndarray,
    coordinates: np.ndarray,
    offsets: np.ndarray,
) -> int:
    """Fill the start of `steps` and `new_codes`, and return the number of flips."""
    n_classes, n_flips = Q.shape[1], 0
    for s in range(len(offsets) - 1):
        start, first_flip = offsets[s], n_flips
        for t in range(start, offsets[s + 1]):
            i, knot = codes[t], int(coordinates[t - start])
            fraction = coordinates[t - start] - knot
            rate = 1 - Q[knot, i, i] - fraction * (Q[knot + 1, i, i] - Q[knot, i, i])
            steps[n_flips] = t  # Overwritten unless counted: a branch here would be mispredicted.
            n_flips += (i >= 0) & (uniforms[t] < rate)
        for flip in range(first_flip, n_flips):
            t = steps[flip]
            i, knot = codes[t], int(coordinates[t - start])
            fraction = coordinates[t - start] - knot
            j, remainder = int(i), uniforms[t]
            for _ in range(n_classes - 1):
                j = j + 1 if j + 1 < n_classes else 0
                remainder -= Q[knot, i, j] + fraction * (Q[knot + 1, i, j] - Q[knot, i, j])
                if remainder < 0:
                    break
            new_codes[flip] = j
    return n_flips
