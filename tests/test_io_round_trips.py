"""What survives reading, moving by a transform and writing, as other libraries see it."""

import json
import pickle
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import pyvista as pv
import shape_files
import trimesh
from numpy.testing import assert_allclose, assert_array_equal
from shape_files import OBLIQUE, POINTS, TRIANGLES

import register
from register.errors import FileError
from register.io import read, write
from register.io.formats import FORMATS
from register.io.ply_elements import parse
from register.paths import SHAPE_EXTENSIONS
from register.shapes.shape import NORMALS, Shape

HALF_TURN = np.array([-1, -1, 1])
SURFACE = Shape(POINTS, TRIANGLES)
CURVES = Shape(POINTS, segments=[[0, 1], [1, 2], [3, 4]])
STATING = [".vtk", ".vtp", ".vtu", ".ply", ".obj", ".stl", ".off", ".fcsv", ".mrk.json"]
ALWAYS_RAS = [".gii", ".gii.gz", ".surf", ".trk", ".tck"]


def turn(vectors):
    return np.asarray(vectors)[..., [2, 0, 1]]


def shape_for(extension):
    """STL numbers vertices as they first appear, so the surface does too."""
    in_order = Shape(POINTS[[0, 3, 2, 1, 4]], np.array([0, 3, 2, 1, 4])[TRIANGLES])
    return CURVES if extension in (".trk", ".tck") else in_order


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return shape_files.write_all(tmp_path_factory.mktemp("files"))


@pytest.fixture(scope="module")
def transform():
    """A fitted map, of points that correspond, that is very nearly `turn`."""
    cloud = np.random.default_rng(0).uniform(-1, 4, (30, 3))
    return register.fit(cloud, turn(cloud), loss="landmarks", quality="draft").transform


@pytest.fixture
def moved(files, transform, tmp_path):
    def moved(name):
        shape = pickle.loads(pickle.dumps(read(files[name])))  # as when sent to a worker
        write(transform(shape), tmp_path / name)
        assert_allclose(read(tmp_path / name).points, turn(shape.points), atol=1e-3)
        return tmp_path / name

    return moved


def test_every_known_extension_has_a_format():
    assert set(FORMATS) == set(SHAPE_EXTENSIONS)


@pytest.mark.parametrize("name", ["text.vtk", "binary.vtk", "a.vtp"])
def test_vtk_keeps_polygons_fields_and_texture_and_turns_normals(files, moved, name):
    before, after = pv.read(files[name]), pv.read(moved(name))
    assert_array_equal(after.faces, before.faces)
    assert_array_equal(after.cell_data["part"], np.arange(5))
    assert_array_equal(after.active_texture_coordinates, before.active_texture_coordinates)
    for data in ("point_data", "cell_data"):
        normals = (getattr(mesh, data).active_normals for mesh in (before, after))
        assert_allclose(turn(next(normals)), next(normals), atol=1e-3)


def test_vtu_keeps_its_solid_cells(moved):
    grid = pv.read(moved("a.vtu"))
    assert (grid.celltypes.tolist(), grid["part"].tolist()) == ([pv.CellType.PYRAMID], [3])


def test_obj_keeps_materials_seams_colours_and_creases(moved):
    lines = moved("a.obj").read_text().splitlines()
    assert [line for line in lines if not line.startswith(("v ", "vn "))] == [
        *("# register output SPACE=LPS", "mtllib a b.mtl", "vt 0.0 0.0", "vt 0.25 1.0"),
        *("o pyramid", "usemtl 100%", "f 1/1/1 4/2/6 3/1/5 2/2/3"),
        *("g sides", "f 1//2 2//4 5//7", "f 2/1 3/2 5/1", "l 1 5 3"),
    ]
    assert all(line.endswith(" 1.0 0.5 0.0") for line in lines if line.startswith("v "))
    normals = np.loadtxt([line[3:] for line in lines if line.startswith("vn ")])
    assert_allclose(normals[:2], turn([[0, 0, -1], [0, -3 / 10**0.5, 1 / 10**0.5]]), atol=1e-3)


def test_an_obj_normal_for_each_vertex_is_a_field(tmp_path):
    text = "vn 0 0 1\nvn 0 1 0\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1//2 2//1 3//2\n"
    (tmp_path / "a.obj").write_text(text)
    shape = read(tmp_path / "a.obj")
    write(replace(shape, fields={NORMALS: -shape.fields[NORMALS]}), tmp_path / "b.obj")
    normals = pv.read(tmp_path / "b.obj").point_data.active_normals
    assert normals.tolist() == [[0, -1, 0], [0, 0, -1], [0, -1, 0]]


@pytest.mark.parametrize("name", ["text.ply", "binary.ply"])
def test_ply_keeps_every_element_and_turns_face_normals(moved, name):
    path = moved(name)
    assert pv.read(path).n_cells == 2
    elements, comments = parse(path.read_bytes())
    face = elements["face"]
    assert "comment TextureFile skin.png" in comments
    assert face["vertex_indices"].values.tolist() == [0, 3, 2, 1, 0, 1, 4]
    assert face["texcoord"].sizes.tolist() == [8, 0]
    assert_array_equal(face["texcoord"].values, np.arange(8) / 8)
    assert_allclose([face[axis][0] for axis in ("nx", "ny", "nz")], turn([0, 0, -1]), atol=1e-3)
    assert (elements["camera"]["focal"][0], elements["vertex"]["part"].dtype) == (35.5, np.uint8)


def test_off_keeps_polygons_and_colours(moved):
    lines = moved("a.off").read_text().splitlines()
    assert lines[:2] == ["COFF", "5 5 0"] and lines[2].endswith(" 255 9 0 255")
    assert lines[7:9] == ["4 0 3 2 1 1.0 0.5 0.0", "3 0 1 4"]


def test_stl_keeps_attributes_and_the_vertices_of_collapsed_facets(tmp_path):
    content = bytearray(
        trimesh.Trimesh(POINTS, [[0, 1, 2], [3, 3, 4]], process=False).export(None, "stl")
    )
    content[132:134] = b"\x07\x00"
    (tmp_path / "a.stl").write_bytes(content)
    write(read(tmp_path / "a.stl"), tmp_path / "b.stl")
    written = (tmp_path / "b.stl").read_bytes()
    assert (written[96:134], written[146:]) == (content[96:134], content[146:])  # all but normals


def test_stl_never_rounds_two_vertices_into_one(tmp_path):
    write(Shape([[1, 0], [1 + 1e-12, 0], [0, 1]], [[0, 1, 2]]), tmp_path / "a.stl")
    assert len(read(tmp_path / "a.stl").points) == pv.read(tmp_path / "a.stl").n_points == 3
    assert_allclose(read(tmp_path / "a.stl").points[:2], [[1, 0, 0]] * 2, atol=2e-7)


def test_glb_meshes_are_where_the_scene_puts_them(files):
    shape = read(files["a.glb"])
    assert_allclose(shape.points, nib.affines.apply_affine(OBLIQUE, POINTS))
    assert_array_equal(shape.triangles, TRIANGLES)


@pytest.mark.parametrize("name", ["a.gii", "a.gii.gz"])
def test_gifti_keeps_labels_and_metadata(moved, name):
    image = nib.load(moved(name))
    points, triangles, parcels = image.darrays
    assert (points.data.dtype, points.meta["VolGeomC_R"]) == (np.float32, "5.5")
    assert_array_equal(triangles.data, TRIANGLES)
    assert (parcels.data.tolist(), parcels.meta["Name"]) == ([1, 1, 0, 0, 1], "parcels")
    assert (image.labeltable.get_labels_as_dict(), image.meta["Subject"]) == ({1: "insula"}, "S1")


def test_freesurfer_keeps_its_volume_geometry(moved):
    points, triangles, volume = nib.freesurfer.read_geometry(moved("lh.white"), read_metadata=True)
    assert_allclose(points, turn(POINTS), atol=1e-3)
    assert_array_equal(triangles, TRIANGLES)
    assert {name: np.array(value).tolist() for name, value in volume.items()} == shape_files.VOLUME


@pytest.mark.parametrize("name", ["lh.moved", "moved.pial", "moved.surf"])
def test_a_name_can_ask_for_freesurfer(tmp_path, name):
    write(SURFACE, tmp_path / name)
    assert_array_equal(nib.freesurfer.read_geometry(tmp_path / name)[0], POINTS)


def test_a_speck_near_the_origin_is_not_too_fine_for_freesurfer(tmp_path):
    write(SURFACE.with_points(0.3 + 1e-9 * POINTS), tmp_path / "lh.speck")
    assert_allclose(read(tmp_path / "lh.speck").points, 0.3, atol=1e-7)


def test_streamlines_keep_their_header_and_data(moved):
    trk, tck = (nib.streamlines.load(moved(name)) for name in ("a.trk", "a.tck"))
    for file in (trk, tck):
        assert list(map(len, file.streamlines)) == [3, 2]
        assert_allclose(file.streamlines.get_data(), turn(POINTS), atol=1e-3)
    assert_array_equal(trk.affine, OBLIQUE)
    assert (trk.header["dimensions"].tolist(), tck.header["step_size"]) == ([9, 8, 7], "0.5")
    assert trk.tractogram.data_per_point["fa"].get_data().ravel().tolist() == [1, 1, 1, 0, 0]
    assert trk.tractogram.data_per_streamline["bundle"].tolist() == [[4], [5]]


def test_fcsv_keeps_every_other_cell(files, moved):
    assert read(files["a.fcsv"]).fields["label"].tolist() == ["nose, tip", "007"]
    lines = moved("a.fcsv").read_text(encoding="utf-8").splitlines()
    assert lines[1] == "# CoordinateSystem = RAS" and lines[3].startswith("p7,")
    assert lines[3].split(",", 4)[4] == '0,0,0,1,1,0,1,"nose, tip",Zoë,scan,2,0'


def test_markups_are_put_in_one_frame_and_keep_their_structure(files, moved):
    assert read(files["a.mrk.json"]).points.tolist() == [[1, 2, 3], [-1, -2, 3]]
    first, second = json.loads(moved("a.mrk.json").read_text())["markups"]
    assert (first["display"], second["type"], second["coordinateSystem"]) == ({}, "Curve", "RAS")
    point = second["controlPoints"][0]
    assert (point["id"], point["orientation"]) == ("p7", np.diag(HALF_TURN).ravel().tolist())


@pytest.mark.parametrize("extension", STATING + ALWAYS_RAS)
@pytest.mark.parametrize("frame", ["LPS", "RAS", None])
def test_a_frame_is_stated_or_else_converted(tmp_path, extension, frame):
    shape = shape_for(extension).in_frame(frame)
    write(shape, tmp_path / f"a{extension}")
    result = read(tmp_path / f"a{extension}")
    unstated = "LPS" if extension in (".fcsv", ".mrk.json") else None
    assert result.frame == ("RAS" if extension in ALWAYS_RAS else frame or unstated)
    signs = HALF_TURN if frame == "LPS" and extension in ALWAYS_RAS else 1
    assert_allclose(result.points, signs * shape.points, atol=1e-6)


@pytest.mark.parametrize("extension", [name for name in FORMATS if FORMATS[name].write])
def test_far_coordinates_keep_their_precision_or_are_refused(tmp_path, extension):
    shape = shape_for(extension)
    shape, path = shape.with_points(1e6 + shape.points / 7), tmp_path / f"a{extension}"
    if extension in (".surf", ".trk", ".tck"):
        with pytest.raises(FileError, match="float32, too coarse"):
            write(shape, path)
    else:
        write(shape, path)
        assert_array_equal(read(path).points, shape.points)


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("a.vtk", "# vtk DataFile Version 3.0\nfar\nASCII\nDATASET POLYDATA\nPOINTS 5 float"),
        ("a.ply", "ply\nformat ascii 1.0\nelement vertex 5\n{0} x\n{0} y\n{0} z\nend_header"),
    ],
)
def test_far_text_keeps_more_digits_than_it_declares(tmp_path, name, header):
    points = 1e6 + POINTS / 7
    np.savetxt(tmp_path / name, points, header=header.format("property float"), comments="")
    assert_array_equal(read(tmp_path / name).points, points)


@pytest.mark.parametrize(
    ("shape", "name", "cause"),
    [
        (SURFACE, "a.glb", "cannot be written as .glb"),
        (SURFACE, "a.tck", "only curves"),
        (Shape(POINTS, segments=[[0, 2]]), "a.trk", "vertices in order"),
        (CURVES, "a.gii", "no curves"),
        (CURVES, "a.off", "no curves"),
        (CURVES, "lh.white", "only triangles"),
    ],
)
def test_a_format_that_cannot_hold_a_shape_says_so(tmp_path, shape, name, cause):
    with pytest.raises(FileError, match=cause):
        write(shape, tmp_path / name)


@pytest.mark.parametrize("extension", [name for name in FORMATS if FORMATS[name].write])
def test_a_disk_that_fills_at_the_last_bytes_leaves_the_earlier_file(tmp_path, extension):
    resource, path = pytest.importorskip("resource"), tmp_path / f"a{extension}"
    write(shape_for(extension), path)
    earlier, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(FileError, match=r"cannot be written: .*(too large|disk)"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(earlier) - 1, limits[1]))
        try:
            write(shape_for(extension), path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == earlier and list(tmp_path.iterdir()) == [path]
