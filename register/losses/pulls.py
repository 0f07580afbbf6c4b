"""The local model of the Sinkhorn divergence: a goal for each sample, and a spring towards it.

A line search on an unconverged divergence fails silently, and a converged one is slow. So a fit
solves transport once, and then takes several steps on these springs.
"""

import torch
from torch import Tensor

from register.gradient import with_gradient
from register.losses.matching import Level, Objective, Samples, lifted
from register.losses.problem import Problem, Solution
from register.losses.transport import solve, solve_symmetric
from register.shapes.closest import closest_points
from register.shapes.measure import Measure, totals_by, unit
from register.shapes.sampling import spread_over

REMOTENESS_GAIN = 3.0  # remoteness is near one everywhere, and varies far less than a normal
TOLERANCE = 0.02
MOST_ITERATIONS = 6  # each solve starts from the last, and more change no fit
QUERIES_PER_SAMPLE = 4
OUTLIER_BLURS = 2.0  # a closest point farther than this pulls no harder
TANGENTIAL_GAIN = 1.7  # closest points understate how far a surface has to slide


class TransportPulls:
    """Springs from debiased, unbalanced transport, over the matchings of one stage."""

    def __init__(self, penalty: str) -> None:
        self.penalty = penalty
        self.previous: Tensor | None = None  # the samples at the last matching
        self.solutions: tuple[Solution, Solution] | None = None  # and its transport, where ε = 1

    def __call__(self, source: Samples, target: Samples, level: Level) -> Objective:
        here = source.measure.points
        (x, a), (y, b) = _described(source, level), _described(target, level)
        rho = (level.reach / level.blur) ** 2
        cross = Problem(x / level.blur, a, y / level.blur, b, 1.0, rho, 2, self.penalty)
        own = cross.source_to_itself
        g, low, f = torch.zeros_like(b), None, torch.zeros_like(a)
        if self.solutions:
            g, low, f = (
                self.solutions[0].potential,
                self.solutions[0].low,
                self.solutions[1].potential,
            )
        self.solutions = (
            solve(cross, g, TOLERANCE, MOST_ITERATIONS, low),
            solve_symmetric(own, f, TOLERANCE, MOST_ITERATIONS),
        )

        dimension = here.shape[1]
        wanted = dimension * (1 + source.outward)  # the places, and any normals
        sent, matched = cross.average(self.solutions[0], y[:, :wanted])
        kept, blurred = own.average(self.solutions[1], x[:, :wanted])
        # The divergence's gradient at a sample is −a times this force.
        force = sent[:, None] * (matched[:, :dimension] - here)
        force -= kept[:, None] * (blurred[:, :dimension] - here)
        stiffness = (sent + kept) / 2
        goals = here + force / stiffness[:, None]
        if self.previous is not None:
            goals += level.overshoot * (here - self.previous)
        self.previous = here
        normals = unit(matched[:, dimension:]) if source.outward else None
        return springs(goals, a.float() * stiffness, normals, level.sliding)


def _described(side: Samples, level: Level) -> tuple[Tensor, Tensor]:
    """Return the points lifted by what describes them, and masses that stress the corners."""
    normals = side.measure.directions if side.outward else None
    masses = side.measure.weights.double()
    if side.bending is not None:
        masses = masses * (1 + level.emphasis * side.bending.abs())
    remoteness = None if side.remoteness is None else REMOTENESS_GAIN * side.remoteness
    return lifted(
        side.measure, level.blur, normals, side.bending, remoteness
    ), masses / masses.sum()


def closest_point_pulls(source: Samples, target: Samples, level: Level) -> Objective:
    """Springs to closest points, both ways: unbalanced transport as blur and reach go to zero."""
    moving, fixed = source.support(), target.support()
    most = QUERIES_PER_SAMPLE * source.pooling.count
    ours, theirs = (spread_over(len(side.points), most) for side in (moving, fixed))
    on_target, beside_target = closest_points(moving.points[ours], fixed)
    on_source, beside_source = closest_points(fixed.points[theirs], moving)
    pulled, met = torch.cat([ours, beside_source]), torch.cat([beside_target, theirs])  # vertices
    pulls = torch.cat([on_target - moving.points[ours], fixed.points[theirs] - on_source])
    roots = moving.masses[ours].sqrt(), fixed.masses[theirs].sqrt()
    weights = torch.cat([root / root.sum() for root in roots])
    weights *= (1 + pulls.square().sum(1) / (OUTLIER_BLURS * level.blur) ** 2).rsqrt()
    labels, here = source.pooling.labels[pulled], source.measure.points

    def pooled(values: Tensor) -> Tensor:
        return totals_by(labels, weights[:, None] * values, len(here)).to(here.device)

    stiffness, normals = pooled(torch.ones_like(weights)[:, None]) + 1e-20, None
    if source.outward and fixed.directions is not None and moving.directions is not None:
        own = moving.directions[pulled]
        across = own * (own * pulls).sum(1, keepdim=True)
        pulls = across + TANGENTIAL_GAIN * (pulls - across)
        normals = unit(pooled(fixed.directions[met]))
    return springs(here + pooled(pulls) / stiffness, stiffness[:, 0], normals, level.sliding)


def springs(goals: Tensor, weights: Tensor, normals: Tensor | None, sliding: float) -> Objective:
    """Return ½ Σ w [τ |r|² + (1 − τ)(n·r)²] for the gaps r, with w summing to one."""
    weights, axes = weights / weights.sum(), None if normals is None else normals.T.contiguous()

    def energy(moved: Measure) -> Tensor:
        forces = gaps = (moved.points.detach() - goals).T.contiguous()  # (D, N)
        if axes is not None:
            forces = torch.lerp(axes * (axes * gaps).sum(0), gaps, sliding)
        forces = weights * forces
        return with_gradient((forces * gaps).sum() / 2, moved.points, forces.T)

    return energy
