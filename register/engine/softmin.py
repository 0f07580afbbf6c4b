"""The soft-min of optimal transport, for the cost c = |x − y|^p / p."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from register.engine import formulas
from register.engine.backends import reduce
from register.engine.formulas import Formula
from register.engine.kernels import LOG2_E, Kernel, power
from register.engine.sums import check_pairs

SAFE_EXPONENT = 40  # a row that sums to 2^±40 has lost nothing to overflow or underflow


def softmin(
    epsilon: float, p: int, x: Tensor, y: Tensor, h: Tensor, guess: Tensor | None = None
) -> Tensor:
    """Return −ε log Σ_j exp(h_j − c(x_i, y_j) / ε), (N,), from x (N, D), y (M, D) and h (M,).

    `h` may hold −∞, but not only that. A `guess` of the result saves one of two passes over the
    pairs when it is close, and never changes the answer.
    """
    return _Softmin.apply(epsilon, p, x, y, h, guess)


@torch.no_grad()
def plan_average(
    epsilon: float, p: int, x: Tensor, y: Tensor, h: Tensor, values: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the soft-min, and the mean of `values` (M, E) under its weights, (N, E).

    Neither carries a gradient.
    """
    check_pairs(x, y, values)
    log_total, means = _log_sum(_exponent(epsilon, p), x, y, h[:, None] * LOG2_E, None, values)
    return log_total[:, 0] * (-epsilon / LOG2_E), means[0]


def _exponent(epsilon: float, p: int) -> Kernel:
    return power(p, -LOG2_E / (p * epsilon))


def _log_sum(
    kernel: Kernel, x: Tensor, y: Tensor, v: Tensor, shift: Tensor | None, *values: Tensor
) -> tuple[Tensor, list[Tensor]]:
    """Return log₂ Σ_j 2^(v_j + k), (N, 1), and the means of `values` under those weights."""
    check_pairs(x, y, v)
    guessed = shift is not None
    if shift is None:
        largest = Formula(formulas.log_plan, kernel.profile, "max")
        shift = -reduce(largest, kernel.constants, [x], [y, v])[0]
    summed = Formula(formulas.plan, kernel.profile)
    total, *sums = reduce(summed, kernel.constants, [x, shift], [y, v, *values])
    log_total = total.log2()
    if guessed and len(x) and not log_total.abs().max() < SAFE_EXPONENT:
        return _log_sum(kernel, x, y, v, None, *values)
    return log_total - shift, [weighted / total for weighted in sums]


class _Softmin(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, epsilon: float, p: int, x: Tensor, y: Tensor, h: Tensor, guess: Tensor | None
    ) -> Tensor:
        ctx.kernel, ctx.unit = _exponent(epsilon, p), -epsilon / LOG2_E
        v = h[:, None] * LOG2_E
        shift = None if guess is None else guess.to(x.dtype).reshape(len(x), 1) / -ctx.unit
        log_total, _ = _log_sum(ctx.kernel, x, y, v, shift)
        ctx.save_for_backward(x, y, v, log_total)
        return log_total[:, 0] * ctx.unit

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, y, v, log_total = ctx.saved_tensors
        u, w = -log_total, grad[:, None] * ctx.unit
        slope, constants = Formula(formulas.plan_slope, ctx.kernel.profile), ctx.kernel.constants
        grad_x = grad_y = grad_h = None
        if ctx.needs_input_grad[2]:
            grad_x = w * reduce(slope, constants, [x, u], [y, v, torch.ones_like(v)])[0]
        if ctx.needs_input_grad[3] or ctx.needs_input_grad[4]:
            grad_y, received = reduce(slope, constants, [y, v], [x, u, w])
            grad_h = received[:, 0] * LOG2_E
        return None, None, grad_x, grad_y, grad_h, None
