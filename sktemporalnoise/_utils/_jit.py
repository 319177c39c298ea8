"""How this package compiles its sequential loops."""

from collections.abc import Callable
from functools import partial
from typing import cast

from numba import njit

# Reordering lets sums vectorise. The flags that assume finite numbers stay off, so that a NaN or
# an infinity still shows in the result.
_FASTMATH = {"contract", "reassoc", "arcp", "nsz"}


def compile_kernel[**P, R](
    function: Callable[P, R], signature: object = None, **options: bool
) -> Callable[P, R]:
    """Compile `function` with numba, keeping the machine code on disk where that is possible."""
    jit = partial(
        njit, signature, nogil=True, error_model="numpy", fastmath=_FASTMATH, no_cfunc_wrapper=True
    )
    try:
        return cast(Callable[P, R], jit(cache=True, **options)(function))
    except RuntimeError:  # Neither the package's directory nor the user's cache is writable.
        return cast(Callable[P, R], jit(**options)(function))
