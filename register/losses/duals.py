"""The function of g that the solver climbs, for each penalty, per unit of mass."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.linalg import vecdot

from register.losses.penalties import KullbackLeibler
from register.losses.problem import Problem

NEGLIGIBLE = 1e-12  # when a smaller share of the mass moves, it does not matter where it goes


class Marginal(NamedTuple):
    """The plan's second marginal, set against what optimality asks of it. Each part is (…, M)."""

    excess: Tensor  # the gradient of the negated dual
    wanted: Tensor
    log_ratio: Tensor  # log(wanted / marginal)

    @classmethod
    def of(cls, log_wanted: Tensor, log_ratio: Tensor) -> "Marginal":
        wanted = log_wanted.exp()
        return cls((log_wanted - log_ratio).exp() - wanted, wanted, log_ratio)

    @property
    def misplaced(self) -> Tensor:
        return self.excess.abs().sum(-1, keepdim=True)

    def inverse_curvature(self) -> Tensor:
        """Return the diagonal that turns the gradient into −`log_ratio`."""
        gap = self.log_ratio.abs().clamp(min=1e-12)
        logarithmic_mean = (self.wanted + self.excess.clamp(min=0)) * -(-gap).expm1() / gap
        return 1 / logarithmic_mean.clamp(min=1e-9 / gap.shape[-1])  # some points hold no mass


class Height(NamedTuple):
    """The dual at one g, and what was found on the way."""

    g: Tensor
    value: float
    low: Tensor  # the soft-min of g, (…, N)
    back: Tensor  # and that of the best f, (…, M)
    marginal: Marginal
    residual: float
    shift: Tensor | float  # the best constant to add to g


class ShiftedDual:
    """For the KL penalty, under which adding a constant to g trades mass for cost.

    The best constant has a closed form. What is left is a sum of two soft means, which is as well
    scaled when the reach is vast or next to no mass moves as it is when transport is balanced.
    """

    def __init__(self, problem: Problem, penalty: KullbackLeibler) -> None:
        self.problem, self.damping = problem, penalty.damping
        self.stride = penalty.damping * problem.epsilon  # Sinkhorn's step over `log_ratio`
        self.log_a, log_b = problem.transposed.mass_b.log(), problem.mass_b.log()
        self.log_excess, both = log_b - self.log_a, log_b + self.log_a
        self.log_negligible = math.log(NEGLIGIBLE) + torch.minimum(both, both / 2)

    def first(self, g: Tensor, low: Tensor | None) -> Height:
        constant = _soft_mean(self.problem, g, self.problem.rho)  # which would only cost digits
        return self._at(g - constant, None if low is None else low + constant)

    def after(self, current: Height, g: Tensor) -> Height:
        return self._at(g, current.low)

    def marginal(self, g: Tensor, back: Tensor) -> Marginal:
        problem = self.problem
        log_wanted = problem.log_b.sub(g, alpha=1 / problem.rho).log_softmax(-1)
        return Marginal.of(log_wanted, back.sub(g, alpha=1 / self.damping) / problem.epsilon)

    def _at(self, g: Tensor, guess: Tensor | None) -> Height:
        problem, damping = self.problem, self.damping
        epsilon, rho, low = problem.epsilon, problem.rho, problem.softmin(g, guess)
        mean_g = _soft_mean(problem, g, rho)
        mean_low = _soft_mean(problem.transposed, low, rho + epsilon)
        lost = mean_low / (rho + epsilon)  # log(mass a / sent)
        shortfall = self.log_excess.sub(mean_g, alpha=1 / rho) + lost  # log(wanted / sent)
        back = problem.transposed.softmin(low * damping + epsilon * shortfall, g / damping)
        marginal = self.marginal(g, back)
        log_moved = (self.log_a - lost).add(shortfall, alpha=damping / (1 + damping))
        residual = marginal.misplaced * (log_moved - self.log_negligible).clamp(max=0).exp()
        shift = 0.0 if rho == math.inf else shortfall * (rho / (1 + damping))
        value = float((mean_g + mean_low).sum())
        return Height(g, value, low, back, marginal, float(residual.max()), shift)


class BoxedDual:
    """For total variation, under which the dual is climbed within |g| ≤ ρ."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.stride = problem, problem.epsilon
        self.mass = torch.minimum(problem.mass_b, problem.transposed.mass_b)

    def first(self, g: Tensor, low: Tensor | None) -> Height:
        g = self.problem.penalty.best(g)
        low = self.problem.softmin(g, low)
        shift = self._best_shift(g, low)
        return self._at(g + shift, low - shift, None)

    def after(self, current: Height, g: Tensor) -> Height:
        """A potential that is pressed against a bound goes there, whatever the optimiser says."""
        problem = self.problem
        g = problem.penalty.best(g.where(current.back.abs() < problem.rho, current.back))
        return self._at(g, problem.softmin(g, current.low), current.back)

    def marginal(self, g: Tensor, back: Tensor) -> Marginal:
        problem = self.problem
        log_wanted = problem.log_b - self.mass.log() + problem.penalty.log_sent(back)
        return Marginal.of(log_wanted, (problem.penalty.best(back) - g) / problem.epsilon)

    def _at(self, g: Tensor, low: Tensor, guess: Tensor | None) -> Height:
        problem = self.problem
        back = problem.transposed.softmin(problem.penalty.best(low), guess)
        marginal, value = self.marginal(g, back), problem.dual(g, low) / self.mass[..., 0]
        return Height(
            g, float(value.sum()), low, back, marginal, float(marginal.misplaced.max()), 0.0
        )

    def _best_shift(self, g: Tensor, low: Tensor) -> Tensor:
        """Bisect for the constant, since the dual can be straight along it for a long way."""
        problem, rho = self.problem, self.problem.rho
        lower, upper = -rho - g.amin(-1, keepdim=True), rho - g.amax(-1, keepdim=True)
        shift = torch.zeros_like(lower)
        for _ in range(math.ceil(math.log2(2 + 10 * rho / problem.epsilon))):
            sent = vecdot(problem.a, problem.penalty.log_sent(low - shift).exp())[..., None]
            surplus = sent / problem.mass_b - 1
            lower, upper = (
                lower.where(surplus > NEGLIGIBLE, shift),
                upper.where(surplus < -NEGLIGIBLE, shift),
            )
            shift = (lower + upper) / 2
        return shift


def dual_of(problem: Problem) -> ShiftedDual | BoxedDual:
    penalty = problem.penalty
    return (
        ShiftedDual(problem, penalty)
        if isinstance(penalty, KullbackLeibler)
        else BoxedDual(problem)
    )


def _soft_mean(problem: Problem, g: Tensor, rho: float) -> Tensor:
    """Return −ρ log of the mean of e^(−g / ρ) under b, (…, 1): the mean of g, if ρ = ∞."""
    if rho == math.inf:
        return (problem.shares * g).sum(-1, keepdim=True)
    exponents = g / -rho
    less_one = (problem.shares * exponents.expm1()).sum(-1, keepdim=True)
    if float(less_one.abs().max()) < 0.5:
        return -rho * less_one.log1p()
    return -rho * (problem.log_shares + exponents).logsumexp(-1, keepdim=True)
