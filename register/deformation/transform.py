"""The result of a fit as a map of space."""

import os
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from register import engine
from register.deformation import archive
from register.deformation.geodesic import Geodesic
from register.deformation.shooting import Flow, jacobian_through
from register.errors import OptionError, ShapeError
from register.shapes.adapters import as_shape, like
from register.shapes.measure import unit
from register.shapes.shape import NORMALS, Shape


@dataclass(frozen=True, eq=False)
class Transform:
    """An affine alignment followed by a chain of geodesics.

    Attributes
    ----------
    alignment : (4, 4) homogeneous matrix, from the source's frame to the target's
    centre, size : the geodesics act on (x − centre) / size, or, in 2-D, on its x and y alone
    geodesics : applied in order
    durations : each geodesic's share of the time from 0 to 1
    inverted : whether this is the inverse of the map above
    """

    alignment: Tensor
    centre: Tensor
    size: float
    geodesics: tuple[Geodesic, ...]
    durations: tuple[float, ...]
    inverted: bool = False

    def __call__(self, shape: Any, time: float = 1.0) -> Any:
        """Move an array, tensor, Shape, or PyVista or trimesh object, and return one of its kind.

        Time 0 is the alignment alone and time 1 the whole map. Tensors keep their gradients.
        """
        if not isinstance(shape, Tensor):
            return like(shape, self._move_shape(as_shape(shape), time))
        points = shape if shape.is_floating_point() else shape.to(torch.get_default_dtype())
        flows = self._flows(points, time)
        return engine.in_order(lambda chunk: self._move(chunk, flows), points)

    def inverse(self) -> "Transform":
        """Return the map that undoes this one, at every time."""
        return replace(self, inverted=not self.inverted)

    @property
    def dimension(self) -> int:
        return self.geodesics[0].control_points.shape[1]

    @torch.no_grad()
    def jacobian(self, points: Tensor, time: float = 1.0) -> Tensor:
        """Return the derivative of the whole map at (N, D) points, (N, D, D)."""
        if self.inverted:
            return torch.linalg.inv(self.inverse().jacobian(self(points, time), time))
        flows = self._flows(points, time)
        return engine.in_order(lambda chunk: self._jacobian(chunk, flows), points)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a NumPy archive that needs no other file."""
        archive.write(path, vars(self))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Transform":
        return cls(**archive.read(path))

    def _flows(self, points: Tensor, time: float) -> list[Flow]:
        if points.ndim != 2 or points.shape[1] not in (self.dimension, 3):
            raise ShapeError(
                f"a {self.dimension}-D transform cannot move points of shape {tuple(points.shape)}"
            )
        if not 0 <= time <= 1:
            raise OptionError(f"time must be between 0 and 1, not {time}")
        working = points.new_empty(0, dtype=torch.promote_types(points.dtype, torch.float32))
        starts = accumulate(self.durations, initial=0.0)
        return [
            geodesic.flow(working, 1.0 if time == 1 else min(max((time - start) / duration, 0), 1))
            for geodesic, start, duration in zip(
                self.geodesics, starts, self.durations, strict=False
            )
        ]

    def _frames(self, device: torch.device) -> tuple[Tensor, Tensor]:
        """Return the matrices from the source's frame to the unit one, and on to the target's."""
        to_target = frame_matrix(self.centre, self.size)
        return torch.linalg.solve(to_target, self.alignment).to(device), to_target.to(device)

    def _move(self, points: Tensor, flows: list[Flow]) -> Tensor:
        enter, leave = self._frames(points.device)
        if self.inverted:
            enter, leave = leave.inverse(), enter.inverse()
        whole = _affine(enter, points)
        x = whole[:, : self.dimension].to(flows[0].states)
        for flow in reversed(flows) if self.inverted else flows:
            x = flow.pull(x) if self.inverted else flow.push(x)
        whole = torch.cat([x, whole[:, self.dimension :]], dim=1)
        return _affine(leave, whole)[:, : points.shape[1]].to(points.dtype)

    def _jacobian(self, points: Tensor, flows: list[Flow]) -> Tensor:
        used, given = self.dimension, points.shape[1]
        x = _affine(self._frames(points.device)[0], points)[:, :used].to(flows[0].states)
        whole = torch.eye(3).to(x).repeat(len(x), 1, 1)
        whole[:, :used, :used] = jacobian_through(flows, x)[1]
        return (whole @ self.alignment[:3, :3].to(x))[:, :given, :given]

    @torch.no_grad()
    def _move_shape(self, shape: Shape, time: float) -> Shape:
        points, fields = torch.from_numpy(shape.points), dict(shape.fields)
        if NORMALS in fields and fields[NORMALS].shape == shape.points.shape:
            # Normals are covectors: they move by the inverse transpose of the Jacobian.
            normals = torch.from_numpy(fields[NORMALS].astype(np.float64))
            turned = unit(torch.linalg.solve(self.jacobian(points, time).mT, normals))
            fields[NORMALS] = turned.numpy().astype(np.result_type(fields[NORMALS], np.float32))
        return replace(shape, points=self(points, time).numpy(), fields=fields)


def frame_matrix(centre: Tensor, size: float) -> Tensor:
    """Return the (4, 4) matrix that undoes x ↦ (x − centre) / size."""
    matrix = torch.diag(centre.new_tensor([size] * 3 + [1]))
    matrix[:3, 3] = centre
    return matrix


def _affine(matrix: Tensor, points: Tensor) -> Tensor:
    """Apply a (4, 4) matrix in float64, as far origins need; 2-D points lie at z = 0."""
    return points.double() @ matrix[:3, : points.shape[1]].T + matrix[:3, 3]
