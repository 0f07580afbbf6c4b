"""Kernel sums, and the derivatives of them that geodesic shooting needs."""

import functools
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from register.engine import formulas
from register.engine.backends import Array, reduce
from register.engine.formulas import Formula
from register.engine.kernels import Kernel
from register.engine.products import MOST_FUSED_AXES, ProductSums
from register.engine.tiled_backend import TensorAlgebra


class Sums:
    """One kernel's sums, with no checks and no autograd, for loops that make thousands of calls."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel

    def values(self, x: Array, y: Array, b: Array) -> Array:
        """Return Σ_j k(x_i, y_j) b_j."""
        return self._sum(formulas.weighted, [x], [y, b])[0]

    def jacobian(self, x: Array, y: Array, b: Array) -> tuple[Array, Array]:
        """Return `values`, and their derivative in x_i, (N, E, D)."""
        values, flat = self._sum(formulas.jacobian, [x], [y, b])
        return values, flat.reshape(len(x), b.shape[1], x.shape[1])

    def slope(self, x: Array, a: Array, y: Array, b: Array) -> Array:
        """Return the gradient of Σ_ij k(x_i, y_j) a_i·b_j in x."""
        return self._sum(formulas.paired_slope, [x, a], [y, b])[0]

    def gradients(self, x: Array, a: Array, y: Array, b: Array) -> list[Array]:
        """Return its gradients in x and in a. For q, p, q, p, they are ∂H/∂q and ∂H/∂p."""
        return self._sum(formulas.paired_gradient, [x, a], [y, b])

    def hamiltonian_adjoint(self, q: Array, p: Array, u: Array, v: Array) -> list[Array]:
        """Return the gradients of u·∂H/∂q + v·∂H/∂p in q and in p."""
        return self._sum(formulas.hamiltonian_adjoint, [q, p, u, v], [q, p, u, v])

    def _sum(self, pair: Any, rows: list[Array], columns: list[Array]) -> list[Array]:
        kernel = self.kernel
        limit = kernel.squared_range(rows[0].itemsize)
        return reduce(_formula(pair, kernel.profile), kernel.constants, rows, columns, limit)


@functools.cache
def _formula(pair: Any, profile: formulas.Profile) -> Formula:
    return Formula(pair, profile, "sum", formulas.squared_gap)


def kernel_sum(kernel: Kernel, x: Tensor, y: Tensor, b: Tensor) -> Tensor:
    """Return Σ_j k(x_i, y_j) b_j, (N, E), from x (N, D), y (M, D) and b (M, E)."""
    check_pairs(x, y, b)
    sums = Sums(kernel) if x.shape[1] <= MOST_FUSED_AXES else ProductSums(kernel)
    return _KernelSum.apply(sums, x, y, b)


def inner(kernel: Kernel, x: Tensor, a: Tensor, y: Tensor, b: Tensor) -> Tensor:
    """Return Σ_ij k(x_i, y_j) a_i·b_j, in float64."""
    return (a * kernel_sum(kernel, x, y, b)).sum(dtype=torch.float64)


def half_square(kernel: Kernel, x: Tensor, a: Tensor) -> Tensor:
    """Return half of `inner` of x and a with themselves. By symmetry, one side has its gradient."""
    square = inner(kernel, x, a, x.detach(), a.detach())
    return square - square.detach() / 2


def kernel_matrix(kernel: Kernel, x: Tensor) -> Tensor:
    """Return k(x_i, x_j), (N, N). Unlike all else here it takes N² memory: for small N only."""
    squares = sum((axis[:, None] - axis).square_() for axis in x.T.contiguous())
    return kernel.profile(TensorAlgebra(), kernel.constants, squares, 1)[0]


def check_pairs(x: Tensor, y: Tensor, values: Tensor) -> None:
    """Compiled kernels check no bounds, so refuse whatever would send them astray."""
    if not (x.ndim == y.ndim == values.ndim == 2 and x.shape[1] == y.shape[1]):
        raise ValueError(f"cannot pair {tuple(x.shape)} points with {tuple(y.shape)} points")
    if y.shape[0] != values.shape[0]:
        raise ValueError(f"{len(y)} points have {len(values)} weights")
    if not (x.dtype is y.dtype is values.dtype and x.dtype in (torch.float32, torch.float64)):
        raise TypeError("points and weights must be all float32 or all float64")


class _KernelSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, sums: Sums | ProductSums, x: Tensor, y: Tensor, b: Tensor) -> Tensor:
        ctx.sums = sums
        ctx.save_for_backward(x, y, b)
        return sums.values(x, y, b)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, a: Tensor) -> tuple[Tensor | None, ...]:
        x, y, b = ctx.saved_tensors
        _, needs_x, needs_y, needs_b = ctx.needs_input_grad
        grad_x = grad_y = grad_b = None
        if needs_x:
            grad_x = ctx.sums.slope(x, a, y, b)
        if needs_y:
            grad_y, grad_b = ctx.sums.gradients(y, b, x, a)
        elif needs_b:
            grad_b = ctx.sums.values(y, x, a)
        return None, grad_x, grad_y, grad_b
