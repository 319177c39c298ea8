"""AdamW without the import of torch's compiler."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class AdamW(torch.optim.AdamW):
    """torch's fused AdamW. The inherited methods import its compiler, which takes seconds."""

    def add_param_group(self, param_group: dict[str, object]) -> None:
        self.param_groups.append(self.defaults | param_group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        for group in self.param_groups:
            for parameter in group["params"]:
                parameter.grad = None

    def step(self, closure: Callable[[], object] | None = None) -> None:  # type: ignore[override]
        if closure is not None:
            closure()
        for group in self.param_groups:
            parameters = [parameter for parameter in group["params"] if parameter.grad is not None]
            states = [self._get_state(parameter) for parameter in parameters]
            adamw(
                [parameter.detach() for parameter in parameters],
                [parameter.grad for parameter in parameters],
                [state["exp_avg"] for state in states],
                [state["exp_avg_sq"] for state in states],
                [],
                [state["step"] for state in states],
                fused=True,
                beta1=group["betas"][0],
                beta2=group["betas"][1],
                **{key: group[key] for key in ("amsgrad", "lr", "weight_decay", "eps", "maximize")},
            )

    def _get_state(self, parameter: Tensor) -> dict[str, Tensor]:
        state: dict[str, Tensor] = self.state[parameter]
        if not state:
            state["step"] = parameter.new_zeros(())
            state["exp_avg"] = torch.zeros_like(parameter)
            state["exp_avg_sq"] = torch.zeros_like(parameter)
        return state
