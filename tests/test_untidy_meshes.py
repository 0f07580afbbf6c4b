"""Meshes as scanners and segmenters leave them must register like clean ones."""

import numpy as np
import pytest
import synthetic as make

import register
from register import Shape

PEBBLE = make.pebble(2)
POINTS, TRIANGLES, COUNT = PEBBLE.points, PEBBLE.triangles, len(PEBBLE.points)


def with_more(points, triangles):
    return Shape(np.vstack([POINTS, *points]), np.vstack([TRIANGLES, triangles]))


A, B, C = TRIANGLES[0]
UNTIDY = {
    "zero-area faces": with_more(
        [(POINTS[A] + POINTS[B]) / 2], [[A, A, B], [C, C, C], [A, COUNT, B]]
    ),
    "repeated faces": with_more([], np.vstack([TRIANGLES[:9], TRIANGLES[:9, ::-1]])),
    "non-manifold edge": with_more(
        [1.2 * POINTS[A], 0.8 * POINTS[A]], [[A, B, COUNT], [A, B, COUNT + 1]]
    ),
    "open": make.cropped(PEBBLE, POINTS[:, 2] > -0.1),
}


@pytest.mark.parametrize("name", UNTIDY)
def test_an_untidy_mesh_registers_and_keeps_its_vertices(tmp_path, name):
    source = UNTIDY[name]
    target = make.bent(source, 0.1)
    register.write(source, tmp_path / "a.ply")
    result = register.fit(tmp_path / "a.ply", target, quality="draft")
    np.testing.assert_array_equal(result.deformed.triangles, source.triangles)
    assert make.gap(result.deformed, target) < make.gap(source, target) / 10
    assert result.report["jacobian"]["min"] > 0
