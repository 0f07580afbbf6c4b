"""The soft-min of optimal transport, for the cost c = |x − y|^p / p."""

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
    if torch.is_grad_enabled() and (x.requires_grad or y.requires_grad or h.requires_grad):
        return _Softmin.apply(epsilon, p, x, y, h, guess)
    return _softmin(formulas.plan, epsilon, p, x, y, h, guess)[0]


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
    low, (means,) = _softmin(formulas.plan, epsilon, p, x, y, h, guess, values)
    return low, means


def _exponent(epsilon: float, p: int) -> Kernel:
    return power(p, -LOG2_E / (p * epsilon))


def _over_plan(
    pair: Any, kernel: Kernel, rows: list[Tensor], columns: list[Tensor], length: int
) -> list[Tensor]:
    """Sum over a plan whose soft-mins each have `length` terms."""
    formula = Formula(pair, kernel.profile, "sum", formulas.bits_below_one)
    limit = math.log2((1 + length) / torch.finfo(rows[0].dtype).eps)
    return reduce(formula, kernel.constants, rows, columns, limit)


def _softmin(
    pair: Any,
    epsilon: float,
    p: int,
    x: Tensor,
    y: Tensor,
    h: Tensor,
    guess: Tensor | None,
    *values: Tensor,
) -> tuple[Tensor, list[Tensor]]:
    """Return the soft-min, and the means under its weights of whatever else `pair` sums."""
    kernel, unit, v = _exponent(epsilon, p), epsilon / LOG2_E, (h * LOG2_E).unsqueeze(1)
    check_pairs(x, y, v)
    if guess is None:
        largest = Formula(formulas.log_plan, kernel.profile, "max")
        shift = -reduce(largest, kernel.constants, [x], [y, v])[0]
    else:  # what makes each row of the plan sum to one, if the guess is right
        shift = (guess.to(x.dtype) / unit).view(x.shape[0], 1)
    total, *sums = _over_plan(pair, kernel, [x, shift], [y, v, *values], y.shape[0])
    excess = total.log2()
    low, means = (shift - excess).squeeze(1) * unit, [weighted / total for weighted in sums]
    if guess is not None and not (safe := excess.clamp(*SAFE_EXPONENTS)).equal(excess):
        missed = (safe != excess)[:, 0].nonzero()[:, 0]
        low[missed], again = _softmin(pair, epsilon, p, x[missed], y, h, None, *values)
        for mean, better in zip(means, again, strict=True):
            mean[missed] = better
    return low, means


class _Softmin(torch.autograd.Function):
    """The slope in x comes from the same pass as the value; that in y and h takes another."""

    @staticmethod
    def forward(
        ctx: Any, epsilon: float, p: int, x: Tensor, y: Tensor, h: Tensor, guess: Tensor | None
    ) -> Tensor:
        ctx.kernel, ctx.unit = _exponent(epsilon, p), epsilon / LOG2_E
        ones = torch.ones_like(h)[:, None]
        low, (slope,) = _softmin(formulas.plan_slope, epsilon, p, x, y, h, guess, ones)
        ctx.save_for_backward(x, y, h, low, slope)
        return low

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, y, h, low, slope = ctx.saved_tensors
        u, v, w = low[:, None] / ctx.unit, h[:, None] * LOG2_E, grad[:, None] * -ctx.unit
        grad_y = grad_h = None
        if ctx.needs_input_grad[3] or ctx.needs_input_grad[4]:
            received, grad_y = _over_plan(
                formulas.plan_slope, ctx.kernel, [y, v], [x, u, w], len(y)
            )
            grad_h = received[:, 0] * LOG2_E
        return None, None, w * slope, grad_y, grad_h, None
