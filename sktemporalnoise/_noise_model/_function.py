"""The noise function Q(t)."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._data import Clock
from .._utils import Period
from ._grid import TimeGrid

# One matrix, a matrix for each step, or a function from a time to a matrix.
type NoiseLike = NoiseFunction | ArrayLike | Callable[..., ArrayLike]

# Rows that were computed in float32, or printed to five decimals, sum to 1 within this.
_ROW_SUM_TOLERANCE = 1e-4
_ROUNDING_ERROR = 1e-12


class NoiseFunction:
    """The probability of each observed label given the true one, as a function of time. Immutable.

    ``Q(t)[i, j]`` is the probability of observing ``classes[j]`` when the truth is ``classes[i]``,
    so rows sum to 1. The function is linear between its matrices. Beyond them it holds its end
    value or, given a period, wraps around.

    Parameters
    ----------
    matrices : array-like of shape (n_times, n_classes, n_classes) or (n_classes, n_classes)
        Q at each of `times`, or one constant matrix.
    times : array-like of shape (n_times,), default=None
        Numbers, datetimes or timedeltas. By default, the steps 0, 1, 2 and so on.
    classes : array-like of shape (n_classes,), default=None
        The label of each row and column. By default, those of the data that it is used on, in
        sorted order.
    period : float, str or timedelta, default=None
        The length of the cycle, such as 24 or "1D", if the noise repeats.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The label of each row and column; 0, 1, 2 and so on if none were given.
    times : ndarray of shape (n_times,)
        The grid on which ``np.asarray`` evaluates the function. For a fitted one, every step of
        the longest training sequence or, if `fit` was given times, a grid that spans them.

    Examples
    --------
    >>> from sktemporalnoise import NoiseFunction
    >>> noise = NoiseFunction([[[1, 0], [0, 1]], [[0.6, 0.4], [0.2, 0.8]]], times=[0, 10])
    >>> noise(5)
    array([[0.8, 0.2],
           [0.1, 0.9]])
    >>> noise.flip_rate([0, 10, 99])
    array([[0. , 0. ],
           [0.4, 0.2],
           [0.4, 0.2]])
    """

    _matrices: np.ndarray
    _grid: TimeGrid
    _classes: np.ndarray | None

    def __init__(
        self,
        matrices: ArrayLike,
        times: ArrayLike | None = None,
        *,
        classes: ArrayLike | None = None,
        period: Period = None,
    ) -> None:
        matrices = _check_matrices(matrices)
        clock = Clock.from_times(times, period)
        knots = clock.to_positions(np.arange(len(matrices)) if times is None else times)
        if knots.shape != (len(matrices),) or len(np.unique(knots)) < len(knots):
            raise ValueError(
                f"times needs one distinct time for each of the {len(matrices)} matrices, within "
                f"one period if there is one (period={period!r}), but it has shape {knots.shape} "
                f"and {len(np.unique(knots))} distinct values."
            )
        order = np.argsort(knots)
        self._set_state(matrices[order], TimeGrid(clock, knots[order]), classes)

    @classmethod
    def _from_grid(
        cls, matrices: ArrayLike, grid: TimeGrid, classes: ArrayLike | None
    ) -> NoiseFunction:
        """Build the function from a matrix for each of the grid's knots, or one for all."""
        self = cls.__new__(cls)
        self._set_state(_check_matrices(matrices), grid, classes)
        return self

    def _set_state(self, matrices: np.ndarray, grid: TimeGrid, classes: ArrayLike | None) -> None:
        if classes is not None:
            classes = np.array(classes)
            if classes.shape != matrices.shape[1:2] or len(set(classes)) < len(classes):
                raise ValueError(
                    f"The noise matrices have {matrices.shape[1]} rows, which needs as many "
                    f"distinct classes, but the classes are {classes.tolist()}."
                )
        vars(self).update(_matrices=matrices, _grid=grid, _classes=classes)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"Cannot set {name!r}: a NoiseFunction is immutable.")

    @property
    def classes(self) -> np.ndarray:
        return np.arange(self._matrices.shape[1]) if self._classes is None else self._classes.copy()

    @property
    def times(self) -> np.ndarray:
        return self._grid.get_times()

    @property
    def clock(self) -> Clock:
        """The kind of time that the function follows, and its period."""
        return self._grid.clock

    def __call__(self, times: ArrayLike) -> np.ndarray:
        """Return Q at some times, with shape ``(*times.shape, n_classes, n_classes)``."""
        return self._evaluate_at(self.clock.to_positions(times))

    def flip_rate(self, times: ArrayLike | None = None) -> np.ndarray:
        """Return the probability that each true class is mislabelled.

        Parameters
        ----------
        times : array-like, default=None
            The evaluation times; by default, at the function's own `times`.

        Returns
        -------
        rate : ndarray of shape (..., n_classes)
            One minus the diagonal of Q.
        """
        positions = self.clock.to_positions(self.times if times is None else times)
        rates = 1 - np.einsum("kii->ki", self._matrices)
        return self._interpolate_entries(positions, lambda k: rates[k])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self(self.times), dtype=dtype)

    def __repr__(self) -> str:
        times = self.times
        return f"NoiseFunction(classes={self.classes.tolist()}, times={times[0]} to {times[-1]})"

    def _evaluate_at(self, positions: np.ndarray) -> np.ndarray:
        """Return Q at positions on the clock."""
        return self._interpolate_entries(positions, lambda k: self._matrices[k])

    def _compute_likelihood(self, positions: np.ndarray, observed: np.ndarray) -> np.ndarray:
        """Return `Q(t)[:, observed]` for each step, or ones where the label is missing."""
        columns = self._interpolate_entries(positions, lambda k: self._matrices[k, :, observed])
        columns[observed < 0] = 1
        return columns

    def _interpolate_entries(
        self, positions: np.ndarray, get_entries: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Interpolate a part of Q, given a function that reads it at some knots."""
        if len(self._matrices) == 1:
            return np.array(get_entries(np.zeros(np.shape(positions), dtype=np.intp)))
        left, right, fraction = self._grid.find_neighbor_knots(positions)
        left_entries = get_entries(left)
        fraction = fraction.reshape(fraction.shape + (1,) * (left_entries.ndim - fraction.ndim))
        return np.asarray(left_entries + fraction * (get_entries(right) - left_entries))


def as_noise_function(
    noise: NoiseLike, classes: np.ndarray, clock: Clock, positions: np.ndarray
) -> NoiseFunction:
    """Turn any known noise into a function of `classes` on `clock`.

    `positions` are the times at which the result will be used.
    """
    if isinstance(noise, NoiseFunction):
        matrices, grid = _select_classes(classes, noise), noise._grid
    elif callable(noise):
        grid = TimeGrid(clock, np.unique(positions))
        times = grid.get_times()
        if clock.kind == "step" and (times % 1 == 0).all():
            times = times.astype(int)  # The callable may use a step as an index.
        matrices = evaluate_noise_callable(noise, times)
    else:
        matrices = _check_matrices(noise)
        grid = TimeGrid(Clock("step", clock.period), np.arange(len(matrices), dtype=float))
        if clock.kind == "step" and clock.period and len(matrices) - 1 >= clock.period:
            raise ValueError(
                f"The noise has matrices for {len(matrices)} steps, but period={clock.period:g}. "
                "Pass those of one period, or leave period out."
            )
        if len(matrices) > 1 and clock.kind == "step" and len(matrices) <= positions.max():
            raise ValueError(
                f"The noise has matrices for {len(matrices)} steps, but a sequence has "
                f"{positions.max() + 1:.0f}. To hold the last matrix, pass NoiseFunction(matrices)."
            )
    if len(matrices) == 1:
        return NoiseFunction._from_grid(
            matrices, TimeGrid.from_positions(clock, positions), classes
        )
    kinds = {grid.clock.kind, clock.kind}
    time_of_cycle = grid.clock.period is not None and kinds == {"datetime", "timedelta"}
    if len(kinds) > 1 and kinds != {"step", "number"} and not time_of_cycle:
        raise ValueError(
            f"The noise follows {grid.clock.kind}s, but the data's times are {clock.kind}s. Pass "
            "times of the same kind, or a NoiseFunction(matrices, times) that follows the data's."
        )
    if clock.period not in (None, grid.clock.period):
        raise ValueError(
            f"period differs from that of the known noise function: {clock.period} against "
            f"{grid.clock.period} (in seconds for durations). Pass period=None."
        )
    n_steps = int(positions.max()) + 1 if clock.kind == "step" and not grid.clock.period else None
    grid = TimeGrid(replace(clock, period=grid.clock.period), grid.knots, n_steps)
    return NoiseFunction._from_grid(matrices, grid, classes)


def _select_classes(classes: np.ndarray, noise: NoiseFunction) -> np.ndarray:
    if noise._classes is None:
        return noise._matrices
    index_of = {label: k for k, label in enumerate(noise._classes)}
    if not set(classes) <= set(index_of):
        raise ValueError(
            f"The noise function is for the classes {noise._classes.tolist()}, but y has "
            f"{classes.tolist()}."
        )
    order = [index_of[label] for label in classes]
    matrices = noise._matrices[:, order][:, :, order]
    # A fold may lack a rare class. The remaining rows are Q given that this class was not observed.
    matrices += (matrices.sum(axis=2, keepdims=True) == 0) * np.eye(len(order))
    matrices /= matrices.sum(axis=2, keepdims=True)
    return matrices


def evaluate_noise_callable(function: Callable[..., ArrayLike], times: np.ndarray) -> np.ndarray:
    """Return a matrix for each time, from a user's function of one time or of an array of them."""
    try:
        matrices = np.array([function(time) for time in times])
    except TypeError, IndexError:
        matrices = np.asarray(function(times))
    if matrices.ndim < 3 or matrices.size != len(times) * matrices.shape[-1] ** 2:
        raise ValueError(
            "A noise function must return a matrix of shape (n_classes, n_classes) for each time, "
            f"but {len(times)} times gave shape {matrices.shape}."
        )
    return matrices.reshape(len(times), *matrices.shape[-2:])


def _check_matrices(matrices: ArrayLike) -> np.ndarray:
    Q = np.array(matrices, dtype=float)
    if Q.ndim not in (2, 3) or Q.shape[-1] != Q.shape[-2] or Q.size == 0:
        raise ValueError(
            "Noise matrices need shape (n_times, n_classes, n_classes) or (n_classes, n_classes), "
            f"but they have {Q.shape}."
        )
    row_sums = Q.sum(axis=-1)
    if not (Q.min() >= -_ROUNDING_ERROR and np.abs(row_sums - 1).max() <= _ROW_SUM_TOLERANCE):
        transposed = np.allclose(Q.sum(axis=-2), 1, atol=_ROW_SUM_TOLERANCE)
        raise ValueError(
            "Each row of a noise matrix must hold probabilities that sum to 1, with Q[i, j] = "
            f"P(observed j | true i), but the row sums range from {row_sums.min():g} to "
            f"{row_sums.max():g} and the smallest entry is {Q.min():g}."
            + " The columns sum to 1: transpose them."
            * transposed
        )
    Q = Q.reshape(-1, *Q.shape[-2:]).clip(min=0)
    Q /= Q.sum(axis=-1, keepdims=True)
    return Q
