"""Symmetric iterative closest points, on many starting poses at once."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from register import engine
from register.fitting.scene import Scene
from register.shapes.measure import Measure
from register.shapes.orientation import BOWL, SHEET
from register.shapes.sampling import Pooling
from register.shapes.support import Support

Freedom = Literal["rigid", "similarity", "affine"]

SAMPLES = 400
THINNING = 4
SETTLED = 3e-4  # the largest change in an entry of a pose at which iterating stops
NORMAL_LENGTH = 0.1  # closest points are found among (x, 0.1 n)
SOFTNESS = 0.015  # matches are blurred over about half the samples' spacing
MOST_ANISOTROPY = 10.0  # onto a flat target, the best affine map would have no inverse
OBJECT_GAP = 1.0  # one more coordinate keeps each object to its own partner


@dataclass(frozen=True, eq=False)
class Pose:
    """x ↦ matrix x + shift, or a batch of such maps."""

    matrix: Tensor  # (…, D, D)
    shift: Tensor  # (…, D)

    @classmethod
    def of(cls, homogeneous: Tensor, dimension: int) -> "Pose":
        part = homogeneous[:dimension].clone()
        return cls(part[:, :dimension], part[:, -1])

    def __call__(self, points: Tensor) -> Tensor:
        return points.to(self.matrix) @ self.matrix.mT + self.shift[..., None, :]

    def __getitem__(self, index: Any) -> "Pose":
        return Pose(self.matrix[index], self.shift[index])

    def batched(self) -> "Pose":
        return self[None]

    def inverse(self) -> "Pose":
        matrix = self.matrix.inverse()
        return Pose(matrix, -(matrix @ self.shift[..., None])[..., 0])

    @property
    def mirrors(self) -> bool:
        return bool(self.matrix.det() < 0)

    @property
    def scale(self) -> float:
        return float(self.matrix.det().abs() ** (1 / len(self.shift)))

    @property
    def degrees(self) -> float:
        """The angle of the nearest rotation; a mirror's is that of its turn about its own axis."""
        u, _, vh = torch.linalg.svd(self.matrix)
        turn = (u @ vh).trace() - (len(self.shift) - 2) * (-1 if self.mirrors else 1)
        return math.degrees(math.acos(float((turn / 2).clamp(-1, 1))))


@dataclass(frozen=True, eq=False)
class Clouds:
    """A few samples of each side. Their `features` tell the objects apart."""

    source: Measure
    target: Measure
    partial: bool  # only the target's samples look for matches

    @classmethod
    def of(cls, source: Scene, target: Scene, partial: bool) -> "Clouds":
        normals = all(map(_has_an_outside, source.objects + target.objects))
        return cls(_sampled(source, normals), _sampled(target, normals), partial)


def _has_an_outside(support: Support) -> bool:
    """A flat sheet or a saddle has none, so its normals may oppose those of its twin."""
    if not support.outward or (normals := support.directions) is None:
        return False
    whole = Measure(support.points, support.masses)
    depth = support.masses @ ((support.points - whole.centroid.float()) * normals).sum(1)
    return bool((support.masses @ normals).norm() < SHEET or depth.abs() > BOWL * whole.size / 2)


def _sampled(scene: Scene, normals: bool) -> Measure:
    parts = []
    for index, (support, share) in enumerate(zip(scene.objects, scene.shares, strict=True)):
        samples = Pooling.of(support, 0.015, max(30, int(SAMPLES * share))).measure(support)
        labels = samples.points.new_full((len(samples.points), 1), OBJECT_GAP * index)
        directions = samples.directions if normals else samples.points[:, :0]
        parts.append((samples.points, share * samples.weights, directions, labels))
    points, weights, directions, labels = (torch.cat(part) for part in zip(*parts, strict=True))
    return Measure(points, weights, directions if normals else None, labels)


def icp(
    clouds: Clouds,
    poses: Pose,
    iterations: int,
    freedom: Freedom = "similarity",
    *,
    rough: bool = False,
) -> tuple[Pose, Tensor]:
    """Refine a batch of poses; return them with their mean squared gaps, (B,).

    If `rough`, only one sample in a few looks for its match.
    """
    source, target = (_thinned(side) if rough else side for side in (clouds.source, clouds.target))
    moved = math.inf
    for iteration in range(iterations + 1):
        gaps, x = _closest(target, poses.inverse(), clouds.source)
        y, weights = target.points.expand_as(x), target.weights
        if not clouds.partial:
            more_gaps, more_y = _closest(source, poses, clouds.target)
            x = torch.cat([x, source.points.expand_as(more_y)], dim=1)
            gaps, y = torch.cat([gaps, more_gaps], dim=1), torch.cat([y, more_y], dim=1)
            weights = torch.cat([weights, source.weights]) / 2
        if iteration == iterations or moved < SETTLED:
            break
        before = poses
        if freedom == "affine":
            poses = best_affine(x, y, weights, poses)
        else:
            volume = poses.matrix.det()
            scale = volume.abs() ** (1 / x.shape[2]) if freedom == "rigid" else None
            poses = best_fitting(x, y, weights, volume.sign(), scale)
        changes = poses.matrix - before.matrix, poses.shift - before.shift
        moved = max(float(change.abs().max()) for change in changes)
    return poses, gaps @ weights


def _thinned(samples: Measure) -> Measure:
    parts = {name: part[::THINNING] for name, part in vars(samples).items() if part is not None}
    return Measure(**parts | {"weights": parts["weights"] / parts["weights"].sum()})


def _closest(ours: Measure, poses: Pose, theirs: Measure) -> tuple[Tensor, Tensor]:
    """Return squared gaps (B, N) and matches (B, N, D) for our samples under each pose."""
    assert ours.features is not None and theirs.features is not None
    x = [poses(ours.points).float(), ours.features.expand(len(poses.shift), -1, -1)]
    y = [theirs.points, theirs.features]
    if ours.directions is not None and theirs.directions is not None:
        turned = ours.directions @ poses.matrix.inverse().float()
        x.append(NORMAL_LENGTH * torch.nn.functional.normalize(turned, dim=2))
        y.append(NORMAL_LENGTH * theirs.directions)
    queries, places = torch.cat(x, dim=2), torch.cat(y, dim=1)
    level = places.new_zeros(len(places))
    matches = engine.plan_average(SOFTNESS**2, 2, queries.flatten(0, 1), places, level, places)[1]
    matches = matches.view_as(queries)
    return (matches - queries).square().sum(2), matches[:, :, : theirs.points.shape[1]]


def best_fitting(
    x: Tensor, y: Tensor, weights: Tensor, handedness: Tensor, scale: Tensor | None = None
) -> Pose:
    """Return the similarity from x to y, (…, N, D), whose determinant has the sign `handedness`.

    With no scale it matches the spreads, which, unlike least squares, does not shrink the source
    when the matches are poor.
    """
    x, y, x_mean, y_mean, w = _about_means(x, y, weights)
    u, _, vh = torch.linalg.svd((w * y).mT @ x)
    u[..., -1] *= (handedness * (u @ vh).det().sign())[..., None]
    if scale is None:
        spread_x, spread_y = ((w * z.square()).sum((-2, -1)) + 1e-12 for z in (x, y))
        scale = (spread_y / spread_x).sqrt()
    matrix = u @ vh * scale[..., None, None]
    return Pose(matrix, (y_mean - x_mean @ matrix.mT)[..., 0, :])


def best_affine(x: Tensor, y: Tensor, weights: Tensor, previous: Pose) -> Pose:
    """Solve least squares, held slightly to the previous map, which settles flat directions."""
    x, y, x_mean, y_mean, w = _about_means(x, y, weights)
    ridge = 1e-4 * torch.eye(x.shape[-1]).to(x)
    matrix = ((w * y).mT @ x + previous.matrix @ ridge) @ ((w * x).mT @ x + ridge).inverse()
    if not torch.linalg.cond(matrix).max() < MOST_ANISOTROPY:
        return previous
    return Pose(matrix, (y_mean - x_mean @ matrix.mT)[..., 0, :])


def _about_means(x: Tensor, y: Tensor, weights: Tensor) -> tuple[Tensor, ...]:
    w = (weights / weights.sum()).double()[:, None]
    x_mean, y_mean = ((w * z).sum(-2, keepdim=True) for z in (x, y))
    return x - x_mean, y - y_mean, x_mean, y_mean, w
