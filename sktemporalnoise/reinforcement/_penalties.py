"""The sample weights that the optimal reinforcements imply, for each penalty.

A sample of probability p gets the r >= 0 that maximises log(p + r) - strength * penalty(r). Its
weight depends only on p / threshold, where the threshold is 1 / strength for L1 and
1 / sqrt(strength) for L2. The logarithm of that ratio is used, so that densities cannot underflow.
"""

import numpy as np
from scipy.optimize import brentq

# strength = threshold ** -POWER
POWER = {"l1": 1, "l2": 2}
# Beyond this log-ratio, a weight is 1 in double precision.
_MAX_LOG_RATIO = 40


def compute_weights(log_ratio: np.ndarray, penalty: str) -> np.ndarray:
    """Return p / (p + r)."""
    if penalty == "l1":
        return np.asarray(np.exp(log_ratio.clip(max=0)))
    ratio = np.exp(log_ratio.clip(max=_MAX_LOG_RATIO))
    return np.asarray(2 * ratio / (ratio + np.sqrt(ratio**2 + 4)))


def find_log_threshold(mean_weight: float, log_p: np.ndarray, penalty: str) -> float:
    """Return the log threshold at which the weights have a given mean."""
    if mean_weight == 1:
        return -np.inf

    def compute_excess(log_threshold: float) -> float:
        return float(compute_weights(log_p - log_threshold, penalty).mean() - mean_weight)

    bracket = log_p.min() - _MAX_LOG_RATIO, log_p.max() + 1 - np.log(mean_weight)
    return float(brentq(compute_excess, *bracket, maxiter=1000))
