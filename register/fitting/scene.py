"""One side of a fit: its objects and landmarks, cleaned, in a centred frame of unit size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from register.deformation import Geodesic
from register.deformation.transform import frame_matrix
from register.errors import ShapeError
from register.shapes.adapters import in_space
from register.shapes.measure import Measure
from register.shapes.shape import Shape
from register.shapes.support import Support


@dataclass(frozen=True, eq=False)
class Scene:
    """Objects that move together, with each one's share of the whole mass."""

    objects: tuple[Support, ...]
    shares: tuple[float, ...]
    landmarks: Tensor | None

    @property
    def measure(self) -> Measure:
        """All vertices of all objects."""
        weights = [s * o.masses for s, o in zip(self.shares, self.objects, strict=True)]
        return Measure(torch.cat([o.points for o in self.objects]), torch.cat(weights))

    def moved(self, move: Callable[[Tensor], Tensor]) -> "Scene":
        objects = tuple(o.moved_to(move(o.points)) for o in self.objects)
        landmarks = None if self.landmarks is None else move(self.landmarks).cpu()
        return replace(self, objects=objects, landmarks=landmarks)

    def after(self, *geodesics: Geodesic) -> "Scene":
        """Return the scene carried along each geodesic in turn, on that geodesic's device."""
        flows = [geodesic.flow(geodesic.momenta) for geodesic in geodesics]

        def push(points: Tensor) -> Tensor:
            for flow in flows:
                points = flow.push(points.to(flow.states))
            return points

        return self.moved(push)


@dataclass(frozen=True, eq=False)
class Frame:
    """The coordinates (x − centre) / size, of which only the first `dimension` vary."""

    centre: Tensor  # (3,) float64
    size: float
    dimension: int

    def of(self, points: np.ndarray) -> Tensor:
        return ((torch.from_numpy(in_space(points)) - self.centre) / self.size)[:, : self.dimension]

    @property
    def to_user(self) -> Tensor:
        """The (4, 4) matrix back to the user's coordinates."""
        return frame_matrix(self.centre, self.size)


def centred(
    shapes: Sequence[Shape],
    features: Sequence[np.ndarray | None],
    landmarks: Shape | None,
    dimension: int,
    most_vertices: int,
) -> tuple[Scene, Frame]:
    """Return the shapes as a scene in a frame of its own, and that frame."""
    measures = [Measure.of(shape.with_points(in_space(shape.points))) for shape in shapes]
    if not all(m.size > 1e-12 * float(m.centroid.norm()) for m in measures):
        raise ShapeError("it has no extent: all of its mass is at one point")
    # Areas and lengths do not compare, so objects weigh by their size squared, whatever their kind.
    squares = np.array([measure.size**2 for measure in measures])
    shares = tuple((squares / squares.sum()).tolist())
    weights = [share * measure.weights for share, measure in zip(shares, measures, strict=True)]
    whole = Measure(torch.cat([measure.points for measure in measures]), torch.cat(weights))
    rough = Frame(whole.centroid, whole.size, dimension)
    objects = tuple(
        Support.of(shape.with_points(rough.of(shape.points).numpy()), values, most_vertices)
        for shape, values in zip(shapes, features, strict=True)
    )
    scene = Scene(objects, shares, rough.of(landmarks.points).float() if landmarks else None)

    # Cleaning changes the masses, most of all on an uneven cloud.
    centroid, size = scene.measure.centroid, scene.measure.size
    centre = rough.centre + rough.size * torch.nn.functional.pad(centroid, (0, 3 - dimension))
    frame = Frame(centre, rough.size * size, dimension)
    return scene.moved(lambda points: ((points - centroid) / size).float()), frame
