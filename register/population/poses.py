"""Poses as (4, 4) float64 matrices. In 2-D they only shift along z."""

import torch
from torch import Tensor

from register.fitting.icp import Pose, best_affine, best_fitting
from register.fitting.options import Options
from register.fitting.scene import Frame
from register.shapes.measure import Measure

IDENTITY = torch.eye(4, dtype=torch.float64)


def homogeneous(pose: Pose) -> Tensor:
    matrix, dimension = IDENTITY.clone(), len(pose.shift)
    matrix[:dimension, :dimension], matrix[:dimension, 3] = pose.matrix, pose.shift
    return matrix


def unscaled(matrix: Tensor, dimension: int) -> Tensor:
    """Return the (D, D) linear part at unit volume: for a similarity, its rotation or mirror."""
    pose = Pose.of(matrix, dimension)
    return pose.matrix / pose.scale


def carried(frame: Frame, matrix: Tensor) -> Frame:
    """Return the frame of a shape that the matrix has moved."""
    centre = matrix[:3, :3] @ frame.centre + matrix[:3, 3]
    return Frame(centre, frame.size * Pose.of(matrix, frame.dimension).scale, frame.dimension)


def removable_part(before: Measure, after: Tensor, frame: Frame, options: Options) -> Tensor:
    """Return as much of a motion within the frame as the alignment should remove: Procrustes."""
    if options.align == "none":
        return IDENTITY
    one = IDENTITY[0, 0]
    pose = best_fitting(before.points, after, before.weights, one, None if scales(options) else one)
    if options.align == "affine":
        pose = best_affine(before.points, after, before.weights, pose)
    return frame.to_user @ homogeneous(pose) @ frame.to_user.inverse()


def scales(options: Options) -> bool:
    """Tell whether the alignment removes scale. The size of a part says nothing about it."""
    similar = options.align == "similarity" or options.any_pose
    return options.align == "affine" or (similar and not options.partial)


def mean_pose(matrices: Tensor, frame: Frame) -> Tensor:
    """Average (N, 4, 4) poses of a shape in the frame. The result mirrors if most of them do."""
    dimension = frame.dimension
    linear = matrices[:, :dimension, :dimension]
    left, factors, axes = torch.linalg.svd(linear)  # each is a rotation after a stretch
    stretch = torch.matrix_exp((axes.mT @ (factors.log()[..., None] * axes)).mean(0))
    u, _, vh = torch.linalg.svd((left @ axes).mean(0))
    u[:, -1] *= (u @ vh).det().sign() * (-1 if linear.det().sign().sum() < 0 else 1)
    mean = IDENTITY.clone()
    mean[:dimension, :dimension] = u @ vh @ stretch
    mean[:3, 3] = matrices[:, :3, 3].mean(0) + (matrices.mean(0) - mean)[:3, :3] @ frame.centre
    return mean
