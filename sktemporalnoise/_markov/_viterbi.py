"""The most probable path of a Markov chain."""

import numpy as np

from .._utils import compile_kernel


def run_viterbi(
    log_emissions: np.ndarray, start: np.ndarray, transitions: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """Return the most probable path of states, with shape (n_steps,)."""
    with np.errstate(divide="ignore"):
        log_start, log_transitions = np.log(start), np.log(transitions)
    log_emissions = np.ascontiguousarray(log_emissions, dtype=float)
    return _run_viterbi(log_emissions, log_start, log_transitions, offsets)


@compile_kernel
def _run_viterbi(
    log_emissions: np.ndarray,
    log_start: np.ndarray,
    log_transitions: np.ndarray,
    offsets: np.ndarray,
) -> np.ndarray:
    n_steps, n_states = log_emissions.shape
    path = np.empty(n_steps, dtype=np.intp)
    predecessors = np.zeros((n_steps, n_states), dtype=np.int32)
    score = np.empty(n_states)
    for s in range(len(offsets) - 1):
        first, end = offsets[s], offsets[s + 1]
        if first == end:
            continue
        previous = log_start + log_emissions[first]
        for t in range(first + 1, end):
            for j in range(n_states):
                best = -np.inf
                for i in range(n_states):
                    if previous[i] + log_transitions[i, j] > best:
                        best, predecessors[t, j] = previous[i] + log_transitions[i, j], i
                score[j] = best + log_emissions[t, j]
            previous, score = score, previous
        path[end - 1] = previous.argmax()
        for t in range(end - 1, first, -1):
            path[t - 1] = predecessors[t, path[t]]
    return path
