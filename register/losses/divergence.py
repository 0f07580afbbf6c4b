"""The debiased Sinkhorn divergence, S = OT(α, β) − ½ OT(α, α) − ½ OT(β, β), with its gradient."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from register.losses.transport import Problem, Solution, anneal, solve, solve_symmetric

NEARLY_EQUAL = 0.1  # the residual of β's own potential below which annealing would only lose it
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
    """Solve the three transport problems for centred points, and combine them."""
    with torch.no_grad():
        cross, source, target = _solve_all(problem, tolerance, most_iterations, start)
    potentials = Potentials(cross.potential, source.potential, target.potential)
    noise = problem.rounding(cross.potential) * problem.epsilon * float(problem.a.detach().sum())
    if cross.value - (source.value + target.value) / 2 < RESOLVED * noise:
        problem = problem.to(torch.float64)
    residual = max(cross.residual, source.residual, target.residual)
    value = _value(problem, potentials)
    return Divergence(value, residual <= tolerance, residual, cross.iterations, potentials)


def _solve_all(
    problem: Problem, tolerance: float, most: int, start: Potentials | None
) -> tuple[Solution, Solution, Solution]:
    def against_itself(side: Problem, g: Tensor, tolerance: float) -> Solution:
        return solve_symmetric(side.source_to_itself, g, tolerance, most)

    cold = torch.zeros_like(problem.b)
    target = against_itself(problem.transposed, start.target if start else cold, tolerance)
    if problem.x.equal(problem.y) and problem.a.equal(problem.b):
        return target, target, target

    # At β's own potential the dual already gives S ≥ 0, and the solver only climbs, so starting
    # no lower keeps S non-negative even when it stops early. The residual there measures how much
    # the measures differ; the closer they are, the more digits their difference needs.
    best = solve(problem, target.potential, tolerance, 0)
    difference, spent = best.residual, best.iterations
    tolerance *= min(1.0, max(difference - target.residual, 1e-4))
    if start or difference > NEARLY_EQUAL:
        diameter = 2 * float(max(problem.x.norm(dim=1).max(), problem.y.norm(dim=1).max()))
        g, annealing = (start.cross, 0) if start else anneal(problem, diameter)
        rival = solve(problem, g, tolerance, 0)
        spent += annealing + rival.iterations
        best = rival if rival.value > best.value else best
    if best.residual > tolerance:
        best = solve(problem, best.potential, tolerance, most)
        spent += best.iterations
    return (
        best._replace(iterations=spent),
        against_itself(problem, start.source if start else torch.zeros_like(problem.a), tolerance),
        against_itself(problem.transposed, target.potential, tolerance),
    )


def _value(problem: Problem, potentials: Potentials) -> Tensor:
    """Evaluate the duals with their potentials held fixed, which at an optimum loses no gradient.

    The constants ε · mass · mass that the duals leave out cancel ε/2 (mass α − mass β)².
    """
    low = problem.softmin(potentials.cross)
    value = problem.dual(potentials.cross, low)
    if problem.b.requires_grad:  # not through log b, which fails at a weight of zero
        with torch.no_grad():
            slope = problem.marginal_cost(problem.transposed.softmin(low * problem.damping))
        value = value + (problem.b - problem.b.detach()) @ slope
    for side, g in (problem, potentials.source), (problem.transposed, potentials.target):
        own = replace(side, y=side.x.detach(), b=side.a.detach())
        cost = own.dual(g, own.softmin(g, g / own.damping))
        value = value - (cost - cost.detach() / 2)  # half the value; one side's gradient is half
    return value - value.detach().clamp(max=0)  # only rounding can be negative
