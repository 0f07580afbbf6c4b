"""Where each source vertex lands on the target, and the target's fields carried back from there."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from register import engine, io
from register.atomic import replacing
from register.deformation import Transform
from register.errors import ShapeError, needing_memory
from register.shapes.adapters import in_space, like, to_dataset
from register.shapes.shape import NORMALS, Shape

DISTANCE = "transfer_distance"


@dataclass(frozen=True, eq=False)
class Correspondence:
    """One row for each source vertex: the closest point of the target to where it is moved.

    Attributes
    ----------
    points : (N, 3), in the coordinates of the target
    distances : (N,), from the moved vertex to that point
    vertices : (N, K), the corners of the target's triangle, segment or point there, nearest first
    weights : (N, K), which sum to one and make that point of those corners
    """

    points: np.ndarray
    distances: np.ndarray
    vertices: np.ndarray
    weights: np.ndarray

    def carry(self, values: np.ndarray) -> np.ndarray:
        """Bring back one row for each target vertex. Text and whole numbers are never blended."""
        values = np.asarray(values)
        if values.dtype.kind != "f" or not (values[np.isfinite(values)] % 1).any():
            return values[self.vertices[:, 0]]
        corners = values[self.vertices]
        corners[self.weights == 0] = 0  # a missing value there does not count
        return np.einsum("nk,nk...->n...", self.weights, corners).astype(values.dtype)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a CSV table. Vertices are counted from 0."""
        corners = range(self.vertices.shape[1])
        names = ["source_vertex", "target_vertex", "x", "y", "z", "distance"]
        names += [f"{name}_{k}" for name in ("corner", "weight") for k in corners]
        columns = np.arange(len(self.points)), self.vertices[:, 0], self.points, self.distances
        table = np.column_stack([*columns, self.vertices, self.weights])
        with replacing(path) as temporary:
            np.savetxt(temporary, table, "%.15g", ",", header=",".join(names), comments="")


@needing_memory("the correspondence")
def correspond(transform: Transform, source: Any, target: Any) -> Correspondence:
    """Move the source, and find the closest point of the target to each of its vertices."""
    source, target = io.load(source), io.load(target)
    ours = source.frame or transform.source_frame or target.frame
    moved = transform(Shape(source.points, frame=ours, origin=source.origin))
    moved = moved.in_frame(target.frame).from_origin(target.origin)
    x, y = in_space(moved.points), in_space(target.points)
    # The search is quick only if both sides come in a compact order.
    order, by_place = (
        engine.spatial_order(torch.from_numpy(points)).numpy()
        for points in (x, y[target.cells[:, 0]])
    )
    cells = target.cells[by_place]
    _, found, s, t = engine.nearest_cells(x[order], y, cells, 1)[order.argsort(), 0].T
    shares = {1: [np.ones_like(s)], 2: [1 - s - t, s + t], 3: [1 - s - t, s, t]}[cells.shape[1]]
    weights = np.column_stack(shares).clip(0, 1)
    ranks = np.argsort(-weights, axis=1, kind="stable")
    vertices = np.take_along_axis(cells[found.astype(int)], ranks, 1)
    weights = np.take_along_axis(weights, ranks, 1)
    points = np.einsum("nk,nkd->nd", weights, y[vertices])
    return Correspondence(points, np.linalg.norm(points - x, axis=1), vertices, weights)


def transfer(
    transform: Transform, source: Any, target: Any, fields: Iterable[str] | None = None
) -> Any:
    """Return the source, unmoved, with the target's point and cell fields at its vertices.

    All fields but normals come by default. One whose name is taken becomes `target_NAME`, and
    `transfer_distance` says how far from the target each vertex landed. Bare points give a Shape.
    """
    ours, theirs = io.load(source), io.load(target)
    on_cells = {} if theirs.dataset is None else dict(theirs.dataset.cell_data)
    known = [name for name in on_cells | theirs.fields if name != NORMALS]
    names = known if fields is None else [fields] if isinstance(fields, str) else list(fields)
    for name in set(names) - {*known}:
        raise ShapeError(f"the target has no field {name!r} (fields: {', '.join(known) or 'none'})")
    if not names:
        raise ShapeError("the target has no fields to carry")

    found = correspond(transform, ours, theirs)
    carried = {name: found.carry(theirs.fields[name]) for name in names if name in theirs.fields}
    if rest := [name for name in names if name not in carried]:
        cells = np.atleast_1d(to_dataset(theirs).find_closest_cell(found.points))
        carried |= {name: np.asarray(on_cells[name])[cells] for name in rest}
    merged = dict(ours.fields)
    for name, values in (carried | {DISTANCE: found.distances}).items():
        while name in merged:
            name = f"target_{name}"
        merged[name] = values
    is_bare = isinstance(source, np.ndarray | torch.Tensor | list | tuple)
    return like(ours if is_bare else source, replace(ours, fields=merged))
