"""Accuracy on third-party shapes whose true correspondences are known."""

import numpy as np
import pytest
import synthetic as make

from register import Shape, fit, read


def load(shared, *names):
    """Return the source and the target, then their marks."""
    paths = [shared / name for name in names]
    marks = [read(path.with_name(f"{path.stem}_marks.csv")).points for path in paths]
    return *map(read, paths), *marks


def errors(result, marks, truth):
    return np.linalg.norm(result.transform(marks) - truth, axis=1)


@pytest.mark.parametrize(
    ("source", "target", "percent"),
    [
        ("poses/horse.ply", "poses/horse-01.ply", 1.0),
        ("poses/lion.ply", "poses/lion-03.ply", 0.8),
        ("bodies/man.ply", "bodies/woman.ply", 0.25),
        ("lungs/lung-2_exhale.csv", "lungs/lung-2_inhale.csv", 0.7),
        ("vertebrae/reference.ply", "vertebrae/vertebra-3.ply", 1.6),
        ("outlines/hand-0.vtk", "outlines/hand-2.vtk", 0.45),
    ],
)
def test_marks_land_near_their_true_places(shared, source, target, percent):
    source, target, marks, truth = load(shared, source, target)
    result = fit(source, target)
    assert errors(result, marks, truth).mean() < percent / 100 * make.size(target.points)
    assert result.report["jacobian"]["min"] > 0 and result.report["warnings"] == []


def test_noise_does_not_send_the_tail_down_a_leg(shared):
    source, target, marks, truth = load(shared, "poses/horse.ply", "poses/horse-01.ply")
    noise = np.random.default_rng(0).normal(size=source.points.shape)
    result = fit(
        source.with_points(source.points + 0.001 * make.size(source.points) * noise), target
    )
    assert errors(result, marks, truth).mean() < 0.01 * make.size(target.points)


@pytest.mark.parametrize("end", [-1, 1])
@pytest.mark.parametrize(
    "names", [("bodies/man.ply", "bodies/woman.ply"), ("mice/A_J.ply", "mice/DBA_2J.ply")]
)
def test_a_target_with_one_end_cut_off_loses_little(shared, names, end):
    source, target, marks, truth = load(shared, *names)
    axis = end * np.linalg.eigh(np.cov(target.points.T))[1][:, -1]
    areas = make.polydata(target).compute_cell_sizes()["Area"]
    heights = target.points[target.triangles].mean(axis=1) @ axis
    limit = np.quantile(heights, 0.7, weights=areas, method="inverted_cdf")
    whole = fit(source, target)
    part = fit(source, make.cropped(target, target.points @ axis < limit), partial=True)

    kept, uncovered = truth @ axis < limit, whole.deformed.points @ axis > limit
    assert errors(part, marks, truth)[kept].mean() < 1.5 * errors(whole, marks, truth)[kept].mean()
    sizes = [make.size(result.deformed.points[uncovered]) for result in (part, whole)]
    assert sizes[0] == pytest.approx(sizes[1], rel=0.15)


def test_stray_points_in_a_lung_change_little(shared):
    source, target, marks, truth = load(
        shared, "lungs/lung-4_exhale.csv", "lungs/lung-4_inhale.csv"
    )
    y = target.points
    strays = np.random.default_rng(0).uniform(y.min(0), y.max(0), (len(y) // 20, 3))
    clean, dirty = (fit(source, shape) for shape in (target, Shape(np.r_[y, strays])))
    assert errors(dirty, marks, truth).mean() < 1.25 * errors(clean, marks, truth).mean()


@pytest.mark.parametrize(("degrees", "any_pose"), [(0, True), (180, False)])
def test_a_galloping_horse_is_not_fitted_back_to_front(shared, degrees, any_pose):
    source, target, marks, truth = load(shared, "poses/horse.ply", "poses/horse-01.ply")
    turn = make.turn(degrees)
    result = fit(make.placed(source, turn), target, any_pose=any_pose)
    assert errors(result, marks @ turn.T, truth).mean() < 0.012 * make.size(target.points)


def test_a_body_squeezed_onto_a_part_of_one_warns(shared):
    source, target, _, _ = load(shared, "bodies/man.ply", "bodies/woman.ply")
    heights = target.points[:, 1]
    result = fit(source, make.cropped(target, heights < heights.min() + 0.7 * np.ptp(heights)))
    assert any("--partial" in warning for warning in result.report["warnings"])
