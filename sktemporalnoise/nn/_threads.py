"""Limit the threads of the libraries under a network."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock

import torch
from threadpoolctl import get_cached_controller
from torch import nn

# The operations of a smaller network are too short to gain from torch's threads, which on a busy
# machine spend many times as long waiting for each other.
_MAX_SMALL_PARAMETERS = 50_000
_PROCESS_LIMIT_LOCK = Lock()


def is_small_network(network: nn.Module) -> bool:
    """Return whether a network's operations are fastest on one thread each."""
    return sum(weight.numel() for weight in network.parameters()) <= _MAX_SMALL_PARAMETERS


@contextmanager
def limit_library_threads(network: nn.Module) -> Iterator[None]:
    """Limit BLAS and, for a small network, torch's OpenMP to one thread.

    The BLAS limit is process-wide, and so is the OpenMP limit on Windows. Only the first of
    concurrent callers sets those: a later one would restore the first one's limit permanently.
    """
    torch.get_num_threads()  # A thread's first call sets its limit, and would overwrite ours.
    with ExitStack() as stack:
        apis = []
        if is_first := _PROCESS_LIMIT_LOCK.acquire(blocking=False):
            stack.callback(_PROCESS_LIMIT_LOCK.release)
            apis.append("blas")
        if is_small_network(network) and (is_first or sys.platform != "win32"):
            apis.append("openmp")
        stack.enter_context(get_cached_controller().select(user_api=apis).limit(limits=1))
        yield
