"""Convert between `Shape` and the arrays, tensors and meshes of other libraries."""

import os
import sys
from dataclasses import replace
from typing import Any

import numpy as np

from register.errors import ShapeError
from register.shapes.normals import area_vectors, renewed
from register.shapes.shape import NORMALS, Frame, Shape
from register.shapes.vtk_cells import (
    check_cells,
    polygons_of,
    segments_of,
    to_polydata,
    triangles_of,
)

SPACE = "SPACE"  # the field data in which 3D Slicer states a dataset's frame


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
    """Return a new PyVista dataset, with the cells and cell data of `shape.dataset`, if any."""
    points = in_space(shape.points)
    dataset = _bare_dataset(shape) if shape.dataset is None else _movable_copy(shape.dataset)
    if not np.array_equal(dataset.points, points):
        _renew_cell_normals(dataset, points)
    dataset.points = points
    _set_point_data(dataset, shape.fields)
    dataset.GetFieldData().RemoveArray(SPACE)
    if shape.frame:
        dataset.field_data[SPACE] = [shape.frame]
    return dataset


def in_space(vectors: np.ndarray) -> np.ndarray:
    """Return a copy of (N, 2) or (N, 3) vectors as (N, 3), with z = 0 where there was none."""
    return np.pad(vectors, ((0, 0), (0, 3 - vectors.shape[1])))


def _is_a(obj: Any, library: str, *classes: str) -> bool:
    # No object can come from a library that was never imported, so none is imported to ask.
    module = sys.modules.get(library)
    return module is not None and isinstance(obj, tuple(getattr(module, c) for c in classes))


def _not_a_shape(obj: Any) -> ShapeError:
    return ShapeError(
        f"a {type(obj).__name__} is not a shape: give an array or tensor of points, "
        "a PyVista dataset, a trimesh mesh or point cloud, or what register.read returns"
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
    check_cells(dataset)
    surface = to_polydata(dataset)
    renamed = _normals_renaming(dataset)
    return Shape(
        cloud.points,
        triangles_of(surface),
        segments_of(surface),
        fields={renamed.get(name, name): np.array(v) for name, v in dataset.point_data.items()},
        dataset=dataset,
        frame=_frame(dataset),
    )


def _frame(dataset: Any) -> Frame | None:
    stated = np.ravel(dataset.field_data.get(SPACE, [])).tolist()
    return stated[0] if stated in (["LPS"], ["RAS"]) else None


def _normals_name(data: Any) -> str:
    """Return the name of the point or cell array that holds normals, by role or else by name."""
    named = (name for name in data if name.lower() in ("normals", "normal"))
    return data.active_normals_name or (NORMALS if NORMALS in data else next(named, NORMALS))


def _renew_cell_normals(dataset: Any, points: np.ndarray) -> None:
    """Make cell normals fit the new points. Only polygons have any that can be worked out."""
    name = _normals_name(dataset.cell_data)
    if name not in dataset.cell_data or dataset.cell_data[name].shape[1:] != (3,):
        return
    if polygons := polygons_of(dataset):
        before, after = (area_vectors(x, *polygons) for x in (np.asarray(dataset.points), points))
        dataset.cell_data.set_array(renewed(dataset.cell_data[name], before, after), name)
    else:
        dataset.cell_data.remove(name)


def _normals_renaming(dataset: Any) -> dict[str, str]:
    """Swap the dataset's name for its point normals with ours; a swap is its own inverse."""
    theirs = _normals_name(dataset.point_data)
    return {theirs: NORMALS, NORMALS: theirs}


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
