"""Damaged, lying and exploding files end in one line, quickly and in little memory."""

import base64
import gzip
import re
import struct
import tracemalloc
import zlib

import numpy as np
import pytest
import pyvista as pv
import shape_files
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from shape_files import refusal

from register.io import read, write
from register.io.guards import MOST_BYTES
from register.shapes.adapters import as_shape
from register.shapes.shape import Shape

OUR_PARSERS = ["a.obj", "a.off", "text.ply", "binary.ply", "a.fcsv", "a.mrk.json", "a.csv"]
OUR_PARSERS += ["a.xyz", "binary.stl", "lh.white"]
WITH_LENGTHS = ["binary.ply", "binary.stl", "a.glb", "a.gii", "a.gii.gz", "a.trk", "a.tck"]
WITH_LENGTHS += ["a.npy", "a.nii", "a.nrrd", "a.mrk.json"]
NASTY = [b"", b"0", b"-1", b"9", b"1.5", b"nan", b"1e999", b"4000000000", b"9" * 30]
NASTY += [b"\n", b"\r", b"\0", b"\xff", b"/", b'"', b"#", b"%", b",", b"[", b"\x1b"]
BILLIONS = struct.pack("<i", 2 * 10**9)


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


@pytest.fixture(scope="module")
def contents(tmp_path_factory):
    files = shape_files.write_all(tmp_path_factory.mktemp("files"))
    assert not any(map(refusal, files.values()))
    return {name: path.read_bytes() for name, path in files.items()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged")


def cause_of(folder, name, content):
    (folder / name).write_bytes(content)
    return refusal(folder / name)


def put(offset, new):
    return lambda content: content[:offset] + new + content[offset + len(new) :]


def swap(old, new):
    return lambda content: content.replace(old, new, 1)


def zeros(compress=gzip.compress):
    return compress(bytes(2**26), 9)


def with_exploding_array(content):
    data = b"<Data>" + base64.b64encode(zeros(zlib.compress)) + b"<"
    return re.sub(rb"<Data>[^<]*<", lambda _: data, content, count=1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", OUR_PARSERS)
@seeded(100)
@given(
    st.lists(st.tuples(st.integers(0, 999), st.integers(0, 4), st.sampled_from(NASTY)), max_size=3)
)
def test_a_mangled_file_is_refused_or_can_be_written_back(contents, folder, name, edits):
    content = contents[name]
    for place, length, new in edits:
        start = place * len(content) // 1000
        content = content[:start] + new + content[start + length :]
    if not cause_of(folder, name, content) and name != "lh.white":  # whose float32 may be refused
        shape = read(folder / name)
        write(shape, folder / name)
        result = read(folder / name)
        assert_array_equal(result.points, shape.points)
        assert_array_equal(result.cells, shape.cells)


@pytest.mark.parametrize("extension", [".vtk", ".vtp", ".ply", ".obj", ".off"])
@seeded(20)
@given(st.data())
def test_any_polygons_over_any_points_survive(folder, extension, data):
    coordinates = st.floats(-1e60, 1e60)
    points = data.draw(st.lists(st.tuples(*[coordinates] * 3), min_size=1, max_size=8))
    corners = st.lists(st.integers(0, len(points) - 1), min_size=3, max_size=6)
    faces = data.draw(st.lists(corners, min_size=1, max_size=5))
    shape = as_shape(pv.PolyData.from_irregular_faces(np.array(points), faces))
    write(shape, folder / f"a{extension}")
    result = read(folder / f"a{extension}")
    assert_array_equal(result.points, points)
    assert_array_equal(result.triangles, shape.triangles)


@pytest.mark.parametrize("name", WITH_LENGTHS)
def test_every_cut_is_noticed(contents, folder, capfd, name):
    content = contents[name]
    lengths = {*range(0, len(content), 29), *range(len(content) - 60, len(content))}
    assert [n for n in lengths if not cause_of(folder, name, content[:n])] == []
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("text.ply", swap(b"vertex 5", b"vertex 3000000000"), "over the limit"),
        ("binary.ply", swap(b"face 2", b"face 3000000000"), "not all there"),
        ("a.off", swap(b"5 5", b"5 3000000000"), "too small"),
        ("a.off", swap(b"3 0 1 4", b"3 0 1 9"), "vertex 9, but there are 5"),
        ("binary.stl", put(80, BILLIONS), "cut short"),
        ("text.vtk", swap(b"POINTS 5", b"POINTS 3000000000"), "over the limit"),
        ("text.vtk", swap(b"POLYGONS 6 16", b"POLYGONS 6 2000000000"), "too small"),
        (
            "text.vtk",
            lambda content: content + b"\nFIELD f 1\nage 1 2000000000 string\n",
            "too small",
        ),
        ("binary.vtk", swap(b"Version 5.1", b"Version 4.2"), "sizes of the cells"),
        ("a.vtp", swap(b'Points="5"', b'Points="40000000"'), "too small"),
        ("a.vtp", swap(b'Components="3"', b'Components="-1"'), "a count of -1"),
        ("a.vtu", swap(b" 14\n", b" 12\n"), "cannot be of type 12"),
        ("a.glb", swap(b'"count":5,', b'"count":9e9,'), "damaged"),
        ("a.gii", swap(b'Dim0="5"', b'Dim0="3000000000"'), "over the limit"),
        ("a.gii", swap(b'ality="2"', b'ality="3000000000"'), "too many dimensions"),
        ("a.gii", swap(b"GZipBase64Binary", b"ExternalFileBinary"), "in another file"),
        ("a.gii", with_exploding_array, "expands"),
        ("a.gii.gz", lambda content: content + zeros(), "expands"),
        ("lh.white", put(14, b"\x7f"), "over the limit"),
        ("lh.white", put(18, b"\x7f"), "too small"),
        ("a.trk", put(988, BILLIONS), "too small"),
        ("a.trk", put(1000, BILLIONS), "cut short"),
        ("a.npy", swap(b"(5, 3), }         ", b"(3000000000, 3), }"), "cut short"),
        ("a.nii", put(42, struct.pack("<3h", *[1500] * 3)), "too small"),
        ("a.nii", put(42, struct.pack("<3h", *[30000] * 3)), "over the limit"),
        ("a.nrrd", swap(b"sizes: 4 4 4", b"sizes: 4000 4000 4000"), "over the limit"),
        ("a.nrrd", lambda content: content.partition(b"\n\n")[0] + b"\n\n" + zeros(), "expands"),
        ("a.mrk.json", lambda _: b"[" * 100_000, "not a Slicer markups file"),
        ("a.mrk.json", swap(b'"id"', b'"positionStatus": "missing", "id"'), "has no position"),
        ("a.fcsv", swap(b",2,0", b",0,0"), "'nose, tip' has no position"),
        ("a.fcsv", swap(b"System = 0", b"System = IJK"), "'IJK', not LPS or RAS"),
        ("a.csv", lambda _: b"1,2,a\n" * 9000 + b"1," * 9000, "most have far fewer"),
    ],
)
def test_a_false_claim_is_refused_in_little_memory(contents, folder, capfd, name, change, cause):
    content = change(contents[name])
    tracemalloc.start()
    try:
        assert cause in cause_of(folder, name, content)
        assert tracemalloc.get_traced_memory()[1] < 2e7
    finally:
        tracemalloc.stop()
    assert capfd.readouterr() == ("", "")


def test_no_file_passes_for_another_format(contents, folder):
    alike = [{"a.csv", "a.xyz"}, {"a.gii", "a.gii.gz"}]
    for real, content in contents.items():
        for name in contents:
            if name.split(".", 1)[1] != real.split(".", 1)[1] and {name, real} not in alike:
                assert cause_of(folder, name, content), (real, name)


def test_a_huge_file_a_folder_and_pickled_points_are_refused(tmp_path):
    with (tmp_path / "a.ply").open("wb") as file:
        file.truncate(MOST_BYTES + 1)  # sparse
    assert "over the limit of 4 GiB" in refusal(tmp_path / "a.ply")
    assert "a folder" in refusal(tmp_path)
    np.save(tmp_path / "a.npy", np.array([Shape([[0, 0]])]))
    assert "Python objects" in refusal(tmp_path / "a.npy")
