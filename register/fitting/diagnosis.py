"""Say when a fit should not be trusted, why, and what to try. Lengths are relative to the size."""

import math
from typing import Any

import torch

from register.deformation import Transform
from register.fitting.alignment import NEGLIGIBLE, search
from register.fitting.figures import flow_jacobians
from register.fitting.icp import Clouds, Pose, icp
from register.fitting.options import Options
from register.fitting.pair import Pair
from register.fitting.time_steps import TOLERANCE
from register.losses import Landmarks, Term
from register.shapes.sampling import spread_over

SETTLED = 0.5  # a stage has converged if its last matching moved the samples fewer blurs than this
SIZE_RATIO = 2.2  # just below that of inches to centimetres
BETTER_POSE = 0.72  # the ratio of ICP costs at which another pose is more believable
LARGE_TURN, LOOSE = 60, 0.02  # degrees, and the mean distance that leaves them in doubt
CLOSE = 0.005  # the mean distance within which two meshes or curves fit; clouds get more
SHRUNK, SHRUNK_SHARE = 0.2, 0.05
FLIPPED_SHARE = 0.01

Report = dict[str, Any]


def warnings_for(
    report: Report, pair: Pair, transform: Transform, loss: Term, options: Options
) -> list[str]:
    found = (
        _units(pair, options),
        _doubtful_turn(report, pair, options) or _pose(pair, options),
        _poor_fit(report, pair, loss),
        _collapse(report, pair, transform),
        _unconverged(report),
    )
    return [warning for warning in found if warning]


def _units(pair: Pair, options: Options) -> str | None:
    ratio = pair.source.measure.size  # the target's is one
    largest = SIZE_RATIO * (3 if options.partial else 1)
    if 1 / SIZE_RATIO < ratio < largest:
        return None
    return (
        f"The source is {ratio:.3g} times the size of the target, so their units may differ. "
        "Convert one of them, or use --align similarity."
    )


def _doubtful_turn(report: Report, pair: Pair, options: Options) -> str | None:
    degrees, gap = report["alignment"]["rotation_degrees"], report["distance"]["before"]["mean"]
    if options.any_pose or options.partial or pair.source.landmarks is not None:
        return None
    if degrees < LARGE_TURN or gap < LOOSE * report["size"] or _units(pair, options):
        return None
    return (
        f"The source was turned by {degrees:.0f} degrees, on weak evidence. If the shapes already "
        "face the same way, use --landmarks or --align none; if not, --any-pose."
    )


def _pose(pair: Pair, options: Options) -> str | None:
    if options.allow_mirror or options.partial:
        return None
    centroid, size = pair.source.measure.centroid.float(), pair.source.measure.size
    clouds = Clouds.of(pair.source.moved(lambda x: (x - centroid) / size), pair.target, False)
    unmoved = Pose.of(torch.eye(4, dtype=torch.float64), pair.frame.dimension)
    cost = icp(clouds, unmoved.batched(), 20)[1]
    poses, costs = search(clouds, mirror=True)
    best, best_cost = poses[0], costs[0]
    if not best_cost < BETTER_POSE * cost - NEGLIGIBLE or not (best.mirrors or best.degrees > 30):
        return None
    if best.mirrors and search(clouds, mirror=False)[1][0] > best_cost / BETTER_POSE:
        return "The source looks like a mirror image of the target. Use --any-pose --allow-mirror."
    if pair.source.landmarks is not None:  # which know better
        return None
    return "The source matches the target better in another pose. Use --any-pose, or --landmarks."


def _poor_fit(report: Report, pair: Pair, loss: Term) -> str | None:
    if isinstance(loss, Landmarks) and not pair.source.objects[0].is_cloud:
        return None  # it was not asked to bring the cells together
    spacing, after = pair.cloud_spacing, report["distance"]["after"]
    limit = report["size"] * (CLOSE if spacing is None else min(max(2 * CLOSE, spacing), 5 * CLOSE))
    if after["mean"] <= limit and after["p95"] <= 3 * limit:
        return None
    return (
        f"The fit is poor: the shapes are still {after['mean']:.3g} apart on average, and 5% of "
        f"them over {after['p95']:.3g}. See the residual field. Try --landmarks, a lower "
        "--stiffness, or --partial if the target lacks a part."
    )


def _collapse(report: Report, pair: Pair, transform: Transform) -> str | None:
    source = pair.source.measure
    chosen = spread_over(len(source.points), 2000)
    weights = source.weights[chosen] / source.weights[chosen].sum()
    growth = flow_jacobians(transform.geodesics, source.points[chosen]).det().log()
    shrunk = float(weights[growth < weights @ growth + math.log(SHRUNK)].sum())
    triangles = sum(len(support.cells) for support in pair.source.objects)
    if shrunk > SHRUNK_SHARE:
        what = f"{shrunk:.0%} of it was squeezed over five times as much as the rest"
    elif report["flipped_faces"] > FLIPPED_SHARE * triangles:
        what = f"{report['flipped_faces']} of its faces flipped"
    else:
        return None
    return (
        f"Part of the source collapsed: {what}. "
        "Use --partial if the target lacks that part, or raise --stiffness."
    )


def _unconverged(report: Report) -> str | None:
    last = report["stages"][-1]
    if report["integration_error"] > TOLERANCE * report["size"]:
        return "The flow did not converge in time: it is too violent. Raise --stiffness."
    if not last["converged"]:
        return (
            f"The fit did not converge: the source was still moving by {last['moves'][-1]:.3g} "
            "a round when it ended. Try --quality fine, or a closer start."
        )
    return None
