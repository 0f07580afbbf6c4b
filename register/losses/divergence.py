"""The debiased Sinkhorn divergence, S = OT(α, β) − ½ OT(α, α) − ½ OT(β, β), with its gradient."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from register.losses.transport import Problem, Solution, anneal, rounding, solve, solve_symmetric

WARM_ITERATIONS = 100  # a warm start that needs more may be worse than none
WEIGHT_TIGHTENING = 0.1  # the weights' gradient is the potentials, which converge last
MOST_TIGHTENING = 1e-5  # of the tolerance, for measures that are all but equal
LEVERAGE = 30  # potentials up to this many times the divergence need no tighter tolerance
RESOLVED = 1e4  # float32 will do for a value this many times its rounding error


class Potentials(NamedTuple):
    """Dual potentials: of the transport, on y; and of each measure against itself."""

    cross: Tensor
    source: Tensor
    target: Tensor


@dataclass(frozen=True, eq=False)
class Divergence:
    """A Sinkhorn divergence, and how far to trust it.

    Attributes
    ----------
    value : a scalar that carries gradients to positions and weights
    converged : whether `residual` met the tolerance
    residual : the share of the mass that the plans misplace, the largest of the three
    iterations : pairs of soft-mins between the two measures, annealing included
    potentials : what a later solve starts from
    """

    value: Tensor
    converged: bool
    residual: float
    iterations: int
    potentials: Potentials


def divergence(
    problem: Problem, tolerance: float, most_iterations: int, start: Potentials | None
) -> Divergence:
    """Solve the three transport problems for centred float64 points, and combine them."""
    problem, translation = _without_translation(problem)
    aim = tolerance
    if problem.a.requires_grad or problem.b.requires_grad:
        aim *= WEIGHT_TIGHTENING
    with torch.no_grad():
        (cross, source, target), aim = _solve_all(problem, aim, most_iterations, start)
    potentials = Potentials(cross.potential, source.potential, target.potential)

    error = rounding(torch.float32, max(cross.magnitude, source.magnitude, target.magnitude))
    moved = max(float(s.b.detach() @ (g / -s.rho).exp()) for s, g in _own(problem, potentials))
    estimate = cross.value - (source.value + target.value) / 2
    if 16 * error < aim and estimate > RESOLVED * error * problem.epsilon * moved:
        problem = problem.to(torch.float32)
    residual = max(cross.residual, source.residual, target.residual)
    value = _value(problem, potentials) + translation
    return Divergence(value, residual <= tolerance, residual, cross.iterations, potentials)


def _without_translation(problem: Problem) -> tuple[Problem, Tensor | float]:
    """Split off the cost of matching the means, which balanced transport for p = 2 adds exactly."""
    if problem.p != 2 or problem.rho < math.inf:
        return problem, 0.0
    mass = problem.a.sum()
    mean_x, mean_y = problem.a @ problem.x / mass, problem.b @ problem.y / problem.b.sum()
    centred = replace(problem, x=problem.x - mean_x, y=problem.y - mean_y)
    return centred, mass * (mean_x - mean_y).square().sum() / 2


def _solve_all(
    problem: Problem, tolerance: float, most: int, start: Potentials | None
) -> tuple[tuple[Solution, Solution, Solution], float]:
    """Return the solutions in the order of `Potentials`, and the tolerance that they needed."""
    alpha, beta = problem.source_to_itself, problem.transposed.source_to_itself
    target = solve_symmetric(beta, start.target if start else 0 * beta.b, tolerance, most)
    if problem.x.equal(problem.y) and problem.a.equal(problem.b):
        return (target, target, target), tolerance
    source = solve_symmetric(alpha, start.source if start else 0 * alpha.b, tolerance, most)

    # At β's own potential the dual already gives S ≥ 0, and the solver only climbs, so starting
    # no lower keeps S non-negative even when it stops early. The residual there measures how much
    # the measures differ; the closer they are, the more digits their difference needs.
    best = solve(problem, target.potential, tolerance, 0)
    aim = tolerance * min(1.0, max(best.residual - target.residual, MOST_TIGHTENING))
    spent = best.iterations

    def climb_from_higher(g: Tensor, iterations: int) -> None:
        nonlocal best, aim, spent
        rival = solve(problem, g, aim, 0)
        best, spent = max(best, rival, key=lambda found: found.value), spent + rival.iterations
        # A little mass that has to cross a wide gap may account for much of the divergence.
        estimate = best.value - (source.value + target.value) / 2
        share = estimate / (problem.mass_b * problem.epsilon * (1 + best.magnitude))
        aim = min(aim, tolerance * max(LEVERAGE * share, 0.01))
        if best.residual > aim:
            best = solve(problem, best.potential, aim, iterations)
            spent += best.iterations

    if start:
        climb_from_higher(start.cross, min(most, WARM_ITERATIONS))
    if not start or (best.residual > aim and most > WARM_ITERATIONS):
        g, annealing = anneal(problem, aim, most)
        spent += annealing
        climb_from_higher(g, most)
    if aim < tolerance:
        source = solve_symmetric(alpha, source.potential, aim, most)
        target = solve_symmetric(beta, target.potential, aim, most)
    return (best._replace(iterations=spent), source, target), aim


def _own(problem: Problem, potentials: Potentials) -> list[tuple[Problem, Tensor]]:
    return [
        (problem.source_to_itself, potentials.source),
        (problem.transposed.source_to_itself, potentials.target),
    ]


def _value(problem: Problem, potentials: Potentials) -> Tensor:
    """Evaluate the duals with their potentials held fixed, which at an optimum loses no gradient.

    Each side takes its gradient from a soft-min of its own, which is right even for a point too
    light to count in the residual. The constants ε · mass · mass that the duals leave out cancel
    ε/2 (mass α − mass β)².
    """

    def dual(side: Problem, g: Tensor) -> tuple[Tensor, Tensor]:
        held = replace(side, y=side.y.detach(), b=side.b.detach())
        low = held.softmin(g)  # no guess, so that equal measures round alike and cancel
        return held.dual(g, low), low.detach()

    value, low = dual(problem, potentials.cross)
    if problem.y.requires_grad or problem.b.requires_grad:
        back, _ = dual(problem.transposed, low * problem.damping)
        value = value + (back - back.detach())
    for side, g in _own(problem, potentials):
        cost, _ = dual(side, g)
        value = value - (cost - cost.detach() / 2)  # half the value; one side's gradient is half
    return value - value.detach().clamp(max=0)  # only rounding can be negative
