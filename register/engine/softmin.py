"""The soft-min of optimal transport, for the cost c = |x − y|^p / p."""

import functools
import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from register.engine import formulas
from register.engine.backends import reduce
from register.engine.formulas import Formula
from register.engine.kernels import LOG2_E, Kernel, power
from register.engine.sums import check_pairs

# A row that sums to between 2^−6 and 2^40 has lost nothing to skipped pairs or to overflow.
SAFE_EXPONENTS = -6, 40


def softmin(
    epsilon: float, p: int, x: Tensor, y: Tensor, h: Tensor, guess: Tensor | None = None
) -> Tensor:
    """Return −ε log Σ_j exp(h_j − c(x_i, y_j) / ε), (N,), from x (N, D), y (M, D) and h (M,).

    `h` may hold −∞, but not only that. A `guess` of the result saves one of two passes over the
    pairs when it is close, and never changes the answer. The other pass may skip pairs that
    together weigh less than the rounding error.
    """
    return _Softmin.apply(epsilon, p, x, y, h, guess)


@torch.no_grad()
def plan_average(
    epsilon: float,
    p: int,
    x: Tensor,
    y: Tensor,
    h: Tensor,
    values: Tensor,
    guess: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Return the soft-min, and the mean of `values` (M, E) under its weights, (N, E).

    Neither carries a gradient.
    """
    check_pairs(x, y, values)
    shift = _shift(epsilon, x, guess)
    log_total, means = _log_sum(_exponent(epsilon, p), x, y, h[:, None] * LOG2_E, shift, values)
    return log_total[:, 0] * (-epsilon / LOG2_E), means[0]


def _exponent(epsilon: float, p: int) -> Kernel:
    return power(p, -LOG2_E / (p * epsilon))


def _shift(epsilon: float, x: Tensor, guess: Tensor | None) -> Tensor | None:
    """Return what makes each row of the plan sum to one, if the guess is right."""
    return None if guess is None else guess.to(x.dtype).reshape(len(x), 1) * (LOG2_E / epsilon)


def _over_plan(
    pair: Any, kernel: Kernel, rows: list[Tensor], columns: list[Tensor], length: int
) -> list[Tensor]:
    """Sum over a plan whose soft-mins each have `length` terms."""
    formula = Formula(pair, kernel.profile, "sum", formulas.bits_below_one)
    limit = math.log2((1 + length) / torch.finfo(rows[0].dtype).eps)
    return reduce(formula, kernel.constants, rows, columns, limit)


def _log_sum(
    kernel: Kernel, x: Tensor, y: Tensor, v: Tensor, shift: Tensor | None, *values: Tensor
) -> tuple[Tensor, list[Tensor]]:
    """Return log₂ Σ_j 2^(v_j + k), (N, 1), and the means of `values` under those weights."""
    check_pairs(x, y, v)
    guessed = shift is not None
    if shift is None:
        largest = Formula(formulas.log_plan, kernel.profile, "max")
        shift = -reduce(largest, kernel.constants, [x], [y, v])[0]
    total, *sums = _over_plan(formulas.plan, kernel, [x, shift], [y, v, *values], len(y))
    excess = total.log2()
    log_total, means = excess - shift, [weighted / total for weighted in sums]
    if guessed and not (safe := excess.clamp(*SAFE_EXPONENTS)).equal(excess):
        missed = (safe != excess)[:, 0].nonzero()[:, 0]
        log_total[missed], again = _log_sum(kernel, x[missed], y, v, None, *values)
        for mean, better in zip(means, again, strict=True):
            mean[missed] = better
    return log_total, means


class _Softmin(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, epsilon: float, p: int, x: Tensor, y: Tensor, h: Tensor, guess: Tensor | None
    ) -> Tensor:
        ctx.kernel, ctx.unit = _exponent(epsilon, p), -epsilon / LOG2_E
        v = h[:, None] * LOG2_E
        log_total, _ = _log_sum(ctx.kernel, x, y, v, _shift(epsilon, x, guess))
        ctx.save_for_backward(x, y, v, log_total)
        return log_total[:, 0] * ctx.unit

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, y, v, log_total = ctx.saved_tensors
        u, w = -log_total, grad[:, None] * ctx.unit
        slope = functools.partial(_over_plan, formulas.plan_slope, ctx.kernel, length=len(y))
        grad_x = grad_y = grad_h = None
        if ctx.needs_input_grad[2]:
            grad_x = w * slope([x, u], [y, v, torch.ones_like(v)])[0]
        if ctx.needs_input_grad[3] or ctx.needs_input_grad[4]:
            grad_y, received = slope([y, v], [x, u, w])
            grad_h = received[:, 0] * LOG2_E
        return None, None, grad_x, grad_y, grad_h, None
