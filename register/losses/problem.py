"""Entropic optimal transport between two weighted point sets, in the log domain.

The plan is π_ij = a_i b_j exp((f_i + g_j − c_ij) / ε). Given g, the best f follows from a soft-min,
which leaves a smooth concave function of g alone: the dual. Every array may have a leading batch
axis. Potentials and weights are float64; the sums over pairs are float32 where that will do.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.linalg import vecdot

from register.engine import grounds
from register.losses.penalties import PENALTIES, Penalty


class Solution(NamedTuple):
    potential: Tensor  # g, (M,)
    low: Tensor  # about the soft-min of g, (N,): a guess that saves the next one a pass
    value: Tensor  # of the dual, less the constant ε · mass a · mass b: a lower bound on the cost
    residual: float  # Σ |marginal − what it should be|, relative to the mass transported
    iterations: int
    magnitude: float  # of the terms that cancel in the plan's exponents


@dataclass(frozen=True, eq=False)
class Problem:
    """Transport from x (N, D) with weights a to y (M, D) with weights b; balanced if ρ = ∞.

    The cost is |x − y|^p / p, unless a symmetric `cost` is given.
    """

    x: Tensor
    a: Tensor
    y: Tensor
    b: Tensor
    epsilon: float
    rho: float = math.inf
    p: int = 2
    penalty_name: str = "kl"
    cost: grounds.Cost | None = None

    @cached_property
    def penalty(self) -> Penalty:
        return PENALTIES[self.penalty_name](self.rho, self.epsilon)

    @cached_property
    def ground(self) -> grounds.Fused | grounds.Tiled:
        return grounds.ground(self.x, self.y, self.p, self.cost)

    @property
    def is_fused(self) -> bool:
        return isinstance(self.ground, grounds.Fused)

    @cached_property
    def transposed(self) -> "Problem":
        return replace(self, x=self.y, a=self.b, y=self.x, b=self.a)

    @cached_property
    def source_to_itself(self) -> "Problem":
        return replace(self, y=self.x, b=self.a)

    @cached_property
    def log_b(self) -> Tensor:
        return self.b.detach().log()

    @cached_property
    def mass_b(self) -> Tensor:
        """(…, 1)."""
        return self.b.detach().sum(-1, keepdim=True)

    @cached_property
    def shares(self) -> Tensor:
        return self.b.detach() / self.mass_b

    @cached_property
    def log_shares(self) -> Tensor:
        return self.shares.log()

    @cached_property
    def blur(self) -> float:
        return self.epsilon ** (1 / self.p)

    @cached_property
    def radius(self) -> float:
        """How many times a float's precision is lost in c / ε, through the size of coordinates."""
        if self.cost:  # or through what a cost, such as −x·y, adds to every pair
            some = self.x.detach()[..., :: 1 + self.x.shape[-2] // 16, :]
            return float(self.cost(some, some).diagonal(0, -2, -1).abs().max()) / self.epsilon
        if self.is_fused or self.p == 1:
            return max(float(side.detach().abs().max()) for side in (self.x, self.y)) / self.blur
        return self.largest_cost / 4 / self.epsilon

    @cached_property
    def largest_cost(self) -> float:
        """Roughly, and times p."""
        x, y = self.x.detach(), self.y.detach()
        if self.cost:
            return self.p * float(self.cost(x[..., :: 1 + x.shape[-2] // 16, :], y).abs().max())
        return (2 * max(float(side.norm(dim=-1).max()) for side in (x, y))) ** self.p

    def to(self, dtype: torch.dtype) -> "Problem":
        return self if self.x.dtype is dtype else self._in_other_precision

    @cached_property
    def _in_other_precision(self) -> "Problem":
        dtype = torch.float32 if self.x.dtype is torch.float64 else torch.float64
        return replace(self, x=self.x.to(dtype), y=self.y.to(dtype))

    def softmin(self, g: Tensor, guess: Tensor | None = None) -> Tensor:
        """Return −ε log Σ_j b_j exp((g_j − c_ij) / ε)."""
        return self.ground.softmin(self.epsilon, self._h(g), guess).double()

    def softmin_with_means(self, g: Tensor, values: Tensor, guess: Tensor) -> tuple[Tensor, Tensor]:
        """Return the soft-min, and the mean of (…, M, E) values under its weights."""
        return self.ground.average(self.epsilon, self._h(g), values, guess)

    def average(self, solution: Solution, values: Tensor) -> tuple[Tensor, Tensor]:
        """Return the share of its mass that each x_i sends, and the mean of `values` there."""
        low, means = self.softmin_with_means(solution.potential, values, solution.low)
        return self.penalty.log_sent(low).exp(), means

    def dual(self, g: Tensor, low: Tensor) -> Tensor:
        """Return the dual at g and the best f, less ε · mass a · mass b."""
        own = vecdot(self.b.detach(), self.penalty.worth(g))
        return vecdot(self.a, self.penalty.marginal_cost(low)) + own

    def _h(self, g: Tensor) -> Tensor:
        return self.log_b.add(g, alpha=1 / self.epsilon).to(self.x.dtype)


def rounding(dtype: torch.dtype, magnitude: float) -> float:
    """Estimate the relative error of the plan's entries."""
    return torch.finfo(dtype).eps * (8 + magnitude)
