"""Choose the rigid, similarity or affine map that comes before the deformation."""

import itertools
import math

import torch
from torch import Tensor

from register.fitting.icp import Clouds, Freedom, Pose, best_fitting, icp
from register.fitting.options import Options
from register.fitting.scene import Scene
from register.shapes.measure import Measure

# ICP follows the limbs when a pose changes, which harms the fit, so it must do clearly better.
CLEARLY_BETTER = 0.6
FAR_BETTER = 0.5  # what a wholly different orientation has to reach
BEYOND_DOUBT = 0.1
NEGLIGIBLE = 1e-4  # a difference in cost that sampling alone can make on a symmetric shape
WORTH_SEARCHING = 1.6  # after a quick look, which spares most pairs the search
WORTH_SEARCHING_IN_HASTE = 0.8  # a draft looks only for an orientation that is far better
NEAR_TIE = 1.2
FINALISTS = 8
SAME_PLACE = 0.06  # relative to the size
MANY_LANDMARKS = 8  # fewer can all lie on limbs that moved, or in a plane that a mirror fits too


def align(source: Scene, target: Scene, as_given: Pose, options: Options) -> list[Pose]:
    """Return the maps from the source's unit frame to the target's that are worth a trial fit.

    The likeliest comes first, and is usually the only one.
    """
    if options.align == "none":
        return [as_given]
    clouds = Clouds.of(source, target, options.partial)
    by_landmarks = _landmark_poses(source.landmarks, target.landmarks, options.allow_mirror)
    if by_landmarks and source.landmarks is not None and len(source.landmarks) >= MANY_LANDMARKS:
        poses = by_landmarks[:1]
    elif options.partial:
        poses = [*by_landmarks, _place_part(clouds, as_given, options)]
    elif options.any_pose:
        poses = [*_near_best(*search(clouds, options.allow_mirror)), *by_landmarks]
    else:
        poses = [*_cautious_poses(clouds, options.quality == "draft"), *by_landmarks]
    return [_restricted(pose, clouds, as_given.scale, options) for pose in _distinct(poses, clouds)]


def search(clouds: Clouds, mirror: bool) -> tuple[Pose, Tensor]:
    """Return the best few similarities from all ways to match the principal axes, with costs."""
    turns = _principal_turns(clouds, mirror)
    return _finalists(clouds, Pose(turns, 0 * turns[:, 0]), "similarity")


def _finalists(clouds: Clouds, starts: Pose, freedom: Freedom) -> tuple[Pose, Tensor]:
    """Try every start briefly and the best few at length; return those, best first, with costs."""
    poses, costs = icp(clouds, starts, 6, freedom, rough=True)
    poses, _ = icp(clouds, poses[costs.argsort()[:FINALISTS]], 14, freedom, rough=True)
    poses, costs = icp(clouds, poses, 3, freedom)
    return poses[costs.argsort()], costs.sort().values


def _near_best(poses: Pose, costs: Tensor) -> list[Pose]:
    """Return the poses that all but tie with the best; those that do not mirror come first."""
    tied = [poses[k] for k, cost in enumerate(costs) if cost <= NEAR_TIE * costs.min()]
    return sorted(tied, key=lambda pose: pose.mirrors)


def _distinct(poses: list[Pose], clouds: Clouds) -> list[Pose]:
    """Drop each pose that puts the source nearly where an earlier one does."""
    kept: list[Pose] = []
    x = clouds.source.points
    for pose in poses:
        if all((pose(x) - other(x)).norm(dim=1).mean() > SAME_PLACE for other in kept):
            kept.append(pose)
    return kept


def _restricted(pose: Pose, clouds: Clouds, scale: float, options: Options) -> Pose:
    """Turn a similarity into the kind of map that was asked for."""
    if options.align == "affine":
        return icp(clouds, pose.batched(), 100, "affine")[0][0]
    if options.align == "rigid" and not options.any_pose:
        factor = scale / pose.scale  # undoes the scaling about the target's centroid
        return Pose(factor * pose.matrix, factor * pose.shift)
    return pose


def _cautious_poses(clouds: Clouds, hasty: bool) -> list[Pose]:
    """Keep the orientation that the source came in, unless another is clearly better."""
    turns = _principal_turns(clouds, mirror=False)
    starts = Pose(turns, 0 * turns[:, 0])
    centred = starts[:1]
    nearby, cost = icp(clouds, icp(clouds, centred, 16, rough=True)[0], 3)
    is_better = cost < CLEARLY_BETTER * icp(clouds, centred, 0)[1]
    kept = (icp(clouds, nearby, 40)[0] if is_better else centred)[0]
    if (
        icp(clouds, starts[1:], 4, rough=True)[1].min()
        > (WORTH_SEARCHING_IN_HASTE if hasty else WORTH_SEARCHING) * cost
    ):
        return [kept]
    found, costs = search(clouds, mirror=False)
    if costs[0] < FAR_BETTER * cost - NEGLIGIBLE:
        turned = _near_best(*icp(clouds, found, 40))
        # A figure with an arm raised can be nearer to itself upside down, but never by this much.
        return turned if costs[0] < BEYOND_DOUBT * cost else [kept, *turned]
    if hasty:
        return [kept]
    return [kept, *_distinct([nearby[0], *_near_best(found, costs)], clouds)[1:2]]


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
    poses, _ = _finalists(clouds, starts, "rigid")
    return icp(clouds, poses[:1], 30)[0][0]


def _landmark_poses(ours: Tensor | None, theirs: Tensor | None, mirror: bool) -> list[Pose]:
    """Return the similarities between the landmarks, closer first, if they spread enough."""
    if ours is None or theirs is None or len(ours) < ours.shape[1]:
        return []
    for marks in ours, theirs:
        if torch.linalg.svdvals(marks - marks.mean(0))[-2] < 0.02 * math.sqrt(len(marks)):
            return []
    hands = torch.tensor([1.0, -1.0][: 1 + mirror])
    poses = [best_fitting(ours, theirs, torch.ones(len(ours)), hand) for hand in hands]
    return sorted(poses, key=lambda pose: float((pose(ours) - theirs).square().sum()))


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
