"""The result of a fit as a map of space."""

import os
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from register.deformation import archive
from register.deformation.geodesic import Geodesic
from register.deformation.leg import Leg, affine, derivative_through, move_through
from register.errors import OptionError, ShapeError, needing_memory
from register.shapes.adapters import as_shape, like
from register.shapes.measure import unit
from register.shapes.shape import NORMALS, Frame, Origin, Origins, Shape, origin_shift


@dataclass(frozen=True, eq=False)
class Transform:
    """An affine alignment followed by a chain of geodesics.

    Attributes
    ----------
    alignment : (4, 4) homogeneous matrix, from the source's coordinates to the target's
    centre, size : the geodesics act on (x − centre) / size, or, in 2-D, on its x and y alone
    geodesics : applied in order
    durations : each geodesic's share of the time from 0 to 1
    inverted : whether this is the inverse of the map above
    frames : the anatomical axes of the source's and the target's coordinates, if they are known
    following : in a composition, the links after this first one, which the fields above describe
    origins : those of the source's and the target's coordinates, where their files state them
    """

    alignment: Tensor
    centre: Tensor
    size: float
    geodesics: tuple[Geodesic, ...]
    durations: tuple[float, ...]
    inverted: bool = False
    frames: tuple[Frame, Frame] | None = None
    following: tuple["Transform", ...] = ()
    origins: Origins = (None, None)

    @needing_memory("moving the points")
    def __call__(self, shape: Any, time: float = 1.0) -> Any:
        """Move an array, tensor, Shape, or PyVista or trimesh object, and return one of its kind.

        Time 0 is the alignment alone and time 1 the whole map. Tensors keep their gradients.
        What states no frame is taken to be in `source_frame`; all arrives in `target_frame`.
        """
        if isinstance(shape, Tensor):
            points = shape if shape.is_floating_point() else shape.to(torch.get_default_dtype())
            return move_through(self._legs(points, points.dtype, time), points)
        is_plain = type(shape) is np.ndarray and shape.dtype in ("f4", "f8") and shape.size > 0
        if not (is_plain and np.isfinite([shape.min(), shape.max()]).all()):
            return like(shape, self._move_shape(as_shape(shape), time))
        points = torch.from_numpy(np.require(shape, None, ["C", "W"]))  # spares a Shape's copies
        with torch.no_grad():
            return move_through(self._legs(points, torch.float64, time), points).numpy()

    @torch.no_grad()
    def jacobian(self, points: Any, time: float = 1.0) -> Any:
        """Return the derivative of the whole map at an (N, D) array or tensor, (N, D, D)."""
        if not isinstance(points, Tensor):
            return self.jacobian(torch.from_numpy(as_shape(points).points), time).numpy()
        return derivative_through(self._legs(points, points.dtype, time), points)

    def inverse(self) -> "Transform":
        """Return the map that undoes this one, at every time."""
        return _joined([replace(link, inverted=not link.inverted) for link in self.links[::-1]])

    def then(self, other: "Transform") -> "Transform":
        """Return this map followed by another. Each of them runs up to the time that is asked."""
        between = self.target_frame or other.source_frame  # unknown frames are the partner's
        shared = between and (between, between)
        links = self.links + other.links
        return _joined([replace(link, frames=link.frames or shared) for link in links])

    @property
    def links(self) -> tuple["Transform", ...]:
        """The single transforms that this one is composed of, in their order."""
        return replace(self, following=()), *self.following

    @property
    def source_frame(self) -> Frame | None:
        """The frame of the coordinates that this map takes."""
        return self.frames[self.inverted] if self.frames else None

    @property
    def target_frame(self) -> Frame | None:
        """The frame of the coordinates that this map gives."""
        return self.inverse().source_frame

    @property
    def source_origin(self) -> Origin | None:
        return self.origins[self.inverted]

    @property
    def target_origin(self) -> Origin | None:
        return self.inverse().source_origin

    @property
    def dimension(self) -> int:
        return max(link.geodesics[0].control_points.shape[1] for link in self.links)

    @property
    def region(self) -> Tensor:
        """Points, (C, 3), spread over the shapes that the first link was fitted to take."""
        first = self.links[0]
        to_target = frame_matrix(self.centre, self.size)
        aligned = affine(to_target, self.geodesics[0].control_points.detach().cpu())
        source = affine(self.alignment.inverse(), aligned)
        return first.inverse()(source) if self.inverted else source

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a NumPy archive that needs no other file."""
        archive.write(path, [vars(link) for link in self.links])

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Transform":
        return _joined([cls(**fields) for fields in archive.read(path)])

    def _legs(self, points: Tensor, dtype: torch.dtype, time: float) -> list[Leg]:
        if points.ndim != 2 or points.shape[1] not in (self.dimension, 3):
            raise ShapeError(
                f"a {self.dimension}-D transform cannot move points of shape {tuple(points.shape)}"
            )
        if not (hasattr(time, "__float__") and 0 <= time <= 1):
            raise OptionError(f"time must be between 0 and 1, not {time!r}")
        working = points.new_empty(0, dtype=torch.promote_types(dtype, torch.float32))
        legs, frame, origin = [], self.source_frame, self.source_origin
        for link in self.links:
            leg = link._leg(working, time)
            turn = conversion(frame, link.source_frame, (origin, link.source_origin))
            legs.append(replace(leg, enter=leg.enter @ turn.to(points.device)))
            frame, origin = link.target_frame, link.target_origin
        return legs

    def _leg(self, working: Tensor, time: float) -> Leg:
        starts = accumulate(self.durations, initial=0.0)
        flows = [
            geodesic.flow(working, 1.0 if time == 1 else min(max((time - start) / duration, 0), 1))
            for geodesic, start, duration in zip(
                self.geodesics, starts, self.durations, strict=False
            )
        ]
        to_target = frame_matrix(self.centre, self.size)
        enter = torch.linalg.solve(to_target, self.alignment)
        leg = Leg(enter.to(working.device), flows, to_target.to(working.device))
        return leg.inverse() if self.inverted else leg

    @torch.no_grad()
    def _move_shape(self, shape: Shape, time: float) -> Shape:
        if shape.frame:
            shape = shape.in_frame(self.source_frame).from_origin(self.source_origin)
        points, fields = torch.from_numpy(shape.points), dict(shape.fields)
        if NORMALS in fields and fields[NORMALS].shape == shape.points.shape:
            # Normals are covectors: they move by the inverse transpose of the Jacobian.
            normals = torch.from_numpy(fields[NORMALS].astype(np.float64))
            turned = unit(torch.linalg.solve(self.jacobian(points, time).mT, normals))
            fields[NORMALS] = turned.numpy().astype(np.result_type(fields[NORMALS], np.float32))
        moved, frame = self(points, time).numpy(), self.target_frame or shape.frame
        return replace(shape, points=moved, fields=fields, frame=frame, origin=self.target_origin)


def frame_matrix(centre: Tensor, size: float) -> Tensor:
    """Return the (4, 4) matrix that undoes x ↦ (x − centre) / size."""
    matrix = torch.diag(centre.new_tensor([size] * 3 + [1]))
    matrix[:3, 3] = centre
    return matrix


def conversion(
    given: Frame | None, wanted: Frame | None, origins: Origins = (None, None)
) -> Tensor:
    """Return the (4, 4) matrix between two frames: a half turn about z, and a change of origin."""
    sign = -1 if given and wanted and given != wanted else 1
    matrix = torch.diag(torch.tensor([sign, sign, 1, 1], dtype=torch.float64))
    matrix[:3, 3] = torch.from_numpy(origin_shift(*origins, wanted or given))
    return matrix


def _joined(links: list[Transform]) -> Transform:
    return replace(links[0], following=tuple(links[1:]))
