"""Choose the rigid, similarity or affine map that comes before the deformation."""

import itertools
import math

import torch
from torch import Tensor

from register.fitting.icp import Clouds, Pose, best_fitting, icp
from register.fitting.options import Options
from register.fitting.scene import Scene
from register.shapes.measure import Measure

# ICP follows the limbs when a pose changes, which harms the fit, so it must do clearly better.
CLEARLY_BETTER = 0.6
FAR_BETTER = 0.5  # what a wholly different orientation has to reach
NEGLIGIBLE = 1e-4  # a difference in cost that sampling alone can make on a symmetric shape
FINALISTS = 8


def align(source: Scene, target: Scene, as_given: Pose, options: Options) -> Pose:
    """Return the map from the source's unit frame to the target's."""
    if options.align == "none":
        return as_given
    clouds = Clouds.of(source, target, options.partial)
    by_landmarks = _landmark_pose(source.landmarks, target.landmarks, options.allow_mirror)
    if by_landmarks:
        pose = by_landmarks
    elif options.partial:
        pose = _place_part(clouds, as_given, options)
    elif options.any_pose:
        pose = search(clouds, options.allow_mirror)[0]
    else:
        pose = _cautious_pose(clouds)
    if options.align == "affine":
        return icp(clouds, pose.batched(), 100, "affine")[0][0]
    if options.align == "rigid" and not options.any_pose:
        factor = as_given.scale / pose.scale  # undoes the scaling about the target's centroid
        return Pose(factor * pose.matrix, factor * pose.shift)
    return pose


def search(clouds: Clouds, mirror: bool) -> tuple[Pose, float]:
    """Return the best similarity found from all ways to match the principal axes, and its cost."""
    turns = _principal_turns(clouds, mirror)
    poses, costs = icp(clouds, Pose(turns, 0 * turns[:, 0]), 8)
    poses, costs = icp(clouds, poses[costs.argsort()[:FINALISTS]], 20)
    return poses[int(costs.argmin())], float(costs.min())


def _cautious_pose(clouds: Clouds) -> Pose:
    """Keep the orientation that the source came in, unless another is clearly better."""
    turns = _principal_turns(clouds, mirror=False)
    starts = Pose(turns, 0 * turns[:, 0])
    centred = starts[:1]
    nearby, cost = icp(clouds, centred, 20)
    if icp(clouds, starts[1:], 4)[1].min() < cost:  # a quick look spares most pairs the search
        found, found_cost = search(clouds, mirror=False)
        if found_cost < FAR_BETTER * cost - NEGLIGIBLE:
            return icp(clouds, found.batched(), 40)[0][0]
    if cost < CLEARLY_BETTER * icp(clouds, centred, 0)[1]:
        return icp(clouds, nearby, 40)[0][0]
    return centred[0]


def _place_part(clouds: Clouds, as_given: Pose, options: Options) -> Pose:
    """Try the target where it is and all over the source. Its size says nothing about the scale."""
    spreads, axes = _principal_axes(clouds.source)
    lattice = torch.tensor(list(itertools.product((0.0, -0.7, 0.7), repeat=len(axes))))
    turns = torch.eye(len(axes), dtype=axes.dtype)[None]
    if options.any_pose:
        turns, lattice = (
            _principal_turns(clouds, options.allow_mirror),
            lattice[lattice.norm(dim=1) < 0.8],
        )
    matrices = (as_given.scale * turns).repeat_interleave(len(lattice), dim=0)
    centres = ((lattice * spreads) @ axes.T).repeat(len(turns), 1)
    shifts = -(matrices @ centres[:, :, None])[:, :, 0]
    starts = Pose(
        torch.cat([as_given.matrix[None], matrices]), torch.cat([as_given.shift[None], shifts])
    )
    poses, costs = icp(clouds, starts, 8, "rigid")
    poses, costs = icp(clouds, poses[costs.argsort()[:FINALISTS]], 20, "rigid")
    return icp(clouds, poses[int(costs.argmin())].batched(), 30)[0][0]


def _landmark_pose(ours: Tensor | None, theirs: Tensor | None, mirror: bool) -> Pose | None:
    """Return the similarity between the landmarks, if they spread enough to tell a rotation."""
    if ours is None or theirs is None or len(ours) < ours.shape[1]:
        return None
    for marks in ours, theirs:
        if torch.linalg.svdvals(marks - marks.mean(0))[-2] < 0.02 * math.sqrt(len(marks)):
            return None
    return best_fitting(ours, theirs, torch.ones(len(ours)), None if mirror else torch.ones(()))


def _principal_axes(samples: Measure) -> tuple[Tensor, Tensor]:
    """Return the standard deviations along the principal axes, and those axes as columns."""
    covariance = samples.points.T.double().cov(aweights=samples.weights, correction=0)
    variances, axes = torch.linalg.eigh(covariance)
    return variances.clamp(min=0).sqrt(), axes


def _principal_turns(clouds: Clouds, mirror: bool) -> Tensor:
    """Return the identity, and each rotation that takes principal axes onto principal axes."""
    ours, theirs = (_principal_axes(side)[1] for side in (clouds.source, clouds.target))
    turns = [torch.eye(len(ours), dtype=ours.dtype)]
    for order in itertools.permutations(range(len(ours))):
        for signs in itertools.product((1.0, -1.0), repeat=len(ours)):
            turns.append((theirs[:, order] * ours.new_tensor(signs)) @ ours.T)
    return torch.stack([turn for turn in turns if mirror or turn.det() > 0])
