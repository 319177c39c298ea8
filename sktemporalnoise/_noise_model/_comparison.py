"""Bring noise in any form onto the same times and classes."""

from collections.abc import Iterable

import numpy as np

from .._data import Clock, find_missing, flatten_steps
from .._utils import StepsLike
from ._function import NoiseFunction, NoiseLike, as_noise_function, evaluate_noise_callable


def align_noise_functions(
    times: StepsLike | None, *noises: NoiseLike
) -> tuple[np.ndarray, *tuple[NoiseFunction, ...]]:
    """Return 1-D times, then each noise as a NoiseFunction that can be called on them.

    The default times are those of `select_reference_noise(noises)`.
    """
    functions = _select_timed_functions(noises)
    if times is None:
        times = select_reference_noise(functions).times
    values = flatten_steps(times if np.iterable(times) else [times], "times")[1]
    values = np.asarray(values)[~find_missing(values)]  # padding
    clock = Clock.from_times(values)
    reference_kind = select_reference_noise(functions).clock.kind if functions else None
    if (clock.kind, reference_kind) == ("number", "step"):
        clock = Clock("step")
    positions = clock.to_positions(values)
    values = values if values.dtype.kind in "iu" else clock.to_times(positions)
    if not functions and callable(noises[0]):
        functions = [NoiseFunction(evaluate_noise_callable(noises[0], values[:1]))]
    classes = _find_common_classes(functions)

    def convert_noise(noise: NoiseLike) -> NoiseFunction:
        if clock.kind != "step" and not callable(noise) and np.shape(noise)[:-2] == values.shape:
            noise = NoiseFunction(noise, values)  # as np.asarray gives a fitted function
        return as_noise_function(noise, classes, clock, positions)

    return values, *map(convert_noise, noises)


def select_reference_noise(noises: Iterable[NoiseLike]) -> NoiseFunction:
    """Return the noise whose own times resolve the most variation, or the first of several."""
    if not (functions := _select_timed_functions(noises)):
        raise ValueError("times=None, but plain callables have no times: times= is needed.")
    return max(functions, key=_rank_times)


def _select_timed_functions(noises: Iterable[NoiseLike]) -> list[NoiseFunction]:
    return [
        noise if isinstance(noise, NoiseFunction) else NoiseFunction(noise)
        for noise in noises
        if isinstance(noise, NoiseFunction) or not callable(noise)
    ]


def _rank_times(noise: NoiseFunction) -> tuple[bool, ...]:
    """Return the sort key of `select_reference_noise`. A cycle cannot resolve a trend."""
    varies, timed = len(noise._matrices) > 1, noise.clock.kind != "step"
    return varies, timed, noise.clock.period is None or not timed, len(noise.times) > 1


def _find_common_classes(functions: list[NoiseFunction]) -> np.ndarray:
    named = [noise.classes for noise in functions if noise._classes is not None]
    sizes = {len(noise.classes) for noise in functions}
    if len(sizes) > 1 or len({frozenset(classes) for classes in named}) > 1:
        listed = " and ".join(str(noise.classes.tolist()) for noise in functions)
        raise ValueError(f"The noise functions differ in their classes: {listed}.")
    return np.sort(named[0]) if named else functions[0].classes
