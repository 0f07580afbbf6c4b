"""Distances and kernel sums in many dimensions, as matrix products. Points should be centred."""

from collections.abc import Iterator

import torch
from torch import Tensor

from register.engine.kernels import Kernel
from register.engine.tiled_backend import TensorAlgebra

MOST_FUSED_AXES = 16  # beyond, matrix products are quicker
TILE = 2**18  # pairs


def half_squares(x: Tensor, y: Tensor) -> Tensor:
    """Return |x − y|² / 2, (…, N, M), from |x|² / 2 + |y|² / 2 − x·y as one product."""
    own_x, own_y = (side.square().sum(-1, keepdim=True) / 2 for side in (x, y))
    rows = torch.cat([-x, own_x, torch.ones_like(own_x)], dim=-1)
    return rows @ torch.cat([y, torch.ones_like(own_y), own_y], dim=-1).mT


def separated(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Return `half_squares`, and which of them are more than rounding.

    They are float64, since a root doubles the digits that the difference loses.
    """
    halves = half_squares(x.double(), y.double())
    return halves, halves > 1e-14 * x.detach().double().square().sum(-1, keepdim=True) / 2


class ProductSums:
    """What a kernel sum and its gradients need of `Sums`."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel

    def values(self, x: Tensor, y: Tensor, b: Tensor) -> Tensor:
        return torch.cat([k @ b.double() for _, (k,) in self._tiles(x, y, 1)]).to(x.dtype)

    def slope(self, x: Tensor, a: Tensor, y: Tensor, b: Tensor) -> Tensor:
        return self.gradients(x, a, y, b)[0]

    def gradients(self, x: Tensor, a: Tensor, y: Tensor, b: Tensor) -> list[Tensor]:
        in_x, in_a = torch.empty_like(x), torch.empty_like(a)
        x, a, y, b = (part.double() for part in (x, a, y, b))
        for rows, (k, g) in self._tiles(x, y, 2):
            pulls = g * (a[rows] @ b.T)
            in_x[rows], in_a[rows] = pulls.sum(1, keepdim=True) * x[rows] - pulls @ y, k @ b
        return [in_x, in_a]

    def _tiles(self, x: Tensor, y: Tensor, count: int) -> Iterator[tuple[slice, list[Tensor]]]:
        """Yield some rows, with k and then g, where ∇k = g d. Points that coincide have g = 0."""
        kernel, height, y = self.kernel, max(TILE // len(y), 64), y.double()
        for start in range(0, len(x), height):
            rows = slice(start, start + height)
            halves, apart = separated(x[rows], y)
            squares = halves.mul_(2).mul_(apart).clamp_(max=kernel.squared_range(8))
            k, *slopes = kernel.profile(TensorAlgebra(), kernel.constants, squares, count)
            yield rows, [k, *(g * apart for g in slopes)]
