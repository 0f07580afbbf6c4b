"""A shape as the user stores it: vertices in their own order, with cells and fields."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from register.errors import ShapeError

NORMALS = "Normals"  # the point field that turns with the shape when it is deformed
Frame = Literal["LPS", "RAS"]
Origin = tuple[float, ...]  # where the zero of some coordinates lies in the scanner's RAS
Origins = tuple[Origin | None, Origin | None]  # of a source and a target
SCANNER: Origin = (0.0, 0.0, 0.0)


@dataclass(frozen=True, eq=False)
class Shape:
    """A surface, a set of curves or a point cloud, in 2-D or 3-D.

    Attributes
    ----------
    points : (N, 2) or (N, 3) float64
    triangles : (T, 3) indices into `points`; polygons count as their triangles
    segments : (S, 2) indices into `points`
    weights : (N,) or None
        The mass of each point of a cloud, or the density at each vertex of a mesh or curve.
    fields : arrays with one row per point, by name
    dataset : the PyVista dataset that the shape came from, if any
        Only writers look at it, to give back the polygons and cell fields that they were given.
    frame : the anatomical axes that the file states, if any
    extras : what else the file held, such as materials or a header, for its own format's writer
        Like `dataset`, it is dropped from a copy that has other cells or another count of points.
    origin : the scanner's own, or FreeSurfer's `c_ras`, if the file says which
    """

    points: np.ndarray
    triangles: np.ndarray = field(default_factory=lambda: np.empty((0, 3), np.int64))
    segments: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.int64))
    weights: np.ndarray | None = None
    fields: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    dataset: Any = field(default=None, repr=False)
    frame: Frame | None = None
    extras: Any = field(default=None, repr=False)
    origin: Origin | None = None
    _kept_for: tuple[Any, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        points = _checked_points(self.points)
        count = len(points)
        object.__setattr__(self, "points", points)
        object.__setattr__(self, "triangles", _checked_cells(self.triangles, "triangle", 3, count))
        object.__setattr__(self, "segments", _checked_cells(self.segments, "segment", 2, count))
        if self.weights is not None:
            object.__setattr__(self, "weights", _checked_weights(self.weights, count))
        layout: tuple[Any, ...] = (count, self.triangles, self.segments)
        pairs = zip(layout, self._kept_for, strict=False)
        if not all(now is then or np.array_equal(now, then) for now, then in pairs):
            object.__setattr__(self, "dataset", None)
            object.__setattr__(self, "extras", None)
        object.__setattr__(self, "_kept_for", layout)

    @property
    def dimension(self) -> int:
        return self.points.shape[1]

    @property
    def kind(self) -> Literal["surface", "curves", "points"]:
        if len(self.triangles):
            return "surface"
        return "curves" if len(self.segments) else "points"

    @property
    def cells(self) -> np.ndarray:
        """The simplices that carry the mass: (T, 3), else (S, 2), else each point, (N, 1)."""
        if self.kind == "points":
            return np.arange(len(self.points))[:, None]
        return self.triangles if self.kind == "surface" else self.segments

    def with_points(self, points: np.ndarray) -> "Shape":
        """Return the same shape with its vertices somewhere else."""
        return replace(self, points=points)

    def in_frame(self, frame: Frame | None) -> "Shape":
        """Return the same shape stated in another frame. One that states none is already there."""
        if frame is None or self.frame in (None, frame):
            return replace(self, frame=self.frame or frame)
        half_turn, fields = np.array([-1, -1, 1], np.int8), dict(self.fields)
        if NORMALS in fields and fields[NORMALS].shape[1:] in ((2,), (3,)):
            fields[NORMALS] = fields[NORMALS] * half_turn[: fields[NORMALS].shape[1]]
        points = self.points * half_turn[: self.dimension]
        return replace(self, points=points, fields=fields, frame=frame)

    def from_origin(self, origin: Origin | None) -> "Shape":
        """Return the same shape measured from another origin, as `in_frame` does for its axes."""
        if origin is None or origin == self.origin:
            return self
        shift = origin_shift(self.origin, origin, self.frame)[: self.dimension]
        return replace(self, points=self.points + shift, origin=origin)

    def weighted_by(self, name: str) -> "Shape":
        """Return the same shape with one of its point fields as weights."""
        return replace(self, weights=self.numbers(name))

    def numbers(self, name: str) -> np.ndarray:
        """Return a point field that holds finite numbers."""
        if name not in self.fields:
            known = ", ".join(self.fields) or "none"
            raise ShapeError(f"there is no point field {name!r} (fields: {known})")
        values = _numbers(self.fields[name], f"the point field {name!r}")
        if not np.isfinite(values).all():
            raise ShapeError(f"the point field {name!r} has a value that is not finite")
        return values


def origin_shift(given: Origin | None, wanted: Origin | None, frame: Frame | None) -> np.ndarray:
    """Return what to add to coordinates in `frame`: nothing, unless both origins are known."""
    if given is None or wanted is None:
        return np.zeros(3)
    return np.subtract(given, wanted) * ([-1, -1, 1] if frame == "LPS" else 1)


def _numbers(values: Any, name: str) -> np.ndarray:
    try:
        if np.iscomplexobj(values):
            raise TypeError
        with np.errstate(invalid="ignore"):  # a signalling NaN, which is refused like any other
            return np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError):
        raise ShapeError(f"{name} must be an array of numbers") from None


def _checked_points(values: Any) -> np.ndarray:
    points = _numbers(values, "points")
    if points.size == 0:
        raise ShapeError("there are no points")
    if points.ndim != 2 or points.shape[1] not in (2, 3):
        raise ShapeError(f"points must have shape (N, 2) or (N, 3), not {points.shape}")
    if not np.isfinite(points).all():
        raise ShapeError(f"vertex {np.isfinite(points).all(axis=1).argmin()} is not finite")
    return points


def _checked_cells(values: Any, name: str, corners: int, count: int) -> np.ndarray:
    cells = np.asarray(values)
    if cells.size == 0:
        return np.empty((0, corners), np.int64)
    if cells.ndim != 2 or cells.shape[1] != corners or cells.dtype.kind not in "iu":
        raise ShapeError(f"{name}s must be whole numbers of shape (N, {corners})")
    if cells.min() < 0 or cells.max() >= count:
        row, corner = np.argwhere((cells < 0) | (cells >= count))[0]
        raise ShapeError(f"{name} {row} uses vertex {cells[row, corner]}, but there are {count}")
    return np.ascontiguousarray(cells, np.int64)


def _checked_weights(values: Any, count: int) -> np.ndarray:
    weights = _numbers(values, "weights")
    if weights.shape not in ((count,), (count, 1)):
        raise ShapeError(f"{count} points need one weight each, not shape {weights.shape}")
    usable = np.isfinite(weights) & (weights >= 0)
    if not usable.all():
        raise ShapeError(f"weight {usable.argmin()} is negative or not finite")
    if not weights.any():
        raise ShapeError("every weight is zero")
    return weights.ravel()
