"""A source and a target made ready to deform: checked, cleaned and aligned."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from register import engine
from register.errors import OptionError, ShapeError
from register.fitting.alignment import align
from register.fitting.checks import FLAT, shared_dimension
from register.fitting.icp import Pose
from register.fitting.options import Options
from register.fitting.scene import Frame, Scene, centred
from register.shapes.debris import without_debris
from register.shapes.orientation import SHEET
from register.shapes.shape import Shape
from register.shapes.support import Support

MOST_VERTICES = {"draft": 30_000, "standard": 100_000, "fine": 400_000}  # of each object


@dataclass(frozen=True, eq=False)
class Pair:
    """The aligned source and the target, both in the target's frame."""

    source: Scene
    target: Scene
    frame: Frame
    alignment: Tensor  # (4, 4), in the user's units

    @property
    def cloud_spacing(self) -> float | None:
        """The median gap between neighbours in the sparsest cloud, if any object is a cloud.

        A bundle of fibres counts as a dense cloud, since its fibres have no partners one by one.
        """
        objects = self.source.objects + self.target.objects
        clouds = [
            support.points.numpy() for support in objects if support.is_cloud or support.is_bundle
        ]
        gaps = [engine.nearest(x[:: 1 + len(x) // 2000], x, 2)[0][:, -1] for x in clouds]
        return max((float(np.median(gap)) for gap in gaps), default=None)


def candidate_pairs(
    sources: Sequence[Shape],
    targets: Sequence[Shape],
    landmarks: tuple[Shape, Shape] | None,
    options: Options,
) -> list[Pair]:
    """Return the pair under each alignment that is worth trying."""
    (source, own), (target, frame) = _scenes(sources, targets, landmarks, options)
    dimension, as_given = frame.dimension, torch.linalg.solve(frame.to_user, own.to_user)
    if dimension == 2 and options.align == "none" and as_given[2, 3].abs() > FLAT:
        raise OptionError("the shapes lie flat in different planes, which --align none keeps apart")

    def aligned(pose: Pose) -> Pair:
        matrix = as_given.clone()
        matrix[:3, 3] = 0  # flat shapes come into one plane
        matrix[:dimension, :dimension], matrix[:dimension, 3] = pose.matrix, pose.shift
        return _paired(source, pose, target, frame, frame.to_user @ matrix @ own.to_user.inverse())

    return [aligned(pose) for pose in align(source, target, Pose.of(as_given, dimension), options)]


def placed_pair(
    sources: Sequence[Shape],
    targets: Sequence[Shape],
    landmarks: tuple[Shape, Shape] | None,
    options: Options,
    alignment: Tensor,
    frame: Frame,
) -> Pair:
    """Return the pair under a known alignment, and in a frame that need not be the target's own."""
    (source, ours), (target, theirs) = _scenes(sources, targets, landmarks, options)
    if theirs.dimension != frame.dimension:
        raise ShapeError("2-D and 3-D do not mix: one shape is flat, and the other is not")
    source_pose, target_pose = (
        Pose.of(torch.linalg.solve(frame.to_user, matrix), frame.dimension)
        for matrix in (alignment @ ours.to_user, theirs.to_user)
    )
    target = target.moved(lambda points: target_pose(points).float())
    return _paired(source, source_pose, target, frame, alignment)


def _paired(source: Scene, pose: Pose, target: Scene, frame: Frame, alignment: Tensor) -> Pair:
    moved = source.moved(lambda points: pose(points).float())
    objects = (
        _facing(ours.inside_out() if ours.outward and pose.mirrors else ours, theirs)
        for ours, theirs in zip(moved.objects, target.objects, strict=True)
    )
    ours, theirs = zip(*map(_standardised, objects, target.objects), strict=True)
    return Pair(replace(moved, objects=ours), replace(target, objects=theirs), frame, alignment)


def _scenes(
    sources: Sequence[Shape],
    targets: Sequence[Shape],
    landmarks: tuple[Shape, Shape] | None,
    options: Options,
) -> list[tuple[Scene, Frame]]:
    dimension = shared_dimension(sources, targets, landmarks or ())
    marks = landmarks or (None, None)
    return engine.side_by_side(
        partial(_scene, "source", sources, marks[0], dimension, options),
        partial(_scene, "target", targets, marks[1], dimension, options),
    )


def _scene(
    name: str, shapes: Sequence[Shape], landmarks: Shape | None, dimension: int, options: Options
) -> tuple[Scene, Frame]:
    try:
        if options.weights is not None:
            shapes = [shape.weighted_by(options.weights) for shape in shapes]
        shapes = [without_debris(shape) for shape in shapes]
        features = [_features(shape, options.features) for shape in shapes]
        return centred(shapes, features, landmarks, dimension, MOST_VERTICES[options.quality])
    except ShapeError as error:
        raise ShapeError(f"the {name} cannot be fitted: {error}") from None


def _features(shape: Shape, names: Sequence[str]) -> np.ndarray | None:
    return np.column_stack([shape.numbers(name) for name in names]) if names else None


def _standardised(source: Support, target: Support) -> tuple[Support, Support]:
    """Measure features in their standard deviation over both shapes."""
    if source.features.shape[1] != target.features.shape[1]:
        raise ShapeError("the source's and the target's features differ in their number of columns")
    both = torch.cat([source.features, target.features])
    weights = torch.cat([source.masses, target.masses]) / 2
    mean = weights @ both
    spread = (weights @ (both - mean).square()).sqrt()
    spread = torch.where(spread > 1e-5 * mean.abs(), spread, torch.inf)  # constant: no feature
    ours, theirs = (replace(s, features=(s.features - mean) / spread) for s in (source, target))
    return ours, theirs


def _facing(source: Support, target: Support) -> Support:
    """Turn the source over if both are sheets, and their normals point opposite ways."""
    if source.outward and target.outward:
        ours, theirs = (side.masses @ side.directions for side in (source, target))  # type: ignore[operator]
        if min(ours.norm(), theirs.norm()) > SHEET and ours @ theirs < 0:
            return source.inside_out()
    return source
