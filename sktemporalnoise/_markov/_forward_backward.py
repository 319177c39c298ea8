"""The posterior of a Markov chain's states."""

from typing import NamedTuple

import numpy as np

from .._utils import compile_kernel

# Odds beyond these count as these, which shows only when the other states are then ruled out. The
# product of the two and a transition's probability must not underflow.
_MIN_LOG_EMISSION = -300.0
_MIN_FILTERED = 1e-150


class ChainPosterior(NamedTuple):
    """What forward-backward infers."""

    log_likelihood: np.ndarray  # (n_sequences,); -inf where a sequence is impossible
    states: np.ndarray  # (n_steps, n_states): each step's posterior
    transitions: np.ndarray  # shaped like the input's: expected counts
    stays: np.ndarray  # shaped like `stay`: the posterior of having stayed in each state


def run_forward_backward(
    log_emissions: np.ndarray,
    start: np.ndarray,
    transitions: np.ndarray,
    offsets: np.ndarray,
    matrix_index: np.ndarray | None = None,
    stay: np.ndarray | None = None,
) -> ChainPosterior:
    """Infer the hidden states of many sequences.

    Parameters
    ----------
    log_emissions : ndarray of shape (n_steps, n_states)
    start : ndarray of shape (n_states,)
    transitions : ndarray of shape (n_states, n_states) or (n_matrices, n_states, n_states)
        Rows need not sum to 1; `log_likelihood` is then the log of the normalising constant.
    offsets : ndarray of shape (n_sequences + 1,)
    matrix_index : ndarray of shape (n_steps,), optional
        The matrix that leads into each step, when there are several.
    stay : ndarray of shape (n_steps, n_states), optional
        Factors of at least 1 on the diagonal of the matrix that leads into each step.
    """
    n_steps, n_states = log_emissions.shape
    emissions, log_maxima = _subtract_maxima(np.ascontiguousarray(log_emissions, dtype=float))
    log_likelihood, states, counts, stays = _run_forward_backward(
        np.exp(emissions, out=emissions),
        log_maxima,
        np.ascontiguousarray(start, dtype=float),
        np.ascontiguousarray(transitions, dtype=float).reshape(-1, n_states, n_states),
        np.zeros(n_steps, dtype=np.intp) if matrix_index is None else matrix_index,
        np.empty((0, n_states)) if stay is None else np.ascontiguousarray(stay, dtype=float),
        offsets,
    )
    return ChainPosterior(log_likelihood, states, counts.reshape(transitions.shape), stays)


@compile_kernel
def _subtract_maxima(log_emissions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Make each step's largest log-emission 0, and keep the possible ones clear of underflow.

    Without the floor, an outlier that only an unreachable state explains would make its sequence
    impossible.
    """
    n_steps, n_states = log_emissions.shape
    shifted, maxima = np.empty((n_steps, n_states)), np.empty(n_steps)
    for t in range(n_steps):
        maximum = log_emissions[t, 0]
        for i in range(1, n_states):
            maximum = max(maximum, log_emissions[t, i])
        maxima[t] = maximum
        for i in range(n_states):
            value = log_emissions[t, i]
            shifted[t, i] = value if value == -np.inf else max(value - maximum, _MIN_LOG_EMISSION)
    return shifted, maxima


@compile_kernel
def _run_forward_backward(
    emissions: np.ndarray,
    log_maxima: np.ndarray,
    start: np.ndarray,
    transitions: np.ndarray,
    matrix_index: np.ndarray,
    stay: np.ndarray,
    offsets: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    n_steps, n_states = emissions.shape
    log_likelihood = np.zeros(len(offsets) - 1)
    states, counts = np.zeros((n_steps, n_states)), np.zeros(transitions.shape)
    predicted, stays = np.zeros((n_steps, n_states)), np.zeros(stay.shape)
    ratio = np.empty(n_states)
    for s in range(len(offsets) - 1):
        first, end = offsets[s], offsets[s + 1]
        product = 1.0  # of the normalisers; its log is taken only when it nears the float range
        for t in range(first, end):
            m, total = matrix_index[t], 0.0
            for i in range(n_states):
                if t == first:
                    predicted[t, i] = start[i]
                    continue
                filtered = states[t - 1, i]
                for j in range(n_states):
                    predicted[t, j] += filtered * transitions[m, i, j]
                if len(stay):
                    predicted[t, i] += filtered * transitions[m, i, i] * (stay[t, i] - 1)
            for j in range(n_states):
                total += predicted[t, j] * emissions[t, j]
            for j in range(n_states):
                # A possible state must stay possible: a later step may rule out all others.
                joint = predicted[t, j] * emissions[t, j]
                states[t, j] = max(joint / total, _MIN_FILTERED) if joint > 0 else 0.0
            log_likelihood[s] += log_maxima[t]
            if 1e-100 < total < 1e100:
                product *= total
            else:
                log_likelihood[s] += np.log(total)
            if t == end - 1 or not 1e-100 < product < 1e100:
                log_likelihood[s] += np.log(product)
                product = 1.0
        # Smoothing the filtered probabilities in place needs no backward messages to rescale.
        for t in range(end - 1, first, -1):
            m = matrix_index[t]
            for j in range(n_states):
                ratio[j] = states[t, j] / max(predicted[t, j], 1e-300)
            for i in range(n_states):
                filtered, total = states[t - 1, i], 0.0
                for j in range(n_states):
                    pair = filtered * transitions[m, i, j] * ratio[j]
                    counts[m, i, j] += pair
                    total += pair
                if len(stay):
                    pair = filtered * transitions[m, i, i] * ratio[i]
                    stays[t, i], excess = pair * stay[t, i], pair * (stay[t, i] - 1)
                    counts[m, i, i] += excess
                    total += excess
                states[t - 1, i] = min(total, 1.0)
    return log_likelihood, states, counts, stays
