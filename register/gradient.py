"""Hand a gradient that is known in closed form to autograd."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable


def with_gradient(value: Tensor, variable: Tensor, gradient: Tensor) -> Tensor:
    """Return the scalar `value`, with `gradient` as its derivative in `variable`."""
    return _Known.apply(value, variable, gradient)


class _Known(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, value: Tensor, variable: Tensor, gradient: Tensor) -> Tensor:
        ctx.gradient = gradient
        return value.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, grad * ctx.gradient, None
