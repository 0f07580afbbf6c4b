"""Entropic optimal transport between two weighted point sets, solved in the log domain.

With c = |x − y|^p / p, the plan is π_ij = a_i b_j exp((f_i + g_j − c_ij) / ε). Given g, the best
f is a soft-min, which leaves a smooth concave function of g alone. Sinkhorn's iteration is
gradient ascent on it under a diagonal preconditioner, and crawls once ε is small. L-BFGS under the
same preconditioner costs the same two soft-mins a step, and needs a few dozen steps for thousands.

With a reach, adding a constant to g trades mass for cost, and its best value has a closed form.
The solver climbs the function that is left, a sum of two soft means, which is as well scaled when
the reach is vast or next to no mass moves as it is when transport is balanced.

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
COARSE_ITERATIONS = 300
COARSE_SLACK = 10  # over the final tolerance, in misplaced mass times ε
NEGLIGIBLE = 1e-12  # when a smaller share of the mass moves, it does not matter where it goes


class Solution(NamedTuple):
    potential: Tensor  # g, (M,)
    low: Tensor  # about the soft-min of g, (N,): a guess that saves the next one a pass
    value: float  # of the dual, less the constant ε · mass a · mass b: a lower bound on the cost
    residual: float  # Σ |marginal − what it should be|, relative to the mass transported
    iterations: int
    magnitude: float  # of the terms that cancel in the plan's exponents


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

    @cached_property
    def mass_b(self) -> float:
        return float(self.b.detach().sum())

    @cached_property
    def radius(self) -> float:
        """The largest coordinate, in blurs."""
        largest = max(float(points.detach().abs().max()) for points in (self.x, self.y))
        return largest / self.epsilon ** (1 / self.p)

    def to(self, dtype: torch.dtype) -> "Problem":
        return (
            self if self.x.dtype is dtype else replace(self, x=self.x.to(dtype), y=self.y.to(dtype))
        )

    def softmin(self, g: Tensor, guess: Tensor | None = None) -> Tensor:
        """Return −ε log Σ_j b_j exp((g_j − c_ij) / ε). The best f is `damping` times this."""
        return engine.softmin(self.epsilon, self.p, self.x, self.y, self._h(g), guess).double()

    def average(self, solution: Solution, values: Tensor) -> tuple[Tensor, Tensor]:
        """Return the share of its mass that each x_i sends, and the mean of `values` there."""
        h, guess = self._h(solution.potential), solution.low
        low, means = engine.plan_average(self.epsilon, self.p, self.x, self.y, h, values, guess)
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

    def soft_mean(self, g: Tensor, rho: float) -> float:
        """Return −ρ log of the mean of e^(−g / ρ) under b: the mean of g, if ρ = ∞."""
        if rho == math.inf:
            return float(self.b @ g) / self.mass_b
        exponents = g / -rho
        if abs(less_one := float(self.b @ exponents.expm1()) / self.mass_b) < 0.5:
            return -rho * math.log1p(less_one)
        return -rho * (float((self.log_b + exponents).logsumexp(0)) - math.log(self.mass_b))

    def _h(self, g: Tensor) -> Tensor:
        return self.log_b.add(g, alpha=1 / self.epsilon).to(self.x.dtype)


def rounding(dtype: torch.dtype, magnitude: float) -> float:
    """Estimate the relative error of the plan's entries."""
    return torch.finfo(dtype).eps * (8 + magnitude)


class _Marginal(NamedTuple):
    """The plan's second marginal, set against what optimality asks of it, per unit of mass."""

    excess: Tensor  # (M,), the gradient of the negated dual
    wanted: Tensor  # b e^(−g / ρ), scaled to sum to one
    log_ratio: Tensor  # log(wanted / marginal)
    residual: float

    @classmethod
    def of(cls, problem: Problem, g: Tensor, low: Tensor) -> "_Marginal":
        log_wanted = problem.log_b.sub(g, alpha=1 / problem.rho).log_softmax(0)
        log_ratio = (low - g / problem.damping) / problem.epsilon
        wanted = log_wanted.exp()
        excess = (log_wanted - log_ratio).exp() - wanted
        return cls(excess, wanted, log_ratio, float(excess.abs().sum()))

    def inverse_curvature(self, problem: Problem) -> Tensor:
        """Return the diagonal that turns the gradient into Sinkhorn's step, λ ε log_ratio."""
        gap = self.log_ratio.abs().clamp(min=1e-12)
        logarithmic_mean = (self.wanted + self.excess.clamp(min=0)) * -(-gap).expm1() / gap
        floor = 1e-9 / len(gap)  # for points that hold next to no mass
        return problem.damping * problem.epsilon / logarithmic_mean.clamp(min=floor)


class _Plan(NamedTuple):
    """What an evaluation of the dual finds on its way."""

    low: Tensor  # the soft-min of g, (N,)
    marginal: _Marginal
    residual: float
    shift: float  # the best constant to add to g

    def magnitude(self, problem: Problem, g: Tensor) -> float:
        sent = problem.transposed.log_b.sub(self.low, alpha=problem.damping / problem.rho)
        typical = float(self.marginal.wanted @ g.abs() + sent.softmax(0) @ self.low.abs())
        return typical / problem.epsilon + problem.radius


@torch.no_grad()
def solve(
    problem: Problem, g: Tensor, tolerance: float, most_iterations: int, low: Tensor | None = None
) -> Solution:
    """Climb the dual from g until the residual meets the tolerance. `low` guesses g's soft-min."""
    spent = 0
    if 2 * rounding(torch.float32, problem.radius) < tolerance:
        fast, reliable = _climb(problem.to(torch.float32), g, low, tolerance, most_iterations)
        if reliable:
            return fast
        if fast.iterations > 1:  # or else float32 was too coarse from the start
            g, low, spent = fast.potential, fast.low, fast.iterations
    precise, _ = _climb(problem.to(torch.float64), g, low, tolerance, most_iterations - spent)
    return precise._replace(iterations=precise.iterations + spent)


def _climb(
    problem: Problem, g: Tensor, low: Tensor | None, tolerance: float, most: int
) -> tuple[Solution, bool]:
    """Solve in the points' precision, and say whether that was enough."""
    back, dtype = problem.transposed, problem.x.dtype
    epsilon, rho, damping = problem.epsilon, problem.rho, problem.damping
    log_a, log_b = math.log(back.mass_b), math.log(problem.mass_b)
    log_negligible = math.log(NEGLIGIBLE) + min(log_a + log_b, (log_a + log_b) / 2)
    iterations = -1

    def negated_dual(g: Tensor) -> Evaluation:
        nonlocal low, iterations
        low, iterations = problem.softmin(g, low), iterations + 1
        mean_g, mean_low = problem.soft_mean(g, rho), back.soft_mean(low, rho + epsilon)
        log_sent = log_a - mean_low / (rho + epsilon)
        # log(wanted / sent), in an order that keeps its digits under a vast reach
        shortfall = (log_b - log_a) - mean_g / rho + mean_low / (rho + epsilon)
        marginal = _Marginal.of(
            problem, g, back.softmin(low * damping + epsilon * shortfall, g / damping)
        )
        log_moved = log_sent + shortfall * damping / (1 + damping)
        residual = marginal.residual * math.exp(min(log_moved - log_negligible, 0.0))
        shift = 0.0 if rho == math.inf else shortfall * rho / (1 + damping)
        return Evaluation(
            g, -mean_g - mean_low, marginal.excess, _Plan(low, marginal, residual, shift)
        )

    constant = problem.soft_mean(g, rho)  # which would only cost digits
    low = None if low is None else low + constant
    current = negated_dual(g - constant)
    noise = rounding(dtype, current.extra.magnitude(problem, current.point))
    if dtype is torch.float64:  # never ask more than it can give
        tolerance = max(tolerance, 4 * noise)
    optimiser, stuck = LBFGS(min(max(HISTORY_NUMBERS // len(g), 10), 200)), 2 * noise >= tolerance
    while current.extra.residual > tolerance and iterations < most and not stuck:
        diagonal = current.extra.marginal.inverse_curvature(problem)
        better = optimiser.step(negated_dual, current, diagonal.mul, noise * epsilon)
        current, stuck = better or current, better is None

    g, plan = current.point, current.extra
    magnitude = plan.magnitude(problem, g)
    # One of Sinkhorn's own steps is free, and serves points too light to show in the residual.
    potential = g.add(plan.marginal.log_ratio, alpha=damping * epsilon) + plan.shift
    low = plan.low - plan.shift
    value = float(problem.dual(g + plan.shift, low))
    solution = Solution(
        potential,
        low,
        value,
        plan.residual,
        iterations + 1,
        magnitude + 2 * abs(plan.shift) / epsilon,
    )
    return solution, not stuck and 2 * rounding(dtype, magnitude) < tolerance


@torch.no_grad()
def solve_symmetric(
    problem: Problem, g: Tensor, tolerance: float, most_iterations: int
) -> Solution:
    """Solve a measure against itself, where f = g and each averaged step halves the error."""
    # A soft-min against itself is at most −ε log b, so the potentials are that small too.
    entropy = -float(torch.xlogy(problem.b, problem.b).sum()) / problem.mass_b
    magnitude = 2 * abs(entropy) + problem.radius
    fast = 2 * rounding(torch.float32, magnitude) < tolerance
    problem = problem.to(torch.float32 if fast else torch.float64)
    tolerance = max(tolerance, 4 * rounding(torch.float64, magnitude))
    iterations = 0
    while True:
        low, iterations = problem.softmin(g, g / problem.damping), iterations + 1
        residual = _Marginal.of(problem, g, low).residual
        if residual <= tolerance or iterations > most_iterations:
            return Solution(g, low, float(problem.dual(g, low)), residual, iterations, magnitude)
        g = (g + low * problem.damping) / 2


def anneal(problem: Problem, tolerance: float, most_iterations: int) -> tuple[Tensor, int]:
    """Return a starting g and the iterations that it took, halving the blur from the diameter.

    Mass that a level leaves on the wrong side of a gap can no longer be seen to cross it at the
    next, so the coarser the level, the less it may misplace. Coarse levels converge fast.
    """
    g, iterations = torch.zeros_like(problem.b), 0
    diameter = 2 * float(max(problem.x.norm(dim=1).max(), problem.y.norm(dim=1).max()))
    halvings = math.log2(max(diameter**problem.p / problem.epsilon, 1)) / problem.p
    for level in range(int(halvings) - 1, 0, -1):
        factor = 2.0 ** (level * problem.p)
        solution = solve(
            replace(problem, epsilon=problem.epsilon * factor),
            g,
            min(COARSE_TOLERANCE, COARSE_SLACK * max(tolerance, 1e-4) / factor),
            min(COARSE_ITERATIONS, most_iterations),
        )
        g, iterations = solution.potential, iterations + solution.iterations
    return g, iterations
