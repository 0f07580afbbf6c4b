import os
import struct
import sys
from dataclasses import replace

import numpy as np
import pytest
import pyvista as pv
from numpy.testing import assert_allclose, assert_array_equal
from shape_files import refusal

from register.atomic import replacing
from register.errors import FileError
from register.io import read, write
from register.shapes.adapters import as_shape
from register.shapes.shape import NORMALS, Shape

# Far from the origin, with a duplicate and an unused vertex, and faces out of order.
POINTS = 1e6 + np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [5, 5, 5], [0, 0, 0]]) / 7
SHAPES = {
    "surface": Shape(POINTS, triangles=[[3, 5, 2], [0, 1, 2]]),
    "curves": Shape(POINTS, segments=[[3, 2], [0, 1], [1, 2]]),
    "points": Shape(POINTS),
}
MESH_FORMATS = [".vtk", ".vtp", ".vtu", ".ply", ".obj"]

PLY = "ply\nformat {} 1.0\nelement vertex 5\nproperty float x\nproperty float y\nproperty float z\n"
PLY_FACES = "element face {}\nproperty list uchar int vertex_indices\nend_header\n"
HOUSE = [[0, 0, 0], [2, 0, 0], [2, 2, 0], [0, 2, 0], [1, 3, 0]]
HOUSE_TEXT = "0 0 0\n2 0 0\n2 2 0\n0 2 0\n1 3 0\n"
HOUSE_PLY = PLY.format("ascii") + PLY_FACES.format(1) + HOUSE_TEXT
HOUSE_VTK = "# vtk DataFile Version 3.0\n\nASCII\nDATASET POLYDATA\nPOINTS 5 float\n" + HOUSE_TEXT


@pytest.mark.parametrize("suffix", MESH_FORMATS)
@pytest.mark.parametrize("kind", SHAPES)
def test_points_and_cells_survive_exactly(tmp_path, kind, suffix):
    path = tmp_path / f"förm{suffix.upper()}"
    write(SHAPES[kind], path)
    shape = read(str(path))
    assert_array_equal(shape.points, POINTS)
    assert_array_equal(shape.triangles, SHAPES[kind].triangles)
    assert_array_equal(shape.segments, SHAPES[kind].segments)


@pytest.mark.parametrize("suffix", MESH_FORMATS)
def test_pyvista_reads_the_polygons_that_were_written(tmp_path, suffix):
    mesh = pv.PolyData(np.array(HOUSE, float), [4, 0, 1, 2, 3, 3, 3, 2, 4])
    write(as_shape(mesh), tmp_path / f"a{suffix}")
    result = pv.read(tmp_path / f"a{suffix}")
    assert_array_equal(result.points, HOUSE)
    assert_array_equal(result.cast_to_unstructured_grid().cells, mesh.faces)


def test_legacy_vtk_is_binary_version_4_2_in_doubles(tmp_path):
    write(SHAPES["surface"], tmp_path / "a.vtk")
    lines = (tmp_path / "a.vtk").read_bytes().split(b"\n")
    assert (lines[0], lines[2]) == (b"# vtk DataFile Version 4.2", b"BINARY")
    assert_array_equal(pv.read(tmp_path / "a.vtk").points, POINTS)


@pytest.mark.parametrize("suffix", [".vtk", ".vtp", ".vtu", ".ply", ".csv", ".tsv", ".txt", ".xyz"])
def test_fields_survive(tmp_path, suffix):
    fields = {
        NORMALS: POINTS / np.linalg.norm(POINTS, axis=1, keepdims=True),
        "RGB": np.arange(18, dtype=np.uint8).reshape(6, 3),
        "thickness": np.linspace(0, 1, 6) / 3,
        "part": np.arange(6) - 2,
    }
    if suffix != ".ply":
        fields["label"] = np.array(["Zoë", "a b", "c,d", "007", "=1+1", 'say "x"'])
    write(replace(SHAPES["surface"], fields=fields), tmp_path / f"a{suffix}")
    result = read(tmp_path / f"a{suffix}").fields
    assert {k: v.tolist() for k, v in result.items()} == {k: v.tolist() for k, v in fields.items()}


def test_a_volume_mesh_keeps_its_cells_in_vtk_and_its_boundary_in_vtp(tmp_path):
    grid = pv.ImageData(dimensions=(3, 3, 3)).cast_to_unstructured_grid()
    grid.cell_data["part"] = np.arange(8)
    for name, cells in (("a.vtk", 8), ("a.vtp", 24)):
        write(as_shape(grid), tmp_path / name)
        result = pv.read(tmp_path / name)
        assert_array_equal(result.points, grid.points)
        assert (result.n_cells, set(result["part"])) == (cells, set(range(8)))


@pytest.mark.parametrize(("offset", "binary"), [(0, True), (1e6, False)])
def test_stl_is_welded_and_keeps_its_precision(tmp_path, offset, binary):
    surface = SHAPES["surface"].with_points(POINTS - 1e6 + offset)
    write(surface, tmp_path / "a.stl")
    shape = read(tmp_path / "a.stl")
    assert ((tmp_path / "a.stl").stat().st_size == 84 + 2 * 50) == binary
    assert shape.triangles.tolist() == [[0, 1, 2], [1, 3, 2]]
    assert_allclose(shape.points, surface.points[[3, 0, 2, 1]], rtol=0, atol=1e-8)


def test_binary_stl_may_start_like_text(tmp_path):
    facet = struct.pack("<12fH", 0, 0, 1, *np.ravel(HOUSE[:3]), 0)
    (tmp_path / "a.stl").write_bytes(b"solid".ljust(80) + struct.pack("<I", 1) + facet)
    assert read(tmp_path / "a.stl").points.tolist() == HOUSE[:3]


def test_obj_is_not_split_at_seams(tmp_path):
    vertices = "".join(f"v {line} # corner\n" for line in HOUSE_TEXT.splitlines())
    faces = "vt 0 0\nvt 1 1\nusemtl a\nf 1/1 2/1 \\\n 3/1\nusemtl b\nf -2/2 3/2 -1/2\n"
    (tmp_path / "a.obj").write_text(vertices + faces)
    shape = read(tmp_path / "a.obj")
    assert (shape.points.tolist(), shape.triangles.tolist()) == (HOUSE, [[0, 1, 2], [3, 2, 4]])


def test_big_endian_ply_may_mix_triangles_and_quads(tmp_path):
    header = PLY.format("binary_big_endian") + PLY_FACES.format(2)
    body = struct.pack(">15fB3iB4i", *np.ravel(HOUSE), 3, 3, 2, 4, 4, 0, 1, 2, 3)
    (tmp_path / "a.ply").write_bytes(header.encode() + body)
    shape = read(tmp_path / "a.ply")
    assert shape.points.tolist() == HOUSE
    assert shape.triangles.tolist() == [[3, 2, 4], [0, 1, 2], [0, 2, 3]]


def test_ply_strips_are_unrolled(tmp_path):
    strips = "element tristrips 1\nproperty list int int vertex_indices\nend_header\n"
    text = PLY.format("ascii") + strips + HOUSE_TEXT + "8 0 1 3 2 -1 3 2 4\n"
    (tmp_path / "a.ply").write_text(text)
    assert read(tmp_path / "a.ply").triangles.tolist() == [[0, 1, 3], [3, 1, 2], [3, 2, 4]]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.vtk", "", "the file is empty"),
        ("a.step", "ISO", "unknown extension .step"),
        ("a.stl", HOUSE_PLY, "those of a .ply file"),
        ("a.ply", "version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("a.vtk", "x,y,z\n1,2,3\n", "not a legacy VTK file"),
        ("a.vtp", "x,y,z\n1,2,3\n", "not a VTP file"),
        ("a.ply", "x,y,z\n1,2,3\n", "not a PLY file"),
        ("a.obj", "x,y,z\n1,2,3\n", "not a Wavefront file"),
        ("a.stl", "x,y,z\n1,2,3\n", "not an STL file"),
        ("a.vtk", HOUSE_VTK[:-9], "cut short"),
        ("a.vtk", HOUSE_VTK + "POLYGONS 1 5\n4 0 1 2 5\n", "vertex 5, but there are 5"),
        ("a.vtk", HOUSE_VTK.replace("1 3 0", "1 nan 0"), "vertex 4 is not finite"),
        ("a.ply", HOUSE_PLY, "1 face rows are not all there"),
        ("a.ply", HOUSE_PLY + "3 0 1 -1\n", "vertex -1, but there are 5"),
        ("a.ply", HOUSE_PLY + "4 0 1 2 7\n", "vertex 7, but there are 5"),
        ("a.ply", HOUSE_PLY + "2 0 1\n", "fewer than three vertices"),
        ("a.obj", "v 0 0 0\nv 1 nan 0\n", "vertex 1 is not finite"),
        ("a.obj", "v 0 0 0\nv 1 0", "'v 1 0' is cut short"),
        ("a.obj", "v 0 0 0\nv 1 0 0\nf 1 2 3\n", "vertex 3, but there are 2"),
        ("a.obj", "v 0 0 0\nv 1 0 0\nf 0 1 2\n", "vertex 0, but there are 2"),
    ],
)
def test_a_bad_file_is_refused_quietly_with_its_cause(tmp_path, capfd, name, text, cause):
    (tmp_path / name).write_text(text)
    assert cause in refusal(tmp_path / name)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("suffix", [".vtk", ".vtp", ".ply", ".stl"])
@pytest.mark.parametrize("fraction", [0.1, 0.5, 0.9])
def test_a_truncated_file_is_refused_quietly(tmp_path, capfd, suffix, fraction):
    path = tmp_path / f"a{suffix}"
    write(as_shape(pv.Sphere()), path)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    assert "cut short" in refusal(path)
    assert capfd.readouterr() == ("", "")


def test_a_missing_file_is_refused(tmp_path):
    assert "No such file" in refusal(tmp_path / "a.vtk")


@pytest.mark.parametrize(
    ("name", "cause"),
    [("a.stl", "only triangles"), ("a.png", "unknown extension"), ("no/a.vtk", "No such file")],
)
def test_a_refused_write_leaves_nothing(tmp_path, name, cause):
    with pytest.raises(FileError, match=cause) as caught:
        write(SHAPES["points"], tmp_path / name)
    assert str(caught.value).startswith(f"{tmp_path / name}: ")
    assert list(tmp_path.iterdir()) == []


def test_replacing_keeps_the_old_file_until_the_new_one_is_whole(tmp_path):
    path = tmp_path / "a.json"
    path.write_text("old")
    mode = path.stat().st_mode
    with pytest.raises(FileError, match=r"a\.json: .*full"), replacing(path) as temporary:
        temporary.write_text("half")
        raise OSError("the disk is full")
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")
    with replacing(path) as temporary:
        assert (temporary.parent, temporary.suffix) == (tmp_path, ".json")
        temporary.write_text("new")
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "new")
    assert path.stat().st_mode == mode


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
@pytest.mark.parametrize("extension", [".vtk", ".vtp", ".vtu", ".ply", ".stl", ".gii", ".csv"])
def test_a_name_in_another_encoding_will_do(tmp_path, extension):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    write(Shape(POINTS[:3], [[0, 1, 2]]), path := folder / f"{folder.name}{extension}")
    assert len(read(path).points) == 3
