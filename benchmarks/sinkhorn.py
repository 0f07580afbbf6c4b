"""Time the Sinkhorn divergence and its gradient beside GeomLoss and POT.

    python benchmarks/sinkhorn.py [POINTS ...]

Points are drawn from the two sample surfaces. GeomLoss runs on each back end that could be the
fastest, with `scaling` raised until it is as close as we are to a converged solve, or to 0.95.
"""

import sys
from pathlib import Path

import ot
import torch
import trimesh
from geomloss import SamplesLoss
from timing import best_seconds

import register
from register.losses import Measure, Sinkhorn

COUNTS = [1000, 5000, 10_000, 100_000]
BLURS = 0.05, 0.01
SCALINGS = 0.95, 0.9, 0.7, 0.5
MOST_FOR_POT = {0.05: 5000, 0.01: 1000}  # points, by blur; with more it takes many minutes


def surface_points(name, count):
    shape = register.read(Path(__file__).parents[1] / "data" / name)
    mesh = trimesh.Trimesh(shape.points, shape.triangles, process=False)
    return torch.tensor(trimesh.sample.sample_surface(mesh, count, seed=0)[0])


def unit_pair(count):
    x, y = (surface_points(name, count) for name in ("source.vtk", "target.vtk"))
    size = Measure(y, torch.ones(count)).size
    return (((side - side.mean(0)) / size).float() for side in (x, y))


def with_gradient(loss, x, y):
    def run():
        moving = x.clone().requires_grad_()
        value = loss(moving, y).sum()
        return value.item(), torch.autograd.grad(value, moving)[0]

    return run


def errors(found, truth):
    """Return the relative errors of the value and of the gradient."""
    return abs(found[0] / truth[0] - 1), float((found[1] - truth[1]).norm() / truth[1].norm())


def timed(run):
    """Return the seconds and the result: the best of several runs, unless one is already long."""
    found = []
    (seconds,) = best_seconds(lambda: found.append(run()), rounds=1, warm=False)
    return min(
        [seconds, *best_seconds(run, rounds=3, warm=False)]
    ) if seconds < 4 else seconds, found[0]


def geomloss_rivals(x, y, blur, truth, our_error):
    """Yield each back end's name and timing, at the least scaling that is accurate enough."""
    for backend in ["tensorized"] * (x.shape[-2] <= 3000) + ["multiscale"] * (x.shape[1:] == (3,)):
        with_gradient(SamplesLoss(blur=blur, backend=backend), *torch.rand(2, 200, 3))()  # compiles
        best = None
        for scaling in SCALINGS:
            trial = timed(
                with_gradient(SamplesLoss(blur=blur, scaling=scaling, backend=backend), x, y)
            )
            enough = errors(trial[1], truth)[0] <= our_error
            if enough or best is None:
                best = f"GeomLoss {backend}, scaling {scaling}", trial
            if not enough:
                break
        yield best


def pot_divergence(blur, residual):
    def cost(x, y):
        weights, costs = torch.full((len(x),), 1 / len(x)), ot.dist(x, y) / 2
        # POT stops on the Euclidean norm of the marginal's error; ours is its sum.
        threshold = residual / len(x) ** 0.5
        plan = ot.sinkhorn(
            weights, weights, costs.detach(), blur**2, "sinkhorn_log", 10**5, threshold
        )
        return (plan * costs).sum() + blur**2 * torch.xlogy(plan, plan * len(x) ** 2).sum()

    return lambda x, y: cost(x, y) - (cost(x, x) + cost(y, y)) / 2


def compare(label, x, y, blur, with_pot=False):
    truth = with_gradient(Sinkhorn(blur, tolerance=3e-5), x, y)()
    mine, found = timed(with_gradient(Sinkhorn(blur), x, y))
    show(label, mine, our_errors := errors(found, truth))
    rivals = dict(geomloss_rivals(x, y, blur, truth, our_errors[0]))
    if with_pot:
        rivals["POT, log domain"] = timed(with_gradient(pot_divergence(blur, 1e-3), x, y))
    for name, (theirs, found) in rivals.items():
        show(f"  {name}", theirs, errors(found, truth), f"{theirs / mine:7.1f} times ours")


def show(name, seconds, both_errors, ratio=""):
    value, gradient = both_errors
    print(
        f"{name:38}{seconds:9.3f} s  value {value:.0e}  gradient {gradient:.0e}{ratio}", flush=True
    )


if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or COUNTS):
        for blur in BLURS:
            label = f"{count:,} points, blur {blur:.0%}"
            compare(label, *unit_pair(count), blur, with_pot=count <= MOST_FOR_POT[blur])
