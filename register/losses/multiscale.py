"""Find a start for the solver from larger blurs, at which close points can merge.

Only the start is approximate: the last iterations always run on the points and blur asked for.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from register.losses.problem import Problem
from register.losses.transport import solve, solve_symmetric
from register.shapes.measure import totals_by
from register.shapes.sampling import MOST_AXES, farthest_points

COARSE_TOLERANCE = 0.02
COARSE_ITERATIONS = 300
COARSE_SLACK = 10  # over the final tolerance, in misplaced mass times ε
PATCH_RADIUS = 0.5  # in blurs
THINNING = 3  # from the points to the first patches, if they are then smaller than that
MOST_SHRINKING = 3  # of that radius
FEWEST_TO_MERGE = 600


class Start(NamedTuple):
    potential: Tensor
    low: Tensor | None  # about its soft-min
    iterations: int


class Pyramid:
    """A problem, and copies of it on ever fewer points."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @cached_property
    def sharp(self) -> list[Problem]:
        """The levels at the problem's own blur, finest first.

        Merging misplaces mass like the square of a patch's radius. So the step before the last is
        to very small patches, whose solution often needs no more work.
        """
        levels = [self.problem]
        if (coarse := _merged(self.problem, PATCH_RADIUS)) is not self.problem:
            spare = (
                min(len(self.problem.a) / len(coarse.a), len(self.problem.b) / len(coarse.b))
                / THINNING
            )
            if spare > 2:
                levels.append(_merged(self.problem, PATCH_RADIUS / min(spare**0.5, MOST_SHRINKING)))
            levels.append(coarse)
        return levels

    def own_start(self, transposed: bool, tolerance: float, most: int) -> Tensor:
        """Return a start for one of the measures against itself."""
        *finer, level = [(p.transposed if transposed else p).source_to_itself for p in self.sharp]
        g = torch.zeros_like(level.a)
        for following in reversed(finer):
            g = solve_symmetric(level, g, tolerance / 2, most).potential
            g, level = (level.penalty.best(_softmin_at(following.x, level, g))), following
        return g

    def start(self, tolerance: float, most: int) -> Start:
        """Halve the blur from the diameter, within a share of `most` iterations.

        Mass that a level leaves on the wrong side of a gap can no longer be seen to cross it at the
        next, so the coarser the level, the less it may misplace. Coarse levels converge fast.
        """
        problem, levels = self.problem, list(self.sharp)
        halvings = int(math.log2(max(problem.largest_cost / problem.epsilon, 1)) / problem.p)
        for _ in range(halvings - 1):
            blurred = replace(levels[-1], epsilon=levels[-1].epsilon * 2**problem.p)
            levels.append(_merged(blurred, PATCH_RADIUS))
        levels = levels[: most + 1]
        g, low, spent = torch.zeros_like(levels[-1].b), None, 0
        while len(levels) > 1:
            level, factor = levels[-1], levels[-1].epsilon / problem.epsilon
            aim = min(COARSE_TOLERANCE, COARSE_SLACK * max(tolerance, 1e-4) / factor)
            if factor == 1:
                aim = max(tolerance, 1e-4) * (0.5 if len(levels) == 2 else 2)
            allowed = min(COARSE_ITERATIONS, (most - spent) // len(levels) - 1)
            solution = solve(level, g, aim, allowed, low)
            g, low, spent = solution.potential, solution.low, spent + solution.iterations
            levels.pop()
            if levels[-1].y is not level.y:
                f = level.penalty.best(low)
                g = level.penalty.best(_softmin_at(levels[-1].y, level.transposed, f))
            if levels[-1].x is not level.x:
                low = _softmin_at(levels[-1].x, level, solution.potential)
        return Start(g, low, spent)


def _softmin_at(points: Tensor, coarse: Problem, g: Tensor) -> Tensor:
    """Extend a soft-min to other points, which is smooth where interpolation would not be."""
    return replace(coarse, x=points).to(torch.float32).softmin(g)


def _merged(problem: Problem, radius: float) -> Problem:
    """Return the problem on patches of a radius in blurs, if that leaves far fewer points."""
    if not problem.is_fused or problem.x.ndim > 2 or problem.x.shape[1] > MOST_AXES:
        return problem
    radius *= problem.blur
    (x, a), (y, b) = _patches(problem.x, problem.a, radius), _patches(problem.y, problem.b, radius)
    return problem if x is problem.x and y is problem.y else replace(problem, x=x, a=a, y=y, b=b)


def _patches(points: Tensor, weights: Tensor, radius: float) -> tuple[Tensor, Tensor]:
    """Gather the mass of each patch at its centroid, unless that leaves over half the points."""
    if len(points) < FEWEST_TO_MERGE:
        return points, weights
    seeds, labels, reached = farthest_points(points, radius, len(points) // 2)
    if reached > radius:
        return points, weights
    labels, masses = labels.to(points.device), weights.clamp(min=1e-200)
    totals = totals_by(labels, masses, len(seeds))
    return totals_by(labels, masses[:, None] * points, len(seeds)) / totals[:, None], totals
