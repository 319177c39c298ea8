"""The times at which a noise function is estimated and stored."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import BSpline

from .._data import Clock, LabelledSteps

# Q(t) is smooth, so more knots would cost time and memory without changing its interpolation.
_MAX_KNOTS = 128
# With many classes, an estimate has fewer knots, so that its matrices have about this many entries.
_MAX_ESTIMATED_ENTRIES, _MIN_KNOTS = 2**16, 16
# Bounds the temporary arrays of a lookup.
_CHUNK_SIZE = 2**20
_SPLINE_DEGREE = 3


@dataclass(frozen=True, eq=False)
class TimeGrid:
    """Sorted knots on a clock.

    Attributes
    ----------
    clock : Clock
    knots : ndarray of shape (n_knots,)
        Positions on the clock.
    n_steps : int or None
        When times are step indices, the longest sequence's length.
    """

    clock: Clock
    knots: np.ndarray
    n_steps: int | None = None

    @classmethod
    def from_positions(
        cls, clock: Clock, positions: np.ndarray, max_knots: int = _MAX_KNOTS
    ) -> TimeGrid:
        """Put a knot at each distinct position or, if they are too many, evenly over them."""
        if clock.kind == "step" and clock.period is None:
            n_steps = int(positions.max()) + 1
            return cls(clock, np.linspace(0, n_steps - 1, min(n_steps, max_knots)), n_steps)
        knots = np.unique(positions)
        if len(knots) > max_knots and clock.period is not None:
            knots = np.linspace(0, clock.period, max_knots, endpoint=False)
        elif len(knots) > max_knots:
            knots = np.linspace(knots[0], knots[-1], max_knots)
        return cls(clock, knots)

    @classmethod
    def from_steps(cls, data: LabelledSteps) -> TimeGrid:
        """Return the grid on which the noise of some labels is estimated."""
        n_knots = max(_MAX_ESTIMATED_ENTRIES // len(data.classes) ** 2, _MIN_KNOTS)
        return cls.from_positions(data.clock, data.positions, min(n_knots, _MAX_KNOTS))

    def __len__(self) -> int:
        return len(self.knots)

    def get_times(self) -> np.ndarray:
        """Return the times to show users: every step, or else the knots."""
        if self.n_steps is not None:
            return np.arange(self.n_steps)
        return self.clock.to_times(self.knots.copy())

    def find_knot_coordinates(self, positions: np.ndarray) -> np.ndarray:
        """Return each position as a fractional knot index. Index `len(self)` is knot 0 again."""
        knots, period = self.knots, self.clock.period
        if period is not None:
            positions = (positions - knots[0]) % period + knots[0]
            knots = np.append(knots, knots[0] + period)
        return np.asarray(np.interp(positions, knots, np.arange(len(knots))))

    def find_neighbor_knots(
        self, positions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the knots before and after each position, and the second's weight."""
        coordinates = self.find_knot_coordinates(positions)
        left = coordinates.astype(np.intp)
        return left % len(self), (left + 1) % len(self), np.asarray(coordinates - left)

    def find_nearest_knots(self, positions: np.ndarray) -> np.ndarray:
        """Return the index of the knot nearest to each position."""
        nearest = np.empty(len(positions), dtype=np.int32)
        for start in range(0, len(positions), _CHUNK_SIZE):
            chunk = slice(start, start + _CHUNK_SIZE)
            left, right, fraction = self.find_neighbor_knots(positions[chunk])
            nearest[chunk] = np.where(fraction < 0.5, left, right)
        return nearest

    def get_unit_knots(self) -> np.ndarray:
        """Return the knots rescaled so that their span, or the period, is 1."""
        span = self.clock.period or self.knots[-1] - self.knots[0] or 1.0
        return np.asarray((self.knots - self.knots[0]) / span)

    def make_spline_basis(self, size: int) -> np.ndarray:
        """Return `size` B-splines at the knots, with shape (n_knots, size). Rows sum to 1.

        They are cubic where their number allows, and periodic on a cyclic clock.
        """
        degree = min(_SPLINE_DEGREE, size - 1)
        n_pieces = size if self.clock.period else size - degree
        breaks = np.arange(-degree, n_pieces + degree + 1) / n_pieces
        design = BSpline.construct_fast(breaks, np.eye(n_pieces + degree), degree)(
            self.get_unit_knots()
        )
        design[:, : design.shape[1] - size] += design[:, size:]
        return np.asarray(design[:, :size])
