"""The Levenshtein distance between two long sequences of class indices."""

import numpy as np

from .._utils import compile_kernel

_WORD_BITS = 64


@compile_kernel
def compute_edit_distance(first: np.ndarray, second: np.ndarray, n_classes: int) -> int:
    """Return the least number of insertions, deletions and substitutions between two sequences.

    An alignment of cost `d` stays within `(d - length_difference) / 2` of the diagonals that join
    the table's corners. The band is widened until it holds that margin, so the time is of order
    `min(len(first), len(second)) * d / 64`.
    """
    if len(first) > len(second):
        first, second = second, first
    length_difference = len(second) - len(first)
    margin = max(_WORD_BITS, length_difference)
    while True:
        distance = _align_in_band(first, second, n_classes, margin)
        required_margin = (distance - length_difference) // 2
        if required_margin <= margin:
            return int(distance)
        margin = min(4 * margin, required_margin)


@compile_kernel
def _align_in_band(rows: np.ndarray, columns: np.ndarray, n_classes: int, margin: int) -> int:
    """Return an upper bound of the distance, exact if the best alignment lies in the band.

    This is the block form of Myers, "A fast bit-vector algorithm for approximate string matching
    based on dynamic programming". Bit `i` of `up` or `down` says that the table rises or falls by
    1 on entering row `i` of the block; `deltas` holds the same differences along its last row.
    """
    zero, one = np.uint64(0), np.uint64(1)
    deltas = np.ones(len(columns), dtype=np.int8)
    matches = np.empty(n_classes, dtype=np.uint64)
    for top in range(0, len(rows), _WORD_BITS):
        bottom = min(top + _WORD_BITS, len(rows))
        matches[:] = 0
        for row in range(top, bottom):
            matches[rows[row]] |= one << np.uint64(row - top)
        last_bit, up, down = np.uint64(bottom - top - 1), ~zero, zero
        stop = min(len(columns), bottom + len(columns) - len(rows) + margin)
        for column in range(max(0, top - margin), stop):
            rise, fall = np.uint64(deltas[column] > 0), np.uint64(deltas[column] < 0)
            match = matches[columns[column]]
            vertical = match | down
            horizontal = ((((match | fall) & up) + up) ^ up) | match | fall
            rises, falls = down | ~(horizontal | up), up & horizontal
            deltas[column] = np.int8(rises >> last_bit & one) - np.int8(falls >> last_bit & one)
            rises, falls = rises << one | rise, falls << one | fall
            up, down = falls | ~(vertical | rises), rises & vertical
    return int(len(rows) + deltas.sum())
