"""Kernel sums, and the derivatives of them that geodesic shooting needs."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from register.engine import formulas
from register.engine.backends import reduce
from register.engine.formulas import Formula
from register.engine.kernels import Kernel
from register.engine.tiled_backend import TensorAlgebra


def kernel_sum(kernel: Kernel, x: Tensor, y: Tensor, b: Tensor) -> Tensor:
    """Return Σ_j k(x_i, y_j) b_j, (N, E), from x (N, D), y (M, D) and b (M, E)."""
    check_pairs(x, y, b)
    return _KernelSum.apply(kernel, x, y, b)


def hamiltonian_gradient(kernel: Kernel, q: Tensor, p: Tensor) -> tuple[Tensor, Tensor]:
    """Return ∂H/∂q and ∂H/∂p, each (C, D), for H = ½ Σ p_k·p_l k(q_k, q_l)."""
    check_pairs(p, q, p)
    return _HamiltonianGradient.apply(kernel, q, p)


def kernel_sum_jacobian(kernel: Kernel, x: Tensor, y: Tensor, b: Tensor) -> Tensor:
    """Return the derivative of `kernel_sum` in x_i, (N, E, D). It carries no gradient."""
    check_pairs(x, y, b)
    return _sum(formulas.jacobian, kernel, [x], [y, b])[0].unflatten(1, (b.shape[1], -1))


def kernel_matrix(kernel: Kernel, x: Tensor) -> Tensor:
    """Return k(x_i, x_j), (N, N). Unlike all else here it takes N² memory: for small N only."""
    squares = torch.cdist(x, x, compute_mode="donot_use_mm_for_euclid_dist").square()
    return kernel.profile(TensorAlgebra(), kernel.constants, squares, 1)[0]


def check_pairs(x: Tensor, y: Tensor, values: Tensor) -> None:
    """Compiled kernels check no bounds, so refuse whatever would send them astray."""
    if not (x.ndim == y.ndim == values.ndim == 2 and x.shape[1] == y.shape[1]):
        raise ValueError(f"cannot pair {tuple(x.shape)} points with {tuple(y.shape)} points")
    if y.shape[0] != values.shape[0]:
        raise ValueError(f"{len(y)} points have {len(values)} weights")
    if not (x.dtype is y.dtype is values.dtype and x.dtype in (torch.float32, torch.float64)):
        raise TypeError("points and weights must be all float32 or all float64")


def _sum(pair: Any, kernel: Kernel, rows: list[Tensor], columns: list[Tensor]) -> list[Tensor]:
    return reduce(Formula(pair, kernel.profile), kernel.constants, rows, columns)


class _KernelSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernel: Kernel, x: Tensor, y: Tensor, b: Tensor) -> Tensor:
        ctx.kernel = kernel
        ctx.save_for_backward(x, y, b)
        return _sum(formulas.weighted, kernel, [x], [y, b])[0]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, a: Tensor) -> tuple[Tensor | None, ...]:
        x, y, b = ctx.saved_tensors
        _, needs_x, needs_y, needs_b = ctx.needs_input_grad
        grad_x = grad_y = grad_b = None
        if needs_x:
            (grad_x,) = _sum(formulas.paired_slope, ctx.kernel, [x, a], [y, b])
        if needs_y:
            grad_y, grad_b = _sum(formulas.paired_gradient, ctx.kernel, [y, b], [x, a])
        elif needs_b:
            (grad_b,) = _sum(formulas.weighted, ctx.kernel, [y], [x, a])
        return None, grad_x, grad_y, grad_b


class _HamiltonianGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernel: Kernel, q: Tensor, p: Tensor) -> tuple[Tensor, ...]:
        ctx.kernel = kernel
        ctx.save_for_backward(q, p)
        return tuple(_sum(formulas.paired_gradient, kernel, [q, p], [q, p]))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, u: Tensor, v: Tensor) -> tuple[Tensor | None, ...]:
        state = [*ctx.saved_tensors, u, v]
        return None, *_sum(formulas.hamiltonian_adjoint, ctx.kernel, state, state)
