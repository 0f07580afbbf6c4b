"""The debiased Sinkhorn divergence, S = OT(α, β) − ½ OT(α, α) − ½ OT(β, β), with its gradient."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.linalg import vecdot

from register.losses.multiscale import Pyramid
from register.losses.problem import Problem, Solution, rounding
from register.losses.transport import solve, solve_symmetric

WARM_ITERATIONS = 100  # a warm start that needs more may be worse than none
WEIGHT_TIGHTENING = 0.1  # the weights' gradient is the potentials, which converge last
MOST_TIGHTENING = 1e-5  # of the tolerance, for measures that are all but equal
LEVERAGE = 30  # potentials up to this many times the divergence need no tighter tolerance
RESOLVED = 1e4  # float32 will do for a value this many times its rounding error
PROBES = 128
DISTINCT = 0.2  # the share of misplaced mass beyond which measures are plainly different


class Potentials(NamedTuple):
    """Of the transport, on y, with its soft-min on x; and of each measure against itself."""

    cross: Tensor
    low: Tensor
    source: Tensor
    target: Tensor


class Warm(NamedTuple):
    """What an earlier solve found."""

    potentials: Potentials
    shifted: bool  # whether mass may since have crossed a gap, which they would not show


class Solutions(NamedTuple):
    cross: Solution
    source: Solution
    target: Solution

    @property
    def estimate(self) -> Tensor:
        return self.cross.value - (self.source.value + self.target.value) / 2

    @property
    def residual(self) -> float:
        return max(solution.residual for solution in self)

    @property
    def potentials(self) -> Potentials:
        cross, source, target = self
        return Potentials(cross.potential, cross.low, source.potential, target.potential)


def divergence(
    problem: Problem, tolerance: float, most_iterations: int, warm: Warm | None
) -> tuple[Tensor, Tensor, Solutions, bool]:
    """Solve the three transport problems for centred float64 points, and combine them.

    Returns the value, the best f for the transport's g, the solutions, and whether they converged.
    """
    weighed = problem.a.requires_grad or problem.b.requires_grad
    tightening = WEIGHT_TIGHTENING if weighed else 1
    with torch.no_grad():
        held = replace(problem)  # whatever the solver caches on it has no gradient
        found, aim = _solve_all(held, tolerance * tightening, most_iterations, warm)
        error = rounding(torch.float32, max(solution.magnitude for solution in found))
        moved = torch.maximum(
            vecdot(problem.a, problem.penalty.log_sent(found.source.low).exp()),
            vecdot(problem.b, problem.penalty.log_sent(found.target.low).exp()),
        )
    if 16 * error < aim and (found.estimate > RESOLVED * error * problem.epsilon * moved).all():
        problem = problem.to(torch.float32)
    value, f = _value(problem, found)
    # Rounding may keep a solver from an aim below the tolerance; a lack of time is no such excuse.
    cut_short = found.cross.iterations >= most_iterations and found.residual > aim / tightening
    converged = found.residual <= tolerance and not cut_short
    noise = value.detach().clamp(max=0)
    if problem.cost and converged:  # unless e^(−c / ε) is a positive kernel, S can be negative
        noise = noise * (noise > -tolerance * problem.epsilon * moved)
    return value - noise, f, found, converged


def _solve_all(
    problem: Problem, tolerance: float, most: int, warm: Warm | None
) -> tuple[Solutions, float]:
    """Return the solutions, and the tolerance that they needed."""
    pyramid, start = Pyramid(problem), warm and warm.potentials
    alpha, beta = problem.source_to_itself, problem.transposed.source_to_itself
    g = start.target if start else pyramid.own_start(True, tolerance, most)
    target = solve_symmetric(beta, g, tolerance, most)
    if problem.x.equal(problem.y) and problem.a.equal(problem.b):
        return Solutions(target, target, target), tolerance
    g = start.source if start else pyramid.own_start(False, tolerance, most)
    source = solve_symmetric(alpha, g, tolerance, most)
    best: Solution | None = None
    spent, aim = 0, tolerance

    def consider(g: Tensor, low: Tensor | None, aim: float, iterations: int) -> Solution:
        nonlocal best, spent
        rival = solve(problem, g, aim, min(iterations, most - spent - 1), low)
        spent += rival.iterations
        is_better = best is None or rival.residual <= aim or rival.value.sum() > best.value.sum()
        best = rival if is_better or best is None else best
        return best

    def climb(g: Tensor, low: Tensor | None, iterations: int, unseen: float = 0.0) -> Solution:
        """`unseen` is the cost of the widest gap that g may know nothing of."""
        nonlocal aim
        found = consider(g, low, aim, iterations)
        # A little mass that has to cross a wide gap may account for much of the divergence.
        per_mass = Solutions(found, source, target).estimate / problem.mass_b[..., 0]
        share = float(per_mass.min()) / max(problem.epsilon * (1 + found.magnitude), unseen)
        tighter = tolerance * max(LEVERAGE * share, 0.01)
        if tighter < found.residual <= aim and spent < most:
            found = consider(found.potential, found.low, tighter, iterations)
        aim = min(aim, tighter)
        return found

    # At β's own potential the dual already gives S ≥ 0. The residual there measures how much the
    # measures differ; the closer they are, the more digits their difference needs.
    if (difference := _sampled_difference(problem, source, target)) < DISTINCT:
        difference = consider(target.potential, source.low, tolerance, 0).residual - target.residual
    aim = tolerance * min(1.0, max(difference, MOST_TIGHTENING))
    if warm:
        widest = min(problem.largest_cost / problem.p, 2 * problem.rho) if warm.shifted else 0.0
        climb(warm.potentials.cross, warm.potentials.low, WARM_ITERATIONS, widest)
    if best is None or (best.residual > aim and (not start or most - spent > WARM_ITERATIONS)):
        g, low, annealing = pyramid.start(aim, max(most - spent - 1, 0))
        spent += annealing
        best = climb(g, low, most)
    if Solutions(best, source, target).estimate.min() < 0 and best.residual > aim:
        best = consider(target.potential, source.low, aim, most)
    source, target = (
        own if own.residual <= aim else solve_symmetric(side, own.potential, aim, most)
        for side, own in ((alpha, source), (beta, target))
    )
    return Solutions(best._replace(iterations=spent), source, target), aim


def _sampled_difference(problem: Problem, source: Solution, target: Solution) -> float:
    """Estimate, at a few points, the mass that the measures' own potentials would misplace."""
    every = 1 + problem.b.shape[-1] // PROBES
    probes = replace(problem.transposed, x=problem.y[..., ::every, :])
    gaps = (target.low[..., ::every] - probes.softmin(source.potential)) / problem.epsilon
    weights = problem.b[..., ::every]
    return float(
        (vecdot(weights, gaps.expm1().abs().clamp(max=2)) / weights.sum(-1)).nan_to_num().min()
    )


def _value(problem: Problem, found: Solutions) -> tuple[Tensor, Tensor]:
    """Evaluate the duals with their potentials held fixed, which at an optimum loses no gradient.

    Each side takes its gradient from a soft-min of its own, which is right even for a point too
    light to count in the residual. A cost's own parameters get half of theirs from each side. The
    constants ε · mass · mass that the duals leave out cancel ε/2 (mass α − mass β)².
    """

    def half(side: Problem, g: Tensor, guess: Tensor) -> tuple[Tensor, Tensor]:
        """Return half the dual, with its whole gradient in x and a; and the soft-min."""
        x, a = (part + (part - part.detach()) for part in (side.x, side.a))
        held = replace(side, x=x, a=a, y=side.y.detach(), b=side.b.detach())
        low = held.softmin(g, guess)
        return held.dual(g, low) / 2, low.detach()

    forth, low = half(problem, found.cross.potential, found.cross.low)
    value, f = forth + forth.detach(), problem.penalty.best(low)

    def has_gradient(side: Problem) -> bool:
        return (
            side.x.requires_grad or side.a.requires_grad or bool(side.cost and forth.requires_grad)
        )

    if has_gradient(problem.transposed):
        back, _ = half(problem.transposed, f, found.cross.potential)
        value = value + (back - back.detach())

    def own(side: Problem, solution: Solution) -> Tensor:
        if side.x.dtype is torch.float32 and not has_gradient(side):  # the solver's is as good
            return solution.value / 2
        return half(side.source_to_itself, solution.potential, solution.low)[0]

    return value - (own(problem, found.source) + own(problem.transposed, found.target)), f
