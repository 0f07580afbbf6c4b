"""Entropic optimal transport between two weighted point sets, solved in the log domain.

With c = |x − y|^p / p, the plan is π_ij = a_i b_j exp((f_i + g_j − c_ij) / ε). Given g, the best
f is a soft-min, which leaves a smooth concave function of g alone. Sinkhorn's iteration is
gradient ascent on it under a diagonal preconditioner, and crawls once ε is small. L-BFGS under the
same preconditioner costs the same two soft-mins a step, and needs a few dozen steps for thousands.

Potentials and weights are float64. Only the sums over pairs run in float32, where that will do.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from register import engine
from register.lbfgs import LBFGS, Evaluation

HISTORY_NUMBERS = 200_000  # small problems are the most degenerate, and can afford more memory
COARSE_TOLERANCE = 0.02
COARSE_ITERATIONS = 50


class Solution(NamedTuple):
    potential: Tensor  # g, (M,)
    value: float  # of the dual, less the constant ε · mass a · mass b: a lower bound on the cost
    residual: float  # Σ |marginal − what it should be|, relative to the mass transported
    iterations: int


@dataclass(frozen=True, eq=False)
class Problem:
    """Transport from x (N, D) with weights a to y (M, D) with weights b; balanced if ρ = ∞."""

    x: Tensor
    a: Tensor
    y: Tensor
    b: Tensor
    epsilon: float
    rho: float = math.inf
    p: int = 2

    @property
    def damping(self) -> float:
        return 1 / (1 + self.epsilon / self.rho)

    @cached_property
    def transposed(self) -> "Problem":
        return replace(self, x=self.y, a=self.b, y=self.x, b=self.a)

    @cached_property
    def source_to_itself(self) -> "Problem":
        return replace(self, y=self.x, b=self.a)

    @cached_property
    def log_b(self) -> Tensor:
        return self.b.detach().log()

    def to(self, dtype: torch.dtype) -> "Problem":
        return (
            self if self.x.dtype is dtype else replace(self, x=self.x.to(dtype), y=self.y.to(dtype))
        )

    def softmin(self, g: Tensor, guess: Tensor | None = None) -> Tensor:
        """Return −ε log Σ_j b_j exp((g_j − c_ij) / ε). The best f is `damping` times this."""
        return engine.softmin(self.epsilon, self.p, self.x, self.y, self._h(g), guess).double()

    def average(self, g: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Return the share of its mass that each x_i sends, and the mean of `values` there."""
        low, means = engine.plan_average(self.epsilon, self.p, self.x, self.y, self._h(g), values)
        return (low * (-self.damping / self.rho)).exp(), means

    def worth(self, potential: Tensor) -> Tensor:
        """Return the dual's gain per unit of mass: ρ (1 − e^(−potential / ρ)), or its limit."""
        return potential if self.rho == math.inf else -self.rho * (-potential / self.rho).expm1()

    def marginal_cost(self, low: Tensor) -> Tensor:
        """Return the derivative of the dual in a, from the soft-min."""
        return self.worth(low * self.damping) / self.damping - self.epsilon

    def dual(self, g: Tensor, low: Tensor) -> Tensor:
        """Return the dual at g and the best f, less ε · mass a · mass b."""
        return self.a @ self.marginal_cost(low) + self.b.detach() @ self.worth(g)

    def rounding(self, g: Tensor) -> float:
        """Estimate the relative error of the plan's entries in the points' precision."""
        typical = float(self.b.detach() @ g.abs() / self.b.detach().sum())
        return torch.finfo(self.x.dtype).eps * (8 + 2 * typical / self.epsilon)

    def _h(self, g: Tensor) -> Tensor:
        return self.log_b.add(g, alpha=1 / self.epsilon).to(self.x.dtype)


class _Marginal(NamedTuple):
    """The plan's second marginal, set against what optimality asks of it."""

    excess: Tensor  # (M,), the gradient of the negated dual
    wanted: Tensor  # b e^(−g / ρ)
    log_ratio: Tensor  # log(wanted / marginal)
    residual: float

    @classmethod
    def of(cls, problem: Problem, g: Tensor, low: Tensor) -> "_Marginal":
        log_wanted = problem.log_b.sub(g, alpha=1 / problem.rho)
        log_ratio = (low - g / problem.damping) / problem.epsilon
        wanted = log_wanted.exp()
        excess = (log_wanted - log_ratio).exp() - wanted
        return cls(excess, wanted, log_ratio, float(excess.abs().sum()) / _total(wanted))

    def inverse_curvature(self, problem: Problem) -> Tensor:
        """Return the diagonal that turns the gradient into Sinkhorn's step, λ ε log_ratio."""
        gap = self.log_ratio.abs().clamp(min=1e-12)
        logarithmic_mean = (self.wanted + self.excess.clamp(min=0)) * -(-gap).expm1() / gap
        floor = 1e-9 * _total(self.wanted) / len(gap)  # for points that hold next to no mass
        return problem.damping * problem.epsilon / logarithmic_mean.clamp(min=floor)


@torch.no_grad()
def solve(problem: Problem, g: Tensor, tolerance: float, most_iterations: int) -> Solution:
    """Climb the dual from g until the residual meets the tolerance."""
    problem, tolerance = _precise_enough(problem, g, tolerance)
    guess: Tensor | None = None
    iterations = -1

    def negated_dual(g: Tensor) -> Evaluation:
        nonlocal guess, iterations
        guess, iterations = problem.softmin(g, guess), iterations + 1
        low = problem.transposed.softmin(guess * problem.damping, g / problem.damping)
        marginal = _Marginal.of(problem, g, low)
        return Evaluation(g, -float(problem.dual(g, guess)), marginal.excess, marginal)

    optimiser = LBFGS(min(max(HISTORY_NUMBERS // len(g), 10), 200))
    noise = problem.rounding(g) * problem.epsilon * float(problem.a.sum())
    current = negated_dual(g)
    while current.extra.residual > tolerance and iterations < most_iterations:
        diagonal = current.extra.inverse_curvature(problem)
        if (better := optimiser.step(negated_dual, current, diagonal.mul, noise)) is None:
            break
        current = better
    return Solution(current.point, -current.value, current.extra.residual, iterations + 1)


@torch.no_grad()
def solve_symmetric(
    problem: Problem, g: Tensor, tolerance: float, most_iterations: int
) -> Solution:
    """Solve a measure against itself, where f = g and each averaged step halves the error."""
    problem, tolerance = _precise_enough(problem, g, tolerance)
    iterations = 0
    while True:
        low, iterations = problem.softmin(g, g / problem.damping), iterations + 1
        residual = _Marginal.of(problem, g, low).residual
        if residual <= tolerance or iterations > most_iterations:
            return Solution(g, float(problem.dual(g, low)), residual, iterations)
        g = (g + low * problem.damping) / 2


def anneal(problem: Problem, diameter: float) -> tuple[Tensor, int]:
    """Return a starting g and the iterations that it took, halving the blur from the diameter."""
    g, iterations = torch.zeros_like(problem.b), 0
    halvings = math.log2(max(diameter**problem.p / problem.epsilon, 1)) / problem.p
    for level in range(int(halvings) - 1, 0, -1):
        coarse = replace(problem, epsilon=problem.epsilon * 2.0 ** (level * problem.p))
        solution = solve(coarse, g, COARSE_TOLERANCE, COARSE_ITERATIONS)
        g, iterations = solution.potential, iterations + solution.iterations
    return g, iterations


def _precise_enough(problem: Problem, g: Tensor, tolerance: float) -> tuple[Problem, float]:
    """Work in float32 if that can meet the tolerance, and never ask more than float64 can give."""
    if 2 * (fast := problem.to(torch.float32)).rounding(g) < tolerance:
        return fast, tolerance
    precise = problem.to(torch.float64)
    return precise, max(tolerance, 8 * precise.rounding(g))


def _total(masses: Tensor) -> float:
    return max(float(masses.sum()), 1e-200)
