"""The error of an estimated noise function."""

import numpy as np

from .._noise_model import NoiseLike, align_noise_functions
from .._utils import StepsLike

_CHUNK_VALUES = 2**18  # bounds the memory for the matrices


def noise_function_mae(
    truth: NoiseLike, estimate: NoiseLike, *, times: StepsLike | None = None
) -> float:
    """Return the mean absolute error of an estimate of Q(t), over all times and entries.

    Parameters
    ----------
    truth, estimate : NoiseFunction, array-like or callable
        Each is a NoiseFunction, an array of shape (n_steps, n_classes, n_classes) or
        (n_classes, n_classes), or a function from a time to a matrix. Classes are matched by label
        where both name them.
    times : array-like, or list of arrays, default=None
        The times to average over, such as those of the training data. By default, the estimate's
        own, or the truth's if the estimate is constant or only the estimate is cyclic.

    Returns
    -------
    error : float
        0 is best. With two classes, this is also the mean error of the flip rates.

    Examples
    --------
    >>> from sktemporalnoise import NoiseFunction
    >>> from sktemporalnoise.metrics import noise_function_mae
    >>> truth = NoiseFunction([[[1, 0], [0, 1]], [[0.6, 0.4], [0.4, 0.6]]])
    >>> round(noise_function_mae(truth, [[0.8, 0.2], [0.2, 0.8]]), 3)
    0.2
    """
    grid, *functions = align_noise_functions(times, estimate, truth)
    estimated, true = functions
    n_entries = len(true.classes) ** 2
    chunks = np.array_split(grid, 1 + len(grid) * n_entries // _CHUNK_VALUES)
    total = sum(np.abs(true(chunk) - estimated(chunk)).sum() for chunk in chunks)
    return float(total / (len(grid) * n_entries))
