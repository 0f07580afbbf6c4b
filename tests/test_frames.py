"""LPS and RAS, through fits, distances and transforms."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import synthetic as make
from numpy.testing import assert_allclose
from test_transform import warp

from register import Shape, Transform, fit, losses, read
from register.fitting import distance

TURN = np.array([-1, -1, 1])
SOURCE = make.placed(make.helix(60), 1.0, np.array([5.0, 3.0, 1.0]))
TARGET = make.bent(SOURCE, 0.1)
MARKS = [Shape(shape.points[::10]) for shape in (SOURCE, TARGET)]


def stated(shape, frame, written_in=None):
    """Write a shape whose coordinates are LPS in some frame, and state that frame or not."""
    is_ras = (written_in or frame) == "RAS"
    return replace(shape, points=shape.points * TURN if is_ras else shape.points, frame=frame)


@cache
def fitted(source=None, target=None, marks=(None, None)):
    ours, theirs = source or target, target or source
    sides = stated(SOURCE, source, ours), stated(TARGET, target, theirs)
    landmarks = tuple(map(stated, MARKS, marks, [marks[0] or ours, marks[1] or theirs]))
    return fit(*sides, landmarks=landmarks, align="none", quality="draft")


@pytest.mark.parametrize(
    ("given", "frames"),
    [
        (("RAS", "LPS"), ("RAS", "LPS")),
        ((None, "LPS", ("RAS", None)), ("LPS", "LPS")),
        (("LPS", None, ("LPS", "RAS")), ("LPS", "LPS")),
        ((None, None, ("LPS", "RAS")), ("LPS", "LPS")),
    ],
)
def test_a_fit_is_the_same_in_any_frames(tmp_path, given, frames):
    result, expected = fitted(*given), fitted().deformed.points
    result.save(tmp_path)
    transform, deformed = (
        Transform.load(tmp_path / "transform.npz"),
        read(tmp_path / "deformed.vtk"),
    )
    assert (transform.source_frame, transform.target_frame) == frames
    assert result.report["frames"] == dict(zip(["source", "target"], frames, strict=True))
    assert deformed.frame == "LPS" and result.report["alignment"]["rotation_degrees"] < 1e-3
    assert_allclose(result.report["alignment"]["matrix"], transform.alignment)
    assert_allclose(deformed.points, expected, atol=1e-9)
    assert_allclose(transform(stated(SOURCE, frames[0]).points), expected, atol=1e-9)


def test_no_frame_is_made_up():
    assert fitted().transform.frames is fitted().deformed.frame is None
    moved = fitted().transform(replace(SOURCE, frame="RAS"))
    assert moved.frame == "RAS"
    assert_allclose(moved.points, fitted().deformed.points)


@pytest.mark.parametrize("frame", ["LPS", "RAS", None])
def test_a_transform_takes_any_frame_and_states_its_own(frame):
    transform = fitted("RAS", "LPS").transform
    moved = transform(stated(SOURCE, frame, frame or "RAS"))
    back = transform.inverse()(stated(moved, frame))
    assert (moved.frame, back.frame) == ("LPS", "RAS")
    assert_allclose(moved.points, fitted().deformed.points, atol=1e-9)
    assert_allclose(back.points, SOURCE.points * TURN, atol=1e-8)


def test_a_composition_converts_between_its_links():
    a, b, c, x = warp(), warp(), warp(), SOURCE.points / 5
    first, last = replace(a, frames=("LPS", "RAS")), replace(c, frames=("RAS", "LPS")).inverse()
    whole = first.then(b).then(last)
    assert (whole.source_frame, whole.target_frame) == ("LPS", "RAS")
    assert_allclose(whole(x), c.inverse()(b(a(x)) * TURN))
    assert_allclose(whole.inverse()(whole(x)), x, atol=1e-9)
    assert b.then(first).source_frame == "LPS"


def test_a_distance_converts_only_stated_frames():
    loss, ras = losses.named("landmarks"), stated(SOURCE, "RAS")
    assert distance(stated(SOURCE, "LPS"), ras, loss)["value"] == 0
    assert distance(SOURCE, ras, loss)["value"] > 1


def test_slicers_two_files_of_one_skull_match_exactly(shared):
    first, second = sorted((shared / "formats").glob("slicer_gorilla*"))
    assert {read(first).frame, read(second).frame} == {"LPS", "RAS"}
    assert distance(first, second, losses.named("landmarks"))["value"] < 1e-12
