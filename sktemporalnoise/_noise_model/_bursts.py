"""How much a label depends on the one before, when errors come in runs.

With some probability, a step reuses the random draw behind the previous label: it is then
wrong if that draw falls below its own flip rate and, where the true class has not changed, it has
the same label. Otherwise it draws afresh. Either way its label follows Q(t).

A *pair* is a row (knot, previous label, label). Its matrix holds, for each previous and present
true class, the label's probability relative to that under a fresh draw.
"""

import numpy as np

from .._utils import compile_kernel

# With many classes almost all transitions have smaller expected counts, and are skipped.
_NEGLIGIBLE_COUNT = 1e-7


@compile_kernel
def _couple_outcomes(
    a: float, b: float, was_wrong: bool, is_wrong: bool
) -> tuple[float, float, float]:
    """Compare two outcomes' probability under one draw with that under two, at rates a and b.

    Returns the ratio, and its derivatives with respect to the log-odds of a and of b.
    """
    p_a, p_b = a if was_wrong else 1 - a, b if is_wrong else 1 - b
    scale = (1.0 if was_wrong == is_wrong else -1.0) / (p_a * p_b)
    excess = scale * (min(a, b) - a * b)
    a_is_less = 0.5 if a == b else 1.0 if a < b else 0.0
    d_a = scale * (a_is_less - b) * a * (1 - a) - excess * (was_wrong - a)
    d_b = scale * (1 - a_is_less - a) * b * (1 - b) - excess * (is_wrong - b)
    return max(1 + excess, 0.0), d_a, d_b


@compile_kernel
def compute_reuse_ratios(
    pairs: np.ndarray, rates: np.ndarray, destinations: np.ndarray
) -> np.ndarray:
    """Return each pair's matrix under a reused draw. A missing label makes it all ones."""
    n_classes = rates.shape[1]
    ratios, inverse_rates = np.empty((len(pairs), n_classes, n_classes)), 1 / rates
    for u in range(len(pairs)):
        k, previous, label = pairs[u, 0], pairs[u, 1], pairs[u, 2]
        if previous < 0 or label < 0:
            ratios[u] = 1
            continue
        for i in range(n_classes):
            for j in range(n_classes):  # Both labels are wrong, in all but one row and one column.
                ratios[u, i, j] = min(inverse_rates[k, i], inverse_rates[k, j])
        for c in range(n_classes):
            for i, j in ((previous, c), (c, label)):
                coupling = _couple_outcomes(rates[k, i], rates[k, j], i != previous, j != label)
                ratios[u, i, j] = coupling[0]
        for c in range(n_classes):
            if c != previous and c != label:
                ratios[u, c, c] *= (previous == label) / destinations[k, c, label]
    return ratios


@compile_kernel
def compute_burst_gradients(
    pairs: np.ndarray, rates: np.ndarray, ratios: np.ndarray, reuse: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Differentiate `sum(counts * log(1 - reuse + reuse * ratios))`.

    Returns the gradients with respect to `reuse` and to the log-odds of `rates`.
    """
    n_classes = rates.shape[1]
    d_reuse, d_rates = np.zeros(reuse.shape), np.zeros(rates.shape)
    for u in range(len(pairs)):
        k, previous, label = pairs[u, 0], pairs[u, 1], pairs[u, 2]
        if previous < 0 or label < 0:
            continue
        for i in range(n_classes):
            for j in range(n_classes):
                if counts[u, i, j] < _NEGLIGIBLE_COUNT:
                    continue
                d_mixture = counts[u, i, j] / (1 + reuse[i, j] * (ratios[u, i, j] - 1))
                d_reuse[i, j] += d_mixture * (ratios[u, i, j] - 1)
                ratio, d_a, d_b = _couple_outcomes(
                    rates[k, i], rates[k, j], i != previous, j != label
                )
                d_ratio = d_mixture * reuse[i, j] * ratios[u, i, j] / max(ratio, 1e-12)
                d_rates[k, i] += d_ratio * d_a
                d_rates[k, j] += d_ratio * d_b
    return d_reuse, d_rates
