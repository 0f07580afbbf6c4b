"""Soft-mins between two fixed sets of points, for any ground cost, with any leading batch axes."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from register.engine.products import MOST_FUSED_AXES, TILE, half_squares, separated
from register.engine.softmin import plan_average, softmin

Cost = Callable[[Tensor, Tensor], Tensor]  # (…, N, D) and (…, M, D) points give (…, N, M)

MOST_KEPT = 2**24  # entries of a plan


def ground(x: Tensor, y: Tensor, p: int, cost: Cost | None) -> "Fused | Tiled":
    """Return the quickest way to take many soft-mins of `cost`, or else of |x − y|^p / p."""
    small_batch = x.ndim > 2 and _entries(x, y) <= MOST_KEPT
    if cost is None and x.shape[-1] <= MOST_FUSED_AXES and not small_batch:
        return Fused(p, x, y)
    return Tiled(cost or functools.partial(_by_products, p), x, y)


class Fused(NamedTuple):
    """The engine's own reductions, which store nothing and skip remote pairs."""

    p: int
    x: Tensor
    y: Tensor

    def softmin(self, epsilon: float, h: Tensor, guess: Tensor | None) -> Tensor:
        if h.ndim == 1:
            return softmin(epsilon, self.p, self.x, self.y, h, guess)
        return torch.stack([one.softmin(epsilon, *own) for one, own in self._each(h, guess)])

    def average(
        self, epsilon: float, h: Tensor, values: Tensor, guess: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        if h.ndim == 1:
            return plan_average(epsilon, self.p, self.x, self.y, h, values, guess)
        found = [one.average(epsilon, *own) for one, own in self._each(h, values, guess)]
        low, means = map(torch.stack, zip(*found, strict=True))
        return low, means

    def _each(self, *batches: Tensor | None) -> list[tuple["Fused", list]]:
        return [
            (Fused(self.p, x, y), [None if batch is None else batch[k] for batch in batches])
            for k, (x, y) in enumerate(zip(self.x, self.y, strict=True))
        ]


class _Kept(NamedTuple):
    epsilon: float
    h: Tensor  # (…, M)
    top: Tensor  # (…, N), the largest exponent of each row
    entries: Tensor  # (…, N, M), exp(h − c / ε − top)


class Tiled:
    """Costs from a torch function, a few rows at a time. Gradients reach whatever it reads.

    A plan that fits is kept. Until h strays far from the h that made it, a soft-min is then one
    product of that matrix with a vector.
    """

    def __init__(self, cost: Cost, x: Tensor, y: Tensor) -> None:
        self.cost, self.x, self.y = cost, x, y
        self.fits = _entries(x, y) <= MOST_KEPT
        self.height = max(TILE * x.shape[-2] // _entries(x, y), 16)
        self.floor = math.log(torch.finfo(x.dtype).tiny) / 2 + 1  # products stay normal numbers
        self.kept: _Kept | None = None

    def softmin(self, epsilon: float, h: Tensor, guess: Tensor | None) -> Tensor:
        """No gradient reaches h."""
        if not torch.is_grad_enabled():
            return self.average(epsilon, h, h.new_empty(*h.shape, 0), guess)[0]
        one = (
            self._rows
            if self.fits
            else functools.partial(checkpoint, self._rows, use_reentrant=False)
        )
        return torch.cat([one(epsilon, h, x) for x in self.x.split(self.height, -2)], dim=-1)

    @torch.no_grad()
    def average(
        self, epsilon: float, h: Tensor, values: Tensor, guess: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        columns = torch.cat([torch.ones_like(h)[..., None], values], dim=-1)
        top, sums = self._from_kept(epsilon, h, columns) or self._afresh(epsilon, h, columns)
        return -epsilon * (top + sums[..., 0].log()), sums[..., 1:] / sums[..., :1]

    def _from_kept(
        self, epsilon: float, h: Tensor, columns: Tensor
    ) -> tuple[Tensor, Tensor] | None:
        if self.kept is None or self.kept.epsilon != epsilon:
            return None
        rise, factors = self._exponentials(h - self.kept.h)
        sums = ((factors[..., None] * columns).mT @ self.kept.entries.mT).mT
        blurred = math.exp(self.floor) * h.shape[-1]  # the most that the floors can have added
        exact = sums[..., 0].min() * torch.finfo(h.dtype).eps > blurred
        return (self.kept.top + rise[..., None], sums) if exact else None

    def _afresh(self, epsilon: float, h: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
        count, top = self.x.shape[-2], torch.empty_like(self.x[..., 0])
        sums = top.new_empty(*top.shape, columns.shape[-1])
        entries = (
            self.kept.entries if self.kept else top.new_empty(*top.shape, self.fits * h.shape[-1])
        )
        for start in range(0, count, self.height):
            rows = slice(start, start + self.height)
            costs = self.cost(self.x[..., rows, :], self.y)
            top[..., rows], tile = self._exponentials(h[..., None, :].sub(costs, alpha=1 / epsilon))
            sums[..., rows, :] = (columns.mT @ tile.mT).mT
            if self.fits:
                entries[..., rows, :] = tile
        self.kept = _Kept(epsilon, h.clamp(min=-1e30), top, entries) if self.fits else None
        return top, sums

    def _rows(self, epsilon: float, h: Tensor, x: Tensor) -> Tensor:
        costs = self.cost(x, self.y)
        top, tile = self._exponentials(
            h.detach()[..., None, :].sub(costs.detach(), alpha=1 / epsilon)
        )
        total = tile.sum(-1)
        low = -epsilon * (top + total.log())
        if not costs.requires_grad:
            return low
        mean_cost = torch.linalg.vecdot(tile, costs) / total  # has the soft-min's gradient
        return low + (mean_cost - mean_cost.detach())

    def _exponentials(self, exponents: Tensor) -> tuple[Tensor, Tensor]:
        """Return each row's largest exponent and, in place, exp of the rest less that."""
        top = exponents.amax(-1)
        return top, exponents.sub_(top[..., None]).clamp_(min=self.floor).exp_()


def _entries(x: Tensor, y: Tensor) -> int:
    return x.shape[:-1].numel() * y.shape[-2]


def _by_products(p: int, x: Tensor, y: Tensor) -> Tensor:
    """Return |x − y|^p / p."""
    if p == 2:
        return half_squares(x, y)
    halves, apart = separated(x, y)
    return (2 * halves.where(apart, 1)).sqrt().mul(apart).to(x.dtype)
