"""A shape with control points, on which momenta of different subjects can be compared."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from register import engine
from register.deformation import Geodesic, Transform
from register.deformation.transform import conversion
from register.errors import OptionError
from register.fitting.checks import stated_frame, stated_origin
from register.fitting.icp import Pose
from register.fitting.scene import Frame
from register.fitting.time_steps import accurate, stable
from register.population.poses import IDENTITY, carried, unscaled
from register.shapes.adapters import in_space
from register.shapes.sampling import spread_over
from register.shapes.shape import Frame as Anatomical
from register.shapes.shape import Origin, Shape

FEWEST_STEPS = 2  # most subjects lie near their template; steps are added for those that do not
FARTHEST = 10.0  # a kernel norm, over the size
RIDGE = 1e-4


class Place(NamedTuple):
    """The anatomical axes and the origin of some coordinates, where their files state them."""

    frame: Anatomical | None
    origin: Origin | None

    @classmethod
    def of(cls, *shapes: Shape) -> "Place":
        return cls(stated_frame(*shapes), stated_origin(*shapes))

    def to(self, other: "Place") -> Tensor:
        """Return the (4, 4) matrix from these coordinates to the other's."""
        return conversion(self.frame, other.frame, (self.origin, other.origin))


UNSTATED = Place(None, None)


@dataclass(frozen=True, eq=False)
class Template:
    """Objects that deform together. Control points, widths and momenta are in the unit `frame`.

    A pose is a (4, 4) similarity or affine map from the template's coordinates to a subject's.
    """

    objects: tuple[Shape, ...]
    frame: Frame
    control_points: Tensor  # (C, D) float64
    widths: tuple[float, ...]
    weights: tuple[float, ...]

    @property
    def kernel(self) -> engine.Kernel:
        return engine.gaussian(self.widths, self.weights)

    @property
    def kernel_matrix(self) -> Tensor:
        return engine.kernel_matrix(self.kernel, self.control_points)

    def geodesic(self, momenta: Tensor, pose: Tensor = IDENTITY) -> Geodesic:
        """Return the geodesic of (C, D) momenta, moved along with the template."""
        q = self.control_points @ unscaled(pose, self.frame.dimension).T
        p = self.moved_momenta(momenta, pose)
        return Geodesic(q.float(), p.float(), self.widths, self.weights, FEWEST_STEPS)

    def moved_momenta(self, momenta: Tensor, pose: Tensor) -> Tensor:
        """Return the (…, C, D) momenta that do to the posed template what these do to this one."""
        linear = unscaled(pose, self.frame.dimension).T
        return self._mapped(momenta, self.control_points, linear)

    def momenta_of(self, geodesic: Geodesic, pose: Tensor) -> Tensor:
        """Undo `geodesic`."""
        linear = unscaled(pose, self.frame.dimension).T
        return self._mapped(geodesic.momenta.cpu(), self.control_points @ linear, linear.inverse())

    def _mapped(self, momenta: Tensor, q: Tensor, linear: Tensor) -> Tensor:
        """Map the velocities at q: K(qA) p′ = K(q) p A. A rotation leaves K as it is."""
        turned = momenta.to(linear) @ linear
        if torch.linalg.cond(linear) < 1 + 1e-5:
            return turned
        ridge = RIDGE * torch.eye(len(q))
        before, after = (engine.kernel_matrix(self.kernel, x) + ridge for x in (q, q @ linear))
        return torch.linalg.solve(after, before) @ turned

    @property
    def place(self) -> Place:
        return Place.of(*self.objects)

    def transform(
        self,
        momenta: Tensor,
        pose: Tensor = IDENTITY,
        steps: int | None = None,
        into: Place | None = None,
    ) -> Transform:
        """Return the map that poses the template, shoots it, and converts it `into` a place."""
        ours, theirs = self.place, into or self.place
        pose = ours.to(theirs) @ pose
        geodesic, frame = self.geodesic(momenta, pose), carried(self.frame, pose)
        geodesic = replace(geodesic, steps=steps) if steps else _in_enough_steps(geodesic)
        frames = ours.frame and (ours.frame, theirs.frame or ours.frame)
        transform = Transform(pose, frame.centre, frame.size, (geodesic,), (1.0,), frames=frames)
        return replace(transform, origins=(ours.origin, theirs.origin))

    def shapes(self, momenta: Tensor) -> list[Shape]:
        return list(map(self.transform(momenta), self.objects))

    def movement(self, moved: Sequence[Shape]) -> float:
        """Return how far the vertices of moved objects have gone on average, over the size."""
        gaps = [
            torch.from_numpy(in_space(after.points) - in_space(before.points)).norm(dim=1)
            for before, after in zip(self.objects, moved, strict=True)
        ]
        return float(torch.cat(gaps).mean()) / self.frame.size

    def some_vertices(self, most: int) -> Tensor:
        """Return vertices of all objects in the unit frame, (N, D)."""
        points = torch.cat([self.frame.of(shape.points) for shape in self.objects])
        return points[spread_over(len(points), most)]


def _in_enough_steps(geodesic: Geodesic) -> Geodesic:
    if 2 * geodesic.energy < FARTHEST**2:
        tamed = stable(geodesic, everywhere=True)
        if tamed.momenta is geodesic.momenta:
            return accurate([tamed], geodesic.control_points)[0][0]
    raise OptionError("that is too far from the mean shape for a smooth deformation to reach")


def posed(shape: Shape, matrix: Tensor) -> Shape:
    """Move a shape that has no normals. If that mirrors it, its faces still point outwards."""
    pose = Pose.of(matrix, shape.dimension)
    moved = shape.with_points(pose(torch.from_numpy(shape.points)).numpy())
    return replace(moved, triangles=shape.triangles[:, ::-1]) if pose.mirrors else moved
