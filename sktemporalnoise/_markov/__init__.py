"""Inference in Markov chains, as pure functions.

The sequences lie end to end, and sequence `s` holds the steps `offsets[s]:offsets[s + 1]`.
"""

from ._forward_backward import ChainPosterior, run_forward_backward
from ._viterbi import run_viterbi
