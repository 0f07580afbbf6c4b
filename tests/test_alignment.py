"""What comes before the deformation. Errors are percentages of the size."""

import numpy as np
import pytest
import synthetic as make
from numpy.testing import assert_allclose

from register import Shape, fit
from register.errors import OptionError

SHAPES = {
    "outline": make.outline(),
    "space curve": make.squiggle(),
    "surface": make.pebble(),
    "cloud": Shape(make.pebble().points),
}


@pytest.fixture(params=SHAPES)
def shape(request):
    return SHAPES[request.param]


def recovered(shape, matrix, **options):
    """Fit a shape to a placed copy; return the alignment's own error, and its report."""
    target = make.placed(shape, matrix, 12.0)
    result = fit(shape, target, quality="draft", **options)
    return make.error(result.transform(shape.points, time=0), target.points), result.report


def mirror(shape):
    return np.diag([-1, 1, 1][: shape.dimension])


@pytest.mark.parametrize("degrees", [25, 150])
def test_the_default_finds_a_turn_and_a_far_shift(shape, degrees):
    error, report = recovered(shape, make.turn(degrees, shape.dimension))
    assert error < 0.5
    assert report["alignment"]["rotation_degrees"] == pytest.approx(degrees, abs=2)
    assert report["warnings"] == []


def test_rigid_leaves_growth_to_the_deformation():
    _, report = recovered(SHAPES["outline"], 1.4 * make.turn(20, 2))
    matrix = np.array(report["alignment"]["matrix"])[:3, :3]
    assert_allclose(matrix @ matrix.T, np.eye(3), atol=1e-6)
    assert 1 < report["jacobian"]["min"] < 1.4**2 < report["jacobian"]["max"] + 0.2


@pytest.mark.parametrize("scale", [1e-3, 25.4])
def test_similarity_takes_the_scale_out_of_the_flow(shape, scale):
    error, report = recovered(shape, scale * make.turn(20, shape.dimension), align="similarity")
    assert error < 0.5
    assert report["alignment"]["scale"] == pytest.approx(scale, rel=0.01)
    assert 0.8 < report["jacobian"]["min"] <= report["jacobian"]["max"] < 1.25
    assert report["warnings"] == []


def test_affine_finds_a_shear_that_similarity_cannot(shape):
    matrix = np.array([[1.25, 0.15, 0], [0, 0.85, 0.1], [0, 0, 1]])
    matrix = matrix[: shape.dimension, : shape.dimension]
    affine, similar = (recovered(shape, matrix, align=mode)[0] for mode in ("affine", "similarity"))
    assert affine < 0.4 * similar


def test_none_leaves_a_shift_to_the_deformation():
    source = SHAPES["outline"]
    target = make.placed(source, 1, 0.3)
    result = fit(source, target, align="none")
    assert_allclose(result.report["alignment"]["matrix"], np.eye(4), atol=1e-9)
    assert make.error(result.deformed.points, target.points) < 0.5


@pytest.mark.parametrize("degrees", [100, 170])
def test_any_pose_finds_any_turn_and_scale(shape, degrees):
    error, report = recovered(shape, 7 * make.turn(degrees, shape.dimension), any_pose=True)
    assert error < 0.5
    assert not report["alignment"]["mirrored"]
    assert report["warnings"] == []


def test_any_pose_finds_the_pose_of_a_deformed_shape():
    source, target = make.shapes("curve")
    matrix, (ours, theirs) = make.turn(140, 2), make.marks("curve")
    target = Shape(target.points[:, :2] @ matrix.T, segments=target.segments)
    assert make.error(fit(source, target, any_pose=True).transform(ours), theirs @ matrix.T) < 0.8


def test_a_mirror_is_found_when_allowed_and_is_not_a_fold(shape):
    matrix = make.turn(70, shape.dimension) @ mirror(shape)
    error, report = recovered(shape, matrix, any_pose=True, allow_mirror=True)
    assert error < 0.5
    assert report["alignment"]["mirrored"]
    assert report["jacobian"]["min"] > 0.8
    assert (report["flipped_faces"], report["warnings"]) == (0, [])


def test_a_mirror_is_used_only_if_allowed_and_needed():
    shape = SHAPES["outline"]
    assert not recovered(shape, mirror(shape), any_pose=True)[1]["alignment"]["mirrored"]
    report = recovered(shape, make.turn(120, 2), any_pose=True, allow_mirror=True)[1]
    assert not report["alignment"]["mirrored"]


@pytest.mark.parametrize("name", make.PAIRS)
def test_aligning_does_not_harm_shapes_that_are_aligned(name):
    unaligned = make.marks_error(fit(*make.paths(name), align="none"), name)
    assert make.marks_error(make.fitted(name), name) < 1.25 * unaligned + 0.05


def test_flat_shapes_at_different_heights_come_into_one_plane():
    source, target = make.shapes("curve")
    result = fit(make.placed(source, 1, [0, 0, -2]), make.placed(target, 1, [0, 0, 5]))
    assert_allclose(result.deformed.points[:, 2], 5)
    assert (
        make.error(result.deformed.points[:, :2], make.fitted("curve").deformed.points[:, :2]) < 0.1
    )


def test_affine_does_not_flatten_the_source_onto_a_plane():
    sheet = make.sheet()
    bump = sheet.with_points(sheet.points + np.exp(-8 * sheet.points[:, :1] ** 2) * [0, 0, 0.2])
    report = fit(bump, sheet, align="affine", quality="draft").report
    assert np.linalg.cond(np.array(report["alignment"]["matrix"])[:3, :3]) < 10


def test_three_landmarks_do_not_mirror_a_shape():
    shape = SHAPES["surface"]
    target, rows = make.placed(shape, make.turn(120)), [0, 2, 5]
    marks = shape.points[rows], target.points[rows]
    result = fit(shape, target, landmarks=marks, any_pose=True, allow_mirror=True, quality="draft")
    assert make.error(result.deformed.points, target.points) < 0.5


def test_a_far_speck_changes_nothing(shape):
    target = make.bent(shape)
    speck = 20 + 1e-3 * np.eye(3)[: shape.cells.shape[1], : shape.dimension]
    cells = np.r_[shape.cells, [len(shape.points) + np.arange(len(speck))]]
    littered = make.with_cells(np.r_[target.points, speck], cells)
    clean, dirty = (fit(shape, t, quality="draft").deformed.points for t in (target, littered))
    assert make.error(dirty, clean) < 0.01


def test_points_in_2d_reach_a_plane_at_another_height():
    points = SHAPES["outline"].points
    raised = np.column_stack([points, np.full(len(points), 5.0)])
    assert_allclose(fit(points, raised, quality="draft").deformed, raised, atol=1e-3)
    with pytest.raises(OptionError, match="different planes"):
        fit(points, raised, align="none")


def test_a_figure_is_never_turned_upside_down_in_silence(shared):
    """With its arm raised, this one is nearer to itself the other way up."""
    report = fit(*(shared / "starmen" / f"starmen_{k}.vtk" for k in (0, 9))).report
    turned = report["alignment"]["rotation_degrees"] > 60
    assert turned == any("weak evidence" in warning for warning in report["warnings"])
