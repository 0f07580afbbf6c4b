import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import pyvista as pv
import torch
import trimesh
from numpy.testing import assert_allclose, assert_array_equal

from register.errors import ShapeError
from register.shapes.adapters import as_shape, like, to_dataset
from register.shapes.shape import NORMALS, Shape

SQUARE = np.array([[0.0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])


def moved(original):
    shape = as_shape(original)
    return like(original, shape.with_points(shape.points + 0.5))


def areas(shape):
    a, b, c = shape.points[shape.triangles.T]
    return np.cross(b - a, c - a) / 2


def test_arrays_and_tables_load_no_heavy_library(tmp_path):
    script = """if True:
        import sys
        from register.io import read, write
        from register.shapes.adapters import as_shape
        before = set(sys.modules)
        write(as_shape([[0, 1], [2, 3]]), "a.csv")
        read("a.csv")
        print(*{"pyvista", "trimesh", "vtkmodules"} & before, end="")
        print(*{"pyvista", "trimesh", "vtkmodules", "torch"} & (set(sys.modules) - before), end="")
    """
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output == ""


@pytest.mark.parametrize(
    ("original", "dtype"),
    [
        (SQUARE.astype(np.float32), np.float32),
        (SQUARE.astype(int), np.float64),
        (SQUARE.tolist(), np.float64),
        (torch.tensor(SQUARE, requires_grad=True), torch.float64),
        (torch.tensor(SQUARE, dtype=torch.bfloat16), torch.bfloat16),
        (torch.tensor(SQUARE, dtype=torch.int64), torch.float32),
    ],
)
def test_points_come_back_in_their_own_float_type(original, dtype):
    result = moved(original)
    assert result.dtype == dtype
    assert result.tolist() == (SQUARE + 0.5).tolist()


@pytest.mark.parametrize("obj", [None, {"x": 1}, pv.MultiBlock(), [[0, 1], [2]], pv.PolyData()])
def test_other_objects_are_refused(obj):
    with pytest.raises(ShapeError):
        as_shape(obj)


def test_nothing_is_shared_with_the_callers_mesh():
    mesh = pv.Sphere(theta_resolution=5, phi_resolution=5)
    before = mesh.copy()
    shape = as_shape(mesh)
    result = like(mesh, shape)
    for array in (shape.points, shape.triangles, shape.fields[NORMALS], shape.dataset.points):
        array[:] = 0
    result.points[:] = 0
    assert mesh == before


def test_a_concave_polygon_is_covered_once():
    chevron = [[0.0, 0, 0], [2, 1, 0], [4, 0, 0], [2, 3, 0]]
    shape = as_shape(pv.PolyData(chevron, [4, 0, 1, 2, 3]))
    assert_allclose(areas(shape)[:, 2], [2, 2])


def test_strips_keep_one_orientation_and_polylines_stay_apart():
    shape = as_shape(pv.PolyData(SQUARE, strips=[4, 0, 1, 3, 2], lines=[3, 0, 1, 2, 2, 3, 0]))
    assert_allclose(areas(shape)[:, 2], [0.5, 0.5])
    assert shape.segments.tolist() == [[0, 1], [1, 2], [3, 0]]


@pytest.mark.parametrize("convert", [pv.ImageData.copy, pv.ImageData.cast_to_unstructured_grid])
def test_a_volume_keeps_all_its_points_and_counts_its_boundary(convert):
    grid = convert(pv.ImageData(dimensions=(3, 3, 3)))
    shape = as_shape(grid)
    assert_array_equal(shape.points, grid.points)
    assert set(range(27)) - set(shape.triangles.flat) == {13}
    assert np.linalg.det(shape.points[shape.triangles]).sum() / 6 == pytest.approx(8)
    result = moved(grid)
    assert_array_equal(result.points, grid.points + 0.5)
    assert (result.n_cells, result.volume) == (8, pytest.approx(8))


def test_a_bad_index_is_refused_before_vtk_follows_it():
    with pytest.raises(ShapeError, match="cell 1 uses vertex 9, but there are 4"):
        as_shape(pv.PolyData(SQUARE, [3, 0, 1, 2, 4, 0, 1, 2, 9]))


def test_a_dataset_keeps_its_polygons_and_data_with_cell_normals_renewed():
    mesh = pv.Plane(i_resolution=2, j_resolution=1).compute_normals()
    mesh.cell_data["part"] = [7, 8]
    mesh.field_data["age"] = [42]
    mesh.cell_data[NORMALS][1] *= -1
    result = like(mesh, as_shape(mesh).with_points(mesh.points[:, [2, 0, 1]]))
    assert_array_equal(result.faces, mesh.faces)
    assert_array_equal(result.active_texture_coordinates, mesh.active_texture_coordinates)
    assert result.points.dtype == np.float64
    assert result.cell_data["part"].tolist() == [7, 8]
    assert_allclose(result.cell_data.active_normals, [[1, 0, 0], [-1, 0, 0]], atol=1e-6)
    assert result.field_data["age"].tolist() == [42]


def test_a_copy_with_other_cells_forgets_the_old_polygons():
    shape = as_shape(pv.PolyData(SQUARE, [4, 0, 1, 2, 3]))
    assert to_dataset(replace(shape, triangles=shape.triangles.copy())).faces[0] == 4
    assert to_dataset(replace(shape, triangles=[[0, 1, 3]])).faces.tolist() == [3, 0, 1, 3]


def test_normals_are_found_by_role_and_given_back_by_name():
    mesh = pv.PolyData(SQUARE)
    mesh.point_data["n"] = np.tile([0.0, 0, 1], (4, 1))
    mesh.point_data.active_normals_name = "n"
    shape = as_shape(mesh)
    assert list(shape.fields) == [NORMALS]
    result = to_dataset(replace(shape, fields={NORMALS: -shape.fields[NORMALS]}))
    assert result.point_data.keys() == ["n"]
    assert_array_equal(result.point_data.active_normals, -mesh["n"])


def test_a_flat_shape_is_padded():
    flat = SQUARE[:, :2]
    dataset = to_dataset(Shape(flat, segments=[[0, 1], [1, 2]], fields={NORMALS: flat}))
    assert_array_equal(dataset.points, SQUARE)
    assert_array_equal(dataset.point_data.active_normals, SQUARE)
    assert (dataset.lines.tolist(), dataset.n_cells) == ([2, 0, 1, 2, 1, 2], 2)


def test_a_trimesh_keeps_duplicate_vertices_and_attributes():
    points = np.vstack([SQUARE, SQUARE[:1]])
    mesh = trimesh.Trimesh(points, [[0, 1, 2], [4, 2, 3]], process=False)
    mesh.vertex_attributes["age"] = np.arange(5)
    assert as_shape(mesh).fields["age"].tolist() == [0, 1, 2, 3, 4]
    result = moved(mesh)
    assert_array_equal(result.vertices, points + 0.5)
    assert_array_equal(result.faces, mesh.faces)
    assert_array_equal(result.vertex_attributes["age"], np.arange(5))
    assert_array_equal(mesh.vertices, points)


def test_a_trimesh_cloud_keeps_its_colours():
    result = moved(trimesh.PointCloud(SQUARE, colors=[[9, 8, 7, 255]] * 4))
    assert_array_equal(result.vertices, SQUARE + 0.5)
    assert result.colors.tolist() == [[9, 8, 7, 255]] * 4
