"""Symmetric iterative closest points, on many starting poses at once."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from register import engine
from register.fitting.scene import Scene
from register.shapes.measure import Measure
from register.shapes.sampling import Pooling

SAMPLES = 400
NORMAL_LENGTH = 0.1  # closest points are found among (x, 0.1 n)
SOFTNESS = 0.015  # matches are blurred over about half the samples' spacing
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

    @classmethod
    def of(cls, source: Scene, target: Scene) -> "Clouds":
        normals = all(support.outward for support in source.objects + target.objects)
        return cls(_sampled(source, normals), _sampled(target, normals))


def _sampled(scene: Scene, normals: bool) -> Measure:
    parts = []
    for index, (support, share) in enumerate(zip(scene.objects, scene.shares, strict=True)):
        samples = Pooling.of(support, 0.015, max(30, int(SAMPLES * share))).measure(support)
        labels = torch.full((len(samples.points), 1), OBJECT_GAP * index)
        directions = samples.directions if normals else samples.points[:, :0]
        parts.append((samples.points, share * samples.weights, directions, labels))
    points, weights, directions, labels = (torch.cat(part) for part in zip(*parts, strict=True))
    return Measure(points, weights, directions if normals else None, labels)


def icp(clouds: Clouds, poses: Pose, iterations: int, affine: bool = False) -> tuple[Pose, Tensor]:
    """Refine a batch of similarities; return them with their mean squared gaps, (B,)."""
    source, target = clouds.source, clouds.target
    weights = torch.cat([source.weights, target.weights]) / 2
    for iteration in range(iterations + 1):
        forward_gaps, on_target = _closest(source, poses, target)
        backward_gaps, on_source = _closest(target, poses.inverse(), source)
        if iteration == iterations:
            break
        x = torch.cat([source.points.expand_as(on_target), on_source], dim=1)
        y = torch.cat([on_target, target.points.expand_as(on_source)], dim=1)
        if affine:
            poses = _best_affine(x, y, weights, poses)
        else:
            poses = best_fitting(x, y, weights, handedness=poses.matrix.det().sign())
    return poses, torch.cat([forward_gaps, backward_gaps], dim=1) @ weights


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
    level = torch.zeros(len(places))
    matches = engine.plan_average(SOFTNESS**2, 2, queries.flatten(0, 1), places, level, places)[1]
    matches = matches.view_as(queries)
    return (matches - queries).square().sum(2), matches[:, :, : theirs.points.shape[1]]


def best_fitting(
    x: Any, y: Any, weights: Tensor | None = None, *, mirror: bool = False, handedness: Any = 1.0
) -> Pose:
    """Return the similarity from x to y, (…, N, D), with the same scale whichever way it is fitted.

    Its determinant has the sign `handedness`, or, with `mirror`, whichever fits best.
    """
    x, y, x_mean, y_mean, w = _about_means(x, y, weights)
    u, _, vh = torch.linalg.svd((w * y).mT @ x)
    if not mirror:
        u[..., -1] *= (handedness * (u @ vh).det().sign())[..., None]
    spread_x, spread_y = ((w * z.square()).sum((-2, -1), keepdim=True) for z in (x, y))
    matrix = u @ vh * (spread_y / spread_x).sqrt()
    return Pose(matrix, (y_mean - x_mean @ matrix.mT)[..., 0, :])


def _best_affine(x: Tensor, y: Tensor, weights: Tensor, previous: Pose) -> Pose:
    """Solve least squares, held slightly to the previous map, which settles flat directions."""
    x, y, x_mean, y_mean, w = _about_means(x, y, weights)
    ridge = 1e-4 * torch.eye(x.shape[-1]).to(x)
    matrix = ((w * y).mT @ x + previous.matrix @ ridge) @ ((w * x).mT @ x + ridge).inverse()
    return Pose(matrix, (y_mean - x_mean @ matrix.mT)[..., 0, :])


def _about_means(x: Tensor, y: Tensor, weights: Tensor | None) -> tuple[Tensor, ...]:
    w = (torch.ones(x.shape[-2]) if weights is None else weights).double()[..., None]
    w = w / w.sum(-2, keepdim=True)
    x_mean, y_mean = ((w * z).sum(-2, keepdim=True) for z in (x, y))
    return x - x_mean, y - y_mean, x_mean, y_mean, w


def principal_poses(clouds: Clouds, mirror: bool) -> Pose:
    """Return the identity, and each rotation that takes principal axes onto principal axes."""
    ours, theirs = (
        torch.linalg.eigh(side.points.T.double().cov(aweights=side.weights, correction=0))[1]
        for side in (clouds.source, clouds.target)
    )
    identity = torch.eye(len(ours), dtype=torch.float64)
    matrices = [identity]
    for order in itertools.permutations(range(len(ours))):
        for signs in itertools.product((1.0, -1.0), repeat=len(ours)):
            matrices.append((theirs[:, order] * identity.new_tensor(signs)) @ ours.T)
    kept = torch.stack([matrix for matrix in matrices if mirror or matrix.det() > 0])
    return Pose(kept, 0 * kept[:, 0])
