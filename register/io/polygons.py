"""Faces and lines with any number of vertices, as PLY and OBJ files list them."""

from collections.abc import Sequence

import numpy as np

from register.errors import ShapeError
from register.shapes.adapters import as_shape, to_polydata
from register.shapes.shape import Shape

Cells = Sequence[Sequence[int]] | np.ndarray


def shape_from_cells(points: np.ndarray, faces: Cells, lines: Cells) -> Shape:
    """Return a Shape that remembers its polygons and polylines, if it has any."""
    face_sizes, line_sizes = _sizes(faces), _sizes(lines)
    if min(face_sizes, default=3) < 3:
        raise ShapeError("a face has fewer than three vertices")
    if min(line_sizes, default=2) < 2:
        raise ShapeError("a line has fewer than two vertices")
    if face_sizes <= {3} and line_sizes <= {2}:
        return Shape(points, np.asarray(faces), np.asarray(lines))

    import pyvista as pv

    dataset = pv.PolyData()
    dataset.points = Shape(points).points
    if len(faces):
        dataset.faces = counted(faces)
    if len(lines):
        dataset.lines = counted(lines)
    return as_shape(dataset)


def faces_and_lines(shape: Shape) -> tuple[Cells, Cells]:
    """Return the polygons and polylines that the shape came with, or else its simplices."""
    if shape.dataset is None:
        return shape.triangles, shape.segments
    surface = to_polydata(shape.dataset)
    faces = shape.triangles if surface.GetNumberOfStrips() else _uncounted(surface.faces)
    return faces, _uncounted(surface.lines)


def counted(cells: Cells) -> np.ndarray:
    """Return one flat array in which each cell's size comes before its vertices."""
    if isinstance(cells, np.ndarray):
        return np.insert(cells, 0, cells.shape[1], axis=1).ravel()
    return np.array([number for cell in cells for number in (len(cell), *cell)])


def _uncounted(flat: np.ndarray) -> list[list[int]]:
    numbers, cells, start = flat.tolist(), [], 0
    while start < len(numbers):
        end = start + 1 + numbers[start]
        cells.append(numbers[start + 1 : end])
        start = end
    return cells


def _sizes(cells: Cells) -> set[int]:
    return {len(cell) for cell in (cells[:1] if isinstance(cells, np.ndarray) else cells)}
