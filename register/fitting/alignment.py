"""Choose the rigid, similarity or affine map that comes before the deformation."""

import math

import torch

from register.fitting.icp import Clouds, Pose, best_fitting, icp, principal_poses
from register.fitting.options import Options
from register.fitting.scene import Scene

__all__ = ["Pose", "align", "search"]

# ICP harms a change of pose, since it follows the limbs, so its result must be clearly better.
CLEARLY_BETTER = 0.6
FINALISTS = 8


def align(source: Scene, target: Scene, as_given: Pose, options: Options) -> Pose:
    """Return the map from the source's unit frame to the target's."""
    if options.align == "none":
        return as_given
    scale = float(as_given.matrix[0, 0])
    clouds = Clouds.of(source, target)
    identity = torch.eye(len(as_given.shift), dtype=torch.float64)
    centred = Pose(identity, 0 * as_given.shift)  # also matches the sizes
    if _landmarks_fix_pose(source, target):
        pose = best_fitting(source.landmarks, target.landmarks, mirror=options.allow_mirror)
    elif options.any_pose:
        pose = search(clouds, options.allow_mirror)[0]
    else:
        refined, costs = icp(clouds, centred.batched(), 30)
        unmoved = icp(clouds, centred.batched(), 0)[1]
        import os

        if os.environ.get("DBG"):
            print("   icp", float(costs / unmoved), float(costs) ** 0.5, refined[0].degrees)
        pose = refined[0] if costs < CLEARLY_BETTER * unmoved else centred
    if options.align == "affine":
        return icp(clouds, pose.batched(), 30, affine=True)[0][0]
    if options.align == "rigid" and not options.any_pose:
        return Pose(pose.matrix * (scale / pose.scale), pose.shift)
    return pose


def search(clouds: Clouds, mirror: bool) -> tuple[Pose, float]:
    """Return the best pose found from all ways of matching the principal axes, and its cost."""
    poses, costs = icp(clouds, principal_poses(clouds, mirror), 8)
    poses, costs = icp(clouds, poses[costs.argsort()[:FINALISTS]], 25)
    return poses[int(costs.argmin())], float(costs.min())


def _landmarks_fix_pose(source: Scene, target: Scene) -> bool:
    """Whether both sets of landmarks spread widely enough to tell a rotation."""
    return all(
        marks is not None
        and len(marks) >= marks.shape[1]
        and torch.linalg.svdvals(marks - marks.mean(0))[-2] > 0.02 * math.sqrt(len(marks))
        for marks in (source.landmarks, target.landmarks)
    )
