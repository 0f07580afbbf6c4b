"""The project's own samples, and real files from other tools where they are at hand."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
import pyvista as pv
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

from register.errors import FileError
from register.io import read, write
from register_cli.main import app

SAMPLES = Path(__file__).parents[1] / "data"
REAL = Path(__file__).parents[2] / "shared" / "data"


def listing(name):
    """Return a JSON index of the real files; a test with no parameters is skipped."""
    return json.loads((REAL / name).read_text()) if REAL.is_dir() else {}


ANSWERS = listing("formats.json")
CASE_FILES = {case[role] for case in listing("cases.json") for role in ("source", "target")}


USABLE = [name for name, answer in ANSWERS.items() if "refused" not in answer]
DETACHED = "gii_base64bin.gii"  # whose triangles index thousands of vertices, and which has ten


@pytest.mark.parametrize("name", ANSWERS)
def test_info_gives_the_right_counts_of_real_files(name):
    answer = ANSWERS[name]
    result = CliRunner().invoke(app, ["info", str(REAL / "formats" / name), "--json"])
    if "refused" in answer:
        assert result.exit_code == 1 and answer["refused"] in result.stderr
    else:
        assert json.loads(result.stdout).items() >= answer.items()
        assert bool(result.stderr) == (name == DETACHED)


def test_triangles_without_their_vertices_are_only_counted(shared):
    with pytest.raises(FileError, match="beyond the file's 10"):
        read(shared / "formats" / DETACHED)


@pytest.mark.parametrize("name", [n for n in USABLE if n != DETACHED and not n.endswith(".glb")])
def test_real_files_can_be_moved_and_written_back(tmp_path, name):
    shape = read(REAL / "formats" / name)
    write(shape.with_points(2 * shape.points), tmp_path / name)
    result = read(tmp_path / name)
    assert_allclose(result.points, 2 * shape.points, rtol=2e-7, atol=1e-5)
    assert_array_equal(result.cells, shape.cells)
    assert (result.frame, list(result.fields)) == (shape.frame, list(shape.fields))
    for field, values in shape.fields.items():
        assert_array_equal(result.fields[field], values)


def test_the_gorillas_landmarks_agree_in_every_frame_and_format(shared):
    shapes = [read(path) for path in sorted(shared.glob("formats/*slicer_gorilla*"))]
    assert [shape.frame for shape in shapes] == ["RAS", "LPS", "RAS"]
    for shape in shapes[1:]:
        assert_array_equal(shape.in_frame("RAS").points, shapes[0].points)
        assert_array_equal(shape.fields["label"], shapes[0].fields["label"])


@pytest.mark.parametrize("name", sorted(CASE_FILES))
def test_real_shapes_have_the_points_that_other_readers_find(name):
    path = REAL / name
    if path.suffix == ".csv":
        expected = np.loadtxt(path, delimiter=",", skiprows=1)
    else:
        expected = pv.read(path).points
    assert_array_equal(read(path).points, expected)


@pytest.mark.parametrize(
    ("name", "kind", "warp"),
    [
        ("{}.vtk", "surface", "curl_arms"),
        ("curve_{}.vtk", "curves", "wriggle"),
        ("cloud_{}.csv", "points", "sway"),
    ],
)
def test_sample_marks_follow_the_warp(name, kind, warp):
    paths = [SAMPLES / name.format(role) for role in ("source", "target")]
    assert [read(path).kind for path in paths] == [kind, kind]
    source, target = (read(path.with_name(f"{path.stem}_marks.csv")).points for path in paths)
    script = runpy.run_path(str(SAMPLES / "make_shapes.py"))
    assert_allclose(script[warp](source), target, atol=3e-5)
