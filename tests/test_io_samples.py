"""The project's own samples, and real files from other tools where they are at hand."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
import pyvista as pv
from numpy.testing import assert_allclose, assert_array_equal

from register.errors import FileError
from register.io import read
from register.io.formats import FORMATS

SAMPLES = Path(__file__).parents[1] / "data"
REAL = Path(__file__).parents[2] / "shared" / "data"


def listing(name):
    """Return a JSON index of the real files; a test with no parameters is skipped."""
    return json.loads((REAL / name).read_text()) if REAL.is_dir() else {}


ANSWERS = listing("formats.json")
CASE_FILES = {case[role] for case in listing("cases.json") for role in ("source", "target")}


@pytest.mark.parametrize("name", [name for name in ANSWERS if Path(name).suffix.lower() in FORMATS])
def test_real_files_have_the_right_counts(name):
    answer = ANSWERS[name]
    if "refused" in answer:
        with pytest.raises(FileError, match=answer["refused"]):
            read(REAL / "formats" / name)
    else:
        shape = read(REAL / "formats" / name)
        assert {part: len(getattr(shape, part)) for part in answer} == answer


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
