"""A shape's geometry, freed from how it was saved."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from register import engine
from register.errors import ShapeError
from register.shapes.measure import cell_geometry, edges_of, onto_vertices, unit
from register.shapes.orientation import orient
from register.shapes.shape import Shape

LONGEST_EDGE = {2: 0.005, 3: 0.03}  # of segments and of triangles, relative to the size
MOST_REFINED_CELLS = 200_000
BUNDLE = 10
DENSITY_BANDWIDTH = 0.007
DENSITY_SAMPLES = 20_000


@dataclass(frozen=True, eq=False)
class Support:
    """Distinct vertices that all carry mass, joined by short, consistently wound cells.

    Vertices and cells are both in `spatial_order`, on which the speed of all that follows rests.

    Attributes
    ----------
    points : (N, D) float32 tensor on the CPU
    cells : (C, 3), (C, 2) or, for a cloud, (N, 1)
    masses : (N,), summing to one. They stay as they are when the points move.
    features : (N, F), where F may be zero
    outward : whether `directions` are normals whose sign means something
    """

    points: Tensor
    cells: Tensor
    masses: Tensor
    features: Tensor
    outward: bool

    @classmethod
    def of(
        cls, shape: Shape, features: np.ndarray | None = None, most: float = math.inf
    ) -> "Support":
        """Clean a shape that is centred and of a size near one.

        Beyond `most` vertices, those of a surface or a cloud merge with their close neighbours.
        """
        weights = np.ones(len(shape.points)) if shape.weights is None else shape.weights
        values = weights[:, None] if features is None else np.column_stack([weights, features])
        points, cells, values = _welded(shape, values, most)
        cells, outward = orient(points, cells)
        if shape.kind != "points":
            points, cells, values = _refined(points, cells, values)
        points, cells, values = _in_order(points, cells, values)
        if shape.kind == "points" and shape.weights is None:
            values[:, 0] = 1 / _crowding(points)
        vertices, simplices = torch.from_numpy(points), torch.from_numpy(cells)
        masses = onto_vertices(_geometry(vertices, simplices)[0], simplices, len(points))
        masses *= torch.from_numpy(values[:, 0])
        carried = torch.from_numpy(values[:, 1:]).float()
        return cls(vertices.float(), simplices, (masses / masses.sum()).float(), carried, outward)

    @property
    def is_cloud(self) -> bool:
        return self.cells.shape[1] == 1

    @property
    def is_bundle(self) -> bool:
        """Whether these are many open curves, each of which has one more vertex than segments."""
        return self.cells.shape[1] == 2 and len(self.points) - len(self.cells) >= BUNDLE

    @cached_property
    def directions(self) -> Tensor | None:
        """Unit normals or tangents at the vertices, as in `Measure`."""
        masses, directions = _geometry(self.points, self.cells)
        if directions is None:
            return None
        return unit(onto_vertices(masses[:, None] * directions, self.cells, len(self.points)))

    @property
    def areas(self) -> Tensor:
        """The vertices' areas or lengths where they are now."""
        return onto_vertices(_geometry(self.points, self.cells)[0], self.cells, len(self.points))

    def moved_to(self, points: Tensor) -> "Support":
        return replace(self, points=points.cpu())

    def inside_out(self) -> "Support":
        return replace(self, cells=self.cells.flip(1))


def _geometry(points: Tensor, cells: Tensor) -> tuple[Tensor, Tensor | None]:
    return cell_geometry(edges_of(points, cells))


def _welded(
    shape: Shape, values: np.ndarray, most: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Merge and sort vertices, and drop cells that are empty or repeated, and unused vertices.

    `values`, (N, 1 + F), holds each vertex's weight and features.
    """
    points = shape.points
    if len(points) > most and shape.kind != "curves":  # fibres that merged would be one no longer
        index = _clusters(points, most)
    else:
        points, index = _unique_rows(points)
    copies = np.bincount(index)

    def means(rows: np.ndarray) -> np.ndarray:
        return np.column_stack([np.bincount(index, column) / copies for column in rows.T])

    points, values = means(points) if points is shape.points else points, means(values)
    if shape.kind == "points":  # a cloud's weights are masses, which add; others are densities
        values[:, 0] *= copies
    cells = index.take(shape.cells)
    if shape.kind == "surface":  # most collapse, if vertices have merged
        a, b, c = cells.T
        cells = cells.compress((a != b) & (b != c) & (c != a), axis=0)
    distinct, which = _unique_rows(_sorted_corners(cells))
    chosen = np.empty(len(distinct), np.int64)
    chosen[which] = np.arange(len(cells))
    cells = cells.take(chosen, axis=0)
    masses = _geometry(torch.from_numpy(points), torch.from_numpy(cells))[0].numpy()
    cells = cells.compress((masses > 0) & (values[:, 0] > 0)[cells.T].any(axis=0), axis=0)
    if not len(cells):
        raise ShapeError("the shape has no mass: its cells have no area or length")
    used = np.bincount(cells.ravel(), minlength=len(points)) > 0
    return points[used], (np.cumsum(used) - 1)[cells], values[used]


def _clusters(points: np.ndarray, most: float) -> np.ndarray:
    """Return each point's cell in a grid that is just coarse enough to occupy at most `most`."""
    spacing = 0.6 / math.sqrt(most)  # about right for a compact surface of size one
    while True:
        occupied, index = _unique_rows(np.floor(points / spacing))
        if len(occupied) <= most:
            return index
        spacing *= 1.1 * math.sqrt(len(occupied) / most)


def _sorted_corners(cells: np.ndarray) -> np.ndarray:
    """Return the same row for the same one to three corners, in whatever order they come."""
    across = np.ascontiguousarray(cells.T)
    return np.stack([across.min(axis=0), across.max(axis=0), across.sum(axis=0)], axis=1)


def _unique_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows of 64-bit numbers, in the order of a hash, and each row's place."""
    keys = np.zeros(len(rows), np.uint64)
    for column in rows.T:  # adding zero turns −0 into 0
        keys = (keys ^ (column + 0).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(29)
    order = keys.argsort()
    ranked = rows.take(order, axis=0)
    is_new = np.ones(len(rows), bool)
    is_new[1:] = np.any([column[1:] != column[:-1] for column in ranked.T], axis=0)
    index = np.empty(len(rows), np.int64)
    index[order] = np.cumsum(is_new) - 1
    return ranked.compress(is_new, axis=0), index


def _refined(
    points: np.ndarray, cells: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Halve each cell's longest edge until all are short, so that vertices can stand for cells."""
    corners = cells.shape[1]
    finished: list[np.ndarray] = []
    while len(cells) and len(cells) + sum(map(len, finished)) < MOST_REFINED_CELLS:
        ends = np.ascontiguousarray(points.T).take(cells.T, axis=1)  # (D, corners, C)
        squares = np.square(ends - np.roll(ends, -1, axis=1)).sum(axis=0)
        long = squares.max(axis=0) > LONGEST_EDGE[corners] ** 2
        finished.append(cells.compress(~long, axis=0))
        longest_first = (squares[:, long].argmax(axis=0)[:, None] + np.arange(corners)) % corners
        cells = cells[long] if corners == 2 else np.take_along_axis(cells[long], longest_first, 1)
        if long.any():
            edges, middle = _unique_rows(_sorted_corners(cells[:, :2]))
            edges, cells = edges[:, :2], np.stack([cells, cells])
            cells[0, :, 0] = cells[1, :, 1] = len(points) + middle
            cells = cells.reshape(-1, corners)
            points = np.concatenate([points, points[edges].mean(axis=1)])
            values = np.concatenate([values, values[edges].mean(axis=1)])
    return points, np.concatenate([*finished, cells]), values


def _in_order(
    points: np.ndarray, cells: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    order = engine.spatial_order(torch.from_numpy(points)).numpy()
    cell_order = engine.spatial_order(torch.from_numpy(sum(points.take(c, 0) for c in cells.T)))
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    return points[order], rank[cells.take(cell_order.numpy(), 0)], values[order]


def _crowding(points: np.ndarray) -> np.ndarray:
    """Estimate how densely a cloud was sampled, which tells of the scanner and not the shape."""
    x = torch.from_numpy(points).float()
    count = min(len(x), DENSITY_SAMPLES)
    drawn = torch.arange(count) * len(x) // count
    stands_for = len(x) / len(drawn)
    weights = torch.full((len(drawn), 1), stands_for, dtype=x.dtype)
    counts = engine.kernel_sum(engine.gaussian(DENSITY_BANDWIDTH), x, x[drawn], weights)[:, 0] + 1
    counts[drawn] -= stands_for  # every point counts itself once, drawn or not
    return counts.double().numpy()
