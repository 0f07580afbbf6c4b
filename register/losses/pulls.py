"""The local model of the Sinkhorn divergence: a goal for each sample, and a spring towards it.

A line search on an unconverged divergence fails silently, and a converged one is slow. So a fit
solves transport once, and then takes several steps on these springs.
"""

import torch
from torch import Tensor

from register.losses.matching import Level, Objective, Samples, lifted
from register.losses.transport import Problem, solve, solve_symmetric
from register.shapes.closest import closest_points
from register.shapes.measure import Measure, unit
from register.shapes.sampling import spread_over

REMOTENESS_GAIN = 3.0  # remoteness is near one everywhere, and varies far less than a normal
TOLERANCE = 0.02
MOST_ITERATIONS = 6  # each solve starts from the last, and more change no fit
MOST_QUERIES = 25_000
OUTLIER_BLURS = 2.0  # a closest point farther than this pulls no harder
TANGENTIAL_GAIN = 1.7  # closest points understate how far a surface has to slide


class TransportPulls:
    """Springs from debiased, unbalanced transport, over the matchings of one stage."""

    def __init__(self) -> None:
        self.previous: Tensor | None = None  # the samples at the last matching
        self.cross: Tensor | None = None  # and its potentials, in units of ε
        self.own: Tensor | None = None

    def __call__(self, source: Samples, target: Samples, level: Level) -> Objective:
        here = source.measure.points
        (x, a), (y, b) = _described(source, level), _described(target, level)
        cross = Problem(x / level.blur, a, y / level.blur, b, 1.0, (level.reach / level.blur) ** 2)
        own = cross.source_to_itself
        if self.cross is None or self.own is None:
            self.cross, self.own = torch.zeros_like(b), torch.zeros_like(a)
        self.cross = solve(cross, self.cross, TOLERANCE, MOST_ITERATIONS).potential
        self.own = solve_symmetric(own, self.own, TOLERANCE, MOST_ITERATIONS).potential

        dimension = here.shape[1]
        sent, matched = cross.average(self.cross, y)
        kept, blurred = own.average(self.own, x)
        # The divergence's gradient at a sample is −a times this force.
        force = sent[:, None] * (matched - x) - kept[:, None] * (blurred - x)
        stiffness = (sent + kept) / 2
        goals = here + force[:, :dimension] / stiffness[:, None]
        if self.previous is not None:
            goals += level.overshoot * (here - self.previous)
        self.previous = here
        normals = unit(matched[:, dimension : 2 * dimension]) if source.outward else None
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
    most = max(MOST_QUERIES, 6 * source.pooling.count)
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
        totals = values.new_zeros(len(here), values.shape[1])
        return totals.index_add_(0, labels, weights[:, None] * values).to(here.device)

    stiffness, normals = pooled(torch.ones_like(weights)[:, None]) + 1e-20, None
    if source.outward and fixed.directions is not None and moving.directions is not None:
        own = moving.directions[pulled]
        across = own * (own * pulls).sum(1, keepdim=True)
        pulls = across + TANGENTIAL_GAIN * (pulls - across)
        normals = unit(pooled(fixed.directions[met]))
    return springs(here + pooled(pulls) / stiffness, stiffness[:, 0], normals, level.sliding)


def springs(goals: Tensor, weights: Tensor, normals: Tensor | None, sliding: float) -> Objective:
    """Return ½ Σ w [τ |r|² + (1 − τ)(n·r)²] for the gaps r, with w summing to one."""
    halves = weights / (2 * weights.sum())

    def energy(moved: Measure) -> Tensor:
        gaps = moved.points - goals
        squares = gaps.square().sum(1)
        if normals is not None:
            squares = torch.lerp((gaps * normals).sum(1).square(), squares, sliding)
        return halves @ squares

    return energy
