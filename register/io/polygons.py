"""Faces and lines with any number of vertices, as PLY, OBJ and OFF files list them."""

import numpy as np

from register.errors import ShapeError
from register.io.ragged import Ragged
from register.shapes.adapters import as_shape
from register.shapes.shape import Shape
from register.shapes.vtk_cells import offsets_and_indices, to_polydata

NO_CELLS = Ragged.regular(np.empty((0, 3), np.int64))


def shape_from_cells(points: np.ndarray, faces: Ragged, lines: Ragged = NO_CELLS) -> Shape:
    """Return a Shape that remembers its polygons and polylines, if it has any."""
    if (faces.sizes < 3).any():
        raise ShapeError("a face has fewer than three vertices")
    if (lines.sizes < 2).any():
        raise ShapeError("a line has fewer than two vertices")
    corners, stops = _indices(faces.values), _indices(lines.values)
    if (faces.sizes == 3).all() and (lines.sizes == 2).all():
        return Shape(points, corners.reshape(-1, 3), stops.reshape(-1, 2))

    import pyvista as pv

    dataset = pv.PolyData()
    dataset.points = np.pad(Shape(points).points, ((0, 0), (0, 3 - points.shape[1])))
    if len(faces):
        dataset.SetPolys(pv.CellArray.from_arrays(faces.offsets, corners, deep=True))
    if len(lines):
        dataset.SetLines(pv.CellArray.from_arrays(lines.offsets, stops, deep=True))
    return as_shape(dataset)


def faces_and_lines(shape: Shape) -> tuple[Ragged, Ragged]:
    """Return the polygons and polylines that the shape came with, or else its simplices."""
    triangles = Ragged.regular(shape.triangles)
    if shape.dataset is None:
        return triangles, Ragged.regular(shape.segments)
    surface = to_polydata(shape.dataset)
    faces, lines = (
        Ragged(*map(np.array, reversed(offsets_and_indices(cells))))
        for cells in (surface.GetPolys(), surface.GetLines())
    )
    faces = triangles if surface.GetNumberOfStrips() else faces.where(faces.sizes >= 3)
    return faces, lines.where(lines.sizes >= 2)


def _indices(values: np.ndarray) -> np.ndarray:
    indices = values.astype(np.int64)
    if not np.array_equal(indices, values):
        raise ShapeError(f"the vertex index {values[indices != values][0]} is not a whole number")
    return indices
