"""Convert between `Shape` and the arrays, tensors and meshes of other libraries."""

import os
import sys
from dataclasses import replace
from typing import Any

import numpy as np

from register.errors import ShapeError
from register.shapes.shape import NORMALS, Shape


def as_shape(obj: Any) -> Shape:
    """Return a Shape that holds a copy of an array, a tensor, or a PyVista or trimesh object.

    A Shape, being frozen, is returned as it is.
    """
    if isinstance(obj, Shape):
        return obj
    if isinstance(obj, np.ndarray | list | tuple):
        return Shape(obj)  # type: ignore[arg-type]
    if _is_a(obj, "torch", "Tensor"):
        return Shape(obj.detach().cpu().double().numpy())
    if _is_a(obj, "pyvista", "DataSet"):
        return _from_dataset(obj)
    if _is_a(obj, "trimesh", "Trimesh", "PointCloud"):
        return _from_trimesh(obj)
    raise _not_a_shape(obj)


def like(original: Any, shape: Shape) -> Any:
    """Return `shape`, a moved copy of `original`, as the kind of object that `original` is.

    A path stands for the Shape read from it, and whole-number coordinates come back as floats.
    """
    if isinstance(original, Shape | str | os.PathLike):
        return shape
    if isinstance(original, np.ndarray) and original.dtype.kind == "f":
        return shape.points.astype(original.dtype)
    if isinstance(original, np.ndarray | list | tuple):
        return shape.points.copy()
    if _is_a(original, "torch", "Tensor"):
        dtype = original.dtype if original.is_floating_point() else (original * 1.0).dtype
        return original.new_tensor(shape.points, dtype=dtype)
    if _is_a(original, "pyvista", "DataSet"):
        return to_dataset(replace(shape, dataset=original))
    if _is_a(original, "trimesh", "Trimesh", "PointCloud"):
        return _moved_trimesh(original, shape)
    raise _not_a_shape(original)


def to_dataset(shape: Shape) -> Any:
    """Return a new PyVista dataset, with the cells and cell data of `shape.dataset` if it has one.

    Cell normals are left out once the points have moved.
    """
    points = in_space(shape.points)
    dataset = _bare_dataset(shape) if shape.dataset is None else _movable_copy(shape.dataset)
    if not np.array_equal(dataset.points, points):
        for name in {NORMALS, dataset.cell_data.active_normals_name} & set(dataset.cell_data):
            dataset.cell_data.remove(name)
    dataset.points = points
    _set_point_data(dataset, shape.fields)
    return dataset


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
            indices = _offsets_and_indices(cells)[1]
            indices[:] = original_ids[indices]
        for kind in ("Verts", "Lines", "Polys", "Strips"):
            getattr(surface, f"Set{kind}")(getattr(outer, f"Get{kind}")())
        surface.GetCellData().DeepCopy(outer.GetCellData())
    surface.GetPointData().DeepCopy(dataset.GetPointData())
    surface.GetFieldData().DeepCopy(dataset.GetFieldData())
    return surface


def in_space(vectors: np.ndarray) -> np.ndarray:
    """Return a copy of (N, 2) or (N, 3) vectors as (N, 3), with z = 0 where there was none."""
    return np.pad(vectors, ((0, 0), (0, 3 - vectors.shape[1])))


def _is_a(obj: Any, library: str, *classes: str) -> bool:
    # No object can come from a library that was never imported, so none is imported to ask.
    module = sys.modules.get(library)
    return module is not None and isinstance(obj, tuple(getattr(module, c) for c in classes))


def _not_a_shape(obj: Any) -> ShapeError:
    return ShapeError(
        f"a {type(obj).__name__} is not a shape: "
        "give an array or tensor of points, a PyVista dataset, or a trimesh mesh or point cloud"
    )


def _from_trimesh(mesh: Any) -> Shape:
    fields = {
        name: np.array(values)
        for name, values in getattr(mesh, "vertex_attributes", {}).items()
        if np.shape(values)[:1] == (len(mesh.vertices),)
    }
    return Shape(mesh.vertices, np.array(getattr(mesh, "faces", [])), fields=fields)


def _moved_trimesh(original: Any, shape: Shape) -> Any:
    mesh = original.copy()
    mesh.vertices = in_space(shape.points)
    if hasattr(mesh, "vertex_attributes"):
        mesh.vertex_attributes.update({name: np.array(v) for name, v in shape.fields.items()})
    return mesh


def _from_dataset(original: Any) -> Shape:
    dataset = original.copy(deep=True)
    # VTK's filters crash on bad points or indices, so both are checked first.
    cloud = Shape(dataset.points)
    _check_cells(dataset)
    surface = to_polydata(dataset)
    renamed = _normals_renaming(dataset)
    return Shape(
        cloud.points,
        _triangles(surface),
        _segments(surface),
        fields={renamed.get(name, name): np.array(v) for name, v in dataset.point_data.items()},
        dataset=dataset,
    )


def _normals_renaming(dataset: Any) -> dict[str, str]:
    """Swap the dataset's name for its point normals with ours; a swap is its own inverse."""
    theirs = dataset.point_data.active_normals_name or NORMALS
    return {theirs: NORMALS, NORMALS: theirs}


def _cell_arrays(dataset: Any) -> list[Any]:
    if dataset.IsA("vtkPolyData"):
        return [dataset.GetVerts(), dataset.GetLines(), dataset.GetPolys(), dataset.GetStrips()]
    return [dataset.GetCells()] if dataset.IsA("vtkUnstructuredGrid") and dataset.n_cells else []


def _offsets_and_indices(cells: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return views of a vtkCellArray, whose cell i is `indices[offsets[i] : offsets[i + 1]]`."""
    from vtkmodules.util.numpy_support import vtk_to_numpy

    return vtk_to_numpy(cells.GetOffsetsArray()), vtk_to_numpy(cells.GetConnectivityArray())


def _check_cells(dataset: Any) -> None:
    for cells in _cell_arrays(dataset):
        if not cells.IsValid():
            raise ShapeError("the sizes of the cells do not match their list of vertices")
        offsets, indices = _offsets_and_indices(cells)
        missing = (indices < 0) | (indices >= dataset.n_points)
        if missing.any():
            cell = np.searchsorted(offsets, missing.argmax(), side="right") - 1
            raise ShapeError(
                f"cell {cell} uses vertex {indices[missing][0]}, but there are {dataset.n_points}"
            )


def _triangles(surface: Any) -> np.ndarray:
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

    offsets, indices = _offsets_and_indices(polygons)
    counts = np.maximum(np.diff(offsets) - 2, 0)
    starts = np.cumsum(counts) - counts
    owner = np.repeat(np.arange(len(counts)), counts)
    second = offsets[owner] + np.arange(len(owner)) - starts[owner] + 1
    triangles = indices[np.column_stack([offsets[owner], second, second + 1])]

    a, b, c = points[triangles.T]
    normals = np.cross(b - a, c - a)
    polygon_normals = np.zeros((len(counts), 3))
    np.add.at(polygon_normals, owner, normals)
    for polygon in np.unique(owner[(normals * polygon_normals[owner]).sum(axis=1) < 0]):
        corners = indices[offsets[polygon] : offsets[polygon + 1]]
        alone = pv.PolyData(points[corners], [len(corners), *range(len(corners))])
        ears = alone.triangulate().regular_faces
        if len(ears) == counts[polygon]:  # VTK leaves holes in polygons that are far from flat
            triangles[starts[polygon] : starts[polygon] + len(ears)] = corners[ears]
    return triangles


def _segments(surface: Any) -> np.ndarray:
    offsets, indices = _offsets_and_indices(surface.GetLines())
    line = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    return np.column_stack([indices[:-1], indices[1:]])[line[:-1] == line[1:]]


def _bare_dataset(shape: Shape) -> Any:
    import pyvista as pv

    dataset = pv.PolyData()
    dataset.points = in_space(shape.points)
    if shape.kind == "points":  # viewers draw cells, so each point gets one
        dataset.SetVerts(pv.CellArray.from_regular_cells(shape.cells, deep=True))
    if len(shape.segments):
        dataset.SetLines(pv.CellArray.from_regular_cells(shape.segments, deep=True))
    if len(shape.triangles):
        dataset.SetPolys(pv.CellArray.from_regular_cells(shape.triangles, deep=True))
    return dataset


def _movable_copy(dataset: Any) -> Any:
    if not dataset.IsA("vtkPointSet"):  # the points of an image or a lattice are implicit
        dataset = dataset.cast_to_structured_grid()
    return dataset.copy(deep=True)


def _set_point_data(dataset: Any, fields: dict[str, np.ndarray]) -> None:
    """Replace arrays by name, which keeps their roles as scalars, texture coordinates and so on."""
    renamed = _normals_renaming(dataset)
    arrays = {renamed.get(name, name): np.array(values) for name, values in fields.items()}
    for name in set(dataset.point_data) - set(arrays):
        dataset.point_data.remove(name)
    normals = renamed[NORMALS]
    has_normals = normals in arrays and arrays[normals].shape[1:] in ((2,), (3,))
    if has_normals:
        arrays[normals] = in_space(arrays[normals])
    for name, values in arrays.items():
        if values.dtype.kind in "UO":
            dataset.GetPointData().AddArray(_text_array(name, values))
        elif values.dtype == np.float16:  # which VTK lacks
            dataset.point_data.set_array(values.astype(np.float32), name)
        else:
            dataset.point_data.set_array(values, name)
    if has_normals:
        dataset.GetPointData().SetActiveNormals(normals)


def _text_array(name: str, values: np.ndarray) -> Any:
    """VTK holds UTF-8 text, but PyVista's own conversion refuses all except ASCII."""
    from vtkmodules.vtkCommonCore import vtkStringArray

    array = vtkStringArray()
    array.SetName(name)
    array.SetNumberOfComponents(values[0].size if values.ndim > 1 else 1)
    for value in values.flat:
        array.InsertNextValue(str(value))
    return array
