"""A shape's geometry, freed from how it was saved."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from register import engine
from register.errors import ShapeError
from register.shapes.measure import cell_geometry, onto_vertices, unit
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
    def of(cls, shape: Shape, features: np.ndarray | None = None) -> "Support":
        """Clean a shape that is centred and of a size near one."""
        weights = np.ones(len(shape.points)) if shape.weights is None else shape.weights
        values = weights[:, None] if features is None else np.column_stack([weights, features])
        points, cells, values = _welded(shape, values)
        cells, outward = orient(points, cells)
        if shape.kind != "points":
            points, cells, values = _refined(points, cells, values)
        elif shape.weights is None:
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
    corners = points[cells]
    return cell_geometry(corners[:, 1:] - corners[:, :1])


def _welded(shape: Shape, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Merge and sort vertices, and drop cells that are empty or repeated, and unused vertices.

    `values`, (N, 1 + F), holds each vertex's weight and features.
    """
    points, index = _unique_rows(shape.points)
    copies = np.bincount(index)
    values = np.column_stack([np.bincount(index, column) / copies for column in values.T])
    if shape.kind == "points":  # a cloud's weights are masses, which add; others are densities
        values[:, 0] *= copies
    cells = index[shape.cells]
    distinct, which = _unique_rows(np.sort(cells, axis=1))
    chosen = np.empty(len(distinct), np.int64)
    chosen[which] = np.arange(len(cells))
    cells = cells[chosen]
    masses = _geometry(torch.from_numpy(points), torch.from_numpy(cells))[0].numpy()
    cells = cells[(masses > 0) & values[cells, 0].any(axis=1)]
    if not len(cells):
        raise ShapeError("the shape has no mass: its cells have no area or length")
    used = np.bincount(cells.ravel(), minlength=len(points)) > 0
    return points[used], (np.cumsum(used) - 1)[cells], values[used]


def _unique_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique(rows, axis=0, return_inverse=True)`, several times as fast."""
    order = np.lexsort(rows.T)
    ranked = rows[order]
    is_new = np.r_[True, (ranked[1:] != ranked[:-1]).any(axis=1)]
    index = np.empty(len(rows), np.int64)
    index[order] = np.cumsum(is_new) - 1
    return ranked[is_new], index


def _refined(
    points: np.ndarray, cells: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Halve each cell's longest edge until all are short, so that vertices can stand for cells."""
    corners = cells.shape[1]
    finished: list[np.ndarray] = []
    while len(cells) and len(cells) + sum(map(len, finished)) < MOST_REFINED_CELLS:
        lengths = np.linalg.norm(points[cells] - points[np.roll(cells, -1, axis=1)], axis=2)
        long = lengths.max(axis=1) > LONGEST_EDGE[corners]
        finished.append(cells[~long])
        longest_first = (lengths[long].argmax(axis=1)[:, None] + np.arange(corners)) % corners
        cells = cells[long] if corners == 2 else np.take_along_axis(cells[long], longest_first, 1)
        if long.any():
            edges, middle = _unique_rows(np.sort(cells[:, :2], axis=1))
            cells = np.stack([cells, cells])
            cells[0, :, 0] = cells[1, :, 1] = len(points) + middle
            cells = cells.reshape(-1, corners)
            points = np.concatenate([points, points[edges].mean(axis=1)])
            values = np.concatenate([values, values[edges].mean(axis=1)])
    return points, np.concatenate([*finished, cells]), values


def _crowding(points: np.ndarray) -> np.ndarray:
    """Estimate how densely a cloud was sampled, which tells of the scanner and not the shape."""
    x = torch.from_numpy(points).float()
    drawn = torch.from_numpy(np.random.default_rng(0).permutation(len(x))[:DENSITY_SAMPLES])
    stands_for = len(x) / len(drawn)
    weights = torch.full((len(drawn), 1), stands_for, dtype=x.dtype)
    counts = engine.kernel_sum(engine.gaussian(DENSITY_BANDWIDTH), x, x[drawn], weights)[:, 0] + 1
    counts[drawn] -= stands_for  # every point counts itself once, drawn or not
    return counts.double().numpy()
