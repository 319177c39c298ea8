"""Build layers without drawing from torch's global random state."""

from collections.abc import Callable

import torch
from torch import nn
from torch.overrides import TorchFunctionMode


class _SkipInitialization(TorchFunctionMode):
    """Make `torch.nn.init` a no-op in this thread. The "meta" device would import sympy."""

    def __torch_function__(
        self,
        func: Callable[..., object],
        types: object,
        args: tuple[object, ...] = (),
        kwargs: dict[str, object] | None = None,
    ) -> object:
        is_initializer = getattr(func, "__module__", None) == nn.init.__name__
        return None if is_initializer else func(*args, **kwargs or {})


def make_layer[Layer: nn.Module](
    build: Callable[[], Layer], bound: float, generator: torch.Generator | None
) -> Layer:
    """Return the result of `build`, with weights that are uniform within `bound`."""
    with _SkipInitialization():
        layer = build()
    for parameter in layer.parameters():
        nn.init.uniform_(parameter, -bound, bound, generator)
    return layer


def make_linear_layer(
    n_inputs: int, n_outputs: int, generator: torch.Generator | None
) -> nn.Linear:
    """Return a linear layer with torch's usual initial weights."""
    return make_layer(lambda: nn.Linear(n_inputs, n_outputs), n_inputs**-0.5, generator)


def make_torch_generator(seed: int | None) -> torch.Generator | None:
    """Return a private generator or, without a seed, None for torch's global one."""
    return None if seed is None else torch.Generator().manual_seed(seed)
