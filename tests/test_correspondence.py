"""Closest points on the target, and the fields that come back from there."""

from dataclasses import replace

import numpy as np
import pytest
import pyvista as pv
import synthetic as make
from numpy.testing import assert_allclose, assert_array_equal
from test_cli import assert_fails, run, saved
from test_transform import straight, warp

from register import Shape, interop, read

STILL = straight((0, 0, 0), durations=(1.0,))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("target", [make.pebble(2), make.helix(50), Shape(make.pebble(2).points)])
def test_each_vertex_gets_the_closest_point_and_its_weights(target):
    transform, source = warp(), make.shuffled(make.sphere(2))
    found, moved = interop.correspond(transform, source, target), transform(source.points)
    assert_allclose(found.distances, make.distances(moved, target), atol=1e-7)
    assert_allclose(found.distances, np.linalg.norm(found.points - moved, axis=1))
    assert_allclose(found.carry(target.points), found.points)
    assert_allclose(found.weights.sum(axis=1), 1)
    assert (np.diff(found.weights, axis=1) <= 0).all() and (found.weights >= 0).all()
    assert {*map(frozenset, found.vertices)} <= {*map(frozenset, target.cells)}


def test_measurements_are_blended_and_labels_are_not():
    fields = {"depth": np.array([0.5, 1.5, np.nan]), "part": np.array([2.0, 8.0, 4.0])}
    fields |= {"name": np.array(["hip", "knee", "toe"]), "Normals": np.eye(3)}
    target = Shape([[0, 0, 0], [4, 0, 0], [0, 4, 0]], [[0, 1, 2]], fields=fields)
    source = Shape([[1, -1, 0], [3, 0, 2]], fields={"part": np.array([0, 1])})
    carried = interop.transfer(STILL, source, target)
    assert_array_equal(carried.points, source.points)
    assert {name: values.tolist() for name, values in carried.fields.items()} == {
        "part": [0, 1],
        "depth": [0.75, 1.25],
        "target_part": [2, 8],
        "name": ["hip", "knee"],
        "transfer_distance": [1, 2],
    }


def test_the_labels_of_polygons_come_back_too():
    target, source = pv.Plane(i_resolution=3, j_resolution=2), pv.PolyData(np.zeros((6, 3)))
    target.cell_data["patch"] = 10 * np.arange(6)
    source.points = target.cell_centers().points[::-1] + np.array([0.05, 0.05, 1])
    assert interop.transfer(STILL, source, target, "patch")["patch"].tolist() == [
        *range(50, -1, -10)
    ]
    assert "patch" not in source.point_data


@pytest.mark.parametrize("inverse", [False, True])
def test_the_commands_find_known_partners_across_frames(inverse):
    transform, source = replace(warp(), frames=("LPS", "LPS")), make.pebble(2)
    (transform.inverse() if inverse else transform).save("t.npz")
    count = len(source.points)
    moved = transform(source).in_frame("RAS")
    target = Shape(moved.points[::-1], count - 1 - moved.triangles, frame="RAS")
    labelled = replace(target, fields={"label": np.arange(count), "other": np.ones(count)})
    given = ["t.npz", saved("a.vtk", source), saved("b.vtk", labelled), *["--inverse"] * inverse]
    run("transfer", *given, "-o", "carried.ply", "--field", "label")
    run("correspond", *given, "-o", "pairs.csv")
    carried, table = read("carried.ply"), np.genfromtxt("pairs.csv", delimiter=",", names=True)
    assert list(carried.fields) == ["label", "transfer_distance"]
    for found in carried.fields["label"], table["target_vertex"], table["corner_0"]:
        assert_array_equal(found, count - 1 - table["source_vertex"])
    assert_allclose(table[["x", "y", "z"]].tolist(), moved.points, atol=1e-9)


@pytest.mark.parametrize(
    ("arguments", "message", "status"),
    [
        ("transfer t.npz a.vtk b.vtk -o c.vtk --field age", "no field 'age' (fields: name)", 1),
        ("transfer t.npz b.vtk a.vtk -o c.vtk", "no fields", 1),
        ("transfer t.npz a.vtk b.vtk -o c.stl", "c.stl", 1),
        ("transfer t.npz a.vtk b.vtk -o c.ply", "cannot hold the field 'name'", 1),
        ("transfer t.npz a.vtk b.vtk -o b.vtk --force", "is an input", 1),
        ("correspond t.npz a.vtk b.vtk -o c.vtk", ".csv", 2),
    ],
)
def test_an_error_is_one_line_and_leaves_nothing(arguments, message, status):
    STILL.save("t.npz")
    saved("a.vtk", ball := make.sphere(1))
    saved("b.vtk", replace(ball, fields={"name": np.full(len(ball.points), "hip")}))
    assert_fails(arguments.split(), message, status)
