"""The cells of a PyVista dataset: checked, and cut into triangles and segments."""

from typing import Any

import numpy as np

from register.errors import ShapeError

_POLYGON_TYPES = (5, 7, 9)  # VTK's triangle, polygon and quad


def to_polydata(dataset: Any) -> Any:
    """Return the outer cells of a PyVista dataset, over all of its points in their order."""
    import pyvista as pv
    from vtkmodules.vtkFiltersGeometry import vtkDataSetSurfaceFilter

    if isinstance(dataset, pv.PolyData):
        return dataset
    surface = pv.PolyData()
    surface.points = np.array(dataset.points)
    if dataset.n_cells:
        extractor = vtkDataSetSurfaceFilter()
        extractor.SetInputData(dataset.cast_to_unstructured_grid())
        extractor.PassThroughPointIdsOn()
        extractor.SetOriginalPointIdsName("register_point_ids")
        extractor.Update()
        outer = pv.PolyData(extractor.GetOutput())
        original_ids = outer.point_data["register_point_ids"]
        for cells in _cell_arrays(outer):
            indices = offsets_and_indices(cells)[1]
            indices[:] = original_ids[indices]
        for kind in ("Verts", "Lines", "Polys", "Strips"):
            getattr(surface, f"Set{kind}")(getattr(outer, f"Get{kind}")())
        surface.GetCellData().DeepCopy(outer.GetCellData())
    surface.GetPointData().DeepCopy(dataset.GetPointData())
    surface.GetFieldData().DeepCopy(dataset.GetFieldData())
    return surface


def _cell_arrays(dataset: Any) -> list[Any]:
    if dataset.IsA("vtkPolyData"):
        return [dataset.GetVerts(), dataset.GetLines(), dataset.GetPolys(), dataset.GetStrips()]
    return [dataset.GetCells()] if dataset.IsA("vtkUnstructuredGrid") and dataset.n_cells else []


def offsets_and_indices(cells: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return views of a vtkCellArray, whose cell i is `indices[offsets[i] : offsets[i + 1]]`."""
    from vtkmodules.util.numpy_support import vtk_to_numpy

    return vtk_to_numpy(cells.GetOffsetsArray()), vtk_to_numpy(cells.GetConnectivityArray())


def polygons_of(dataset: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the offsets and indices of the cells, if every one is a polygon."""
    if dataset.IsA("vtkPolyData") and dataset.GetNumberOfPolys() == dataset.n_cells:
        return offsets_and_indices(dataset.GetPolys())
    if dataset.IsA("vtkUnstructuredGrid") and np.isin(dataset.celltypes, _POLYGON_TYPES).all():
        return offsets_and_indices(dataset.GetCells())
    return None


def check_cells(dataset: Any) -> None:
    for data, count in (
        (dataset.point_data, dataset.n_points),
        (dataset.cell_data, dataset.n_cells),
    ):
        for name, values in data.items():
            if len(values) != count:
                raise ShapeError(f"the field {name!r} has {len(values)} rows, not {count}")
    for cells in _cell_arrays(dataset):
        if not cells.IsValid():
            raise ShapeError("the sizes of the cells do not match their list of vertices")
        offsets, indices = offsets_and_indices(cells)
        missing = (indices < 0) | (indices >= dataset.n_points)
        if missing.any():
            cell = np.searchsorted(offsets, missing.argmax(), side="right") - 1
            raise ShapeError(
                f"cell {cell} uses vertex {indices[missing][0]}, but there are {dataset.n_points}"
            )
        if dataset.IsA("vtkUnstructuredGrid"):
            _check_types(np.asarray(dataset.celltypes), np.diff(offsets))


def _check_types(types: np.ndarray, sizes: np.ndarray) -> None:
    from vtkmodules.vtkCommonDataModel import vtkGenericCell

    if len(types) != len(sizes):
        raise ShapeError(f"there are {len(sizes)} cells, but {len(types)} cell types")
    for kind in np.unique(types):
        cell = vtkGenericCell()
        cell.SetCellType(kind)
        is_bad = (types == kind) & (
            (sizes < cell.GetNumberOfPoints()) | (cell.GetCellType() != kind)
        )
        if is_bad.any():
            first = is_bad.argmax()
            raise ShapeError(f"cell {first} cannot be of type {kind} with {sizes[first]} vertices")


def triangles_of(surface: Any) -> np.ndarray:
    triangles = _polygon_triangles(np.asarray(surface.points, float), surface.GetPolys())
    if not surface.GetNumberOfStrips():
        return triangles
    strips = type(surface)()
    strips.SetPoints(surface.GetPoints())
    strips.SetStrips(surface.GetStrips())
    return np.concatenate([triangles, strips.triangulate().regular_faces])


def _polygon_triangles(points: np.ndarray, polygons: Any) -> np.ndarray:
    """Cut each polygon of n vertices into n - 2 triangles: a fan, unless that folds over."""
    import pyvista as pv

    offsets, indices = offsets_and_indices(polygons)
    counts = np.maximum(np.diff(offsets) - 2, 0)
    starts = np.cumsum(counts) - counts
    owner = np.repeat(np.arange(len(counts)), counts)
    second = offsets[owner] + np.arange(len(owner)) - starts[owner] + 1
    triangles = indices[np.column_stack([offsets[owner], second, second + 1])]
    if counts.max(initial=0) < 2:
        return triangles

    a, b, c = points[triangles.T]
    normals = np.cross(b - a, c - a)
    polygon_normals = np.zeros((len(counts), 3))
    np.add.at(polygon_normals, owner, normals)
    folded = np.unique(owner[(normals * polygon_normals[owner]).sum(axis=1) < 0])
    quads = folded[counts[folded] == 2]  # whose other diagonal lies inside
    triangles[starts[quads]] = indices[offsets[quads, None] + [0, 1, 3]]
    triangles[starts[quads] + 1] = indices[offsets[quads, None] + [1, 2, 3]]
    for polygon in folded[counts[folded] > 2]:
        corners = indices[offsets[polygon] : offsets[polygon + 1]]
        alone = pv.PolyData(points[corners], [len(corners), *range(len(corners))])
        ears = alone.triangulate().regular_faces
        if len(ears) == counts[polygon]:  # VTK leaves holes in polygons that are far from flat
            triangles[starts[polygon] : starts[polygon] + len(ears)] = corners[ears]
    return triangles


def segments_of(surface: Any) -> np.ndarray:
    offsets, indices = offsets_and_indices(surface.GetLines())
    line = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    return np.column_stack([indices[:-1], indices[1:]])[line[:-1] == line[1:]]
