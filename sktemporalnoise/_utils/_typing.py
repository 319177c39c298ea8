"""Names for the types that the public functions accept and return."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

# One value or row for each step, in any of the supported layouts, data frames included.
type StepsLike = ArrayLike | Iterable[object]
# A result in the caller's layout.
type StepsArray = np.ndarray | list[np.ndarray]
# An array, sparse matrix or data frame of any library: they share no static type.
type Table = Any
type Period = float | str | timedelta | np.timedelta64 | None
type Seed = int | np.random.RandomState | np.random.Generator | None
