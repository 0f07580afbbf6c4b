"""The report's figures against independent computations, and its warnings."""

import json
from dataclasses import replace
from importlib.metadata import version

import numpy as np
import ot
import pytest
import pyvista as pv
import synthetic as make
import torch
from numpy.testing import assert_allclose, assert_array_equal

from register import Transform, fit
from register.fitting.figures import flipped_faces

OUTLINE = make.outline()


def masses(shape):
    sizes = make.polydata(shape).compute_cell_sizes()
    sizes = sizes["Area" if shape.kind == "surface" else "Length"]
    totals = np.bincount(shape.cells.ravel(), np.repeat(sizes, len(shape.cells.T)))
    return totals / totals.sum()


def determinants(transform, points, step=1e-3):
    columns = [transform(points + h) - transform(points - h) for h in step * np.eye(3)]
    return np.linalg.det(np.stack(columns, axis=2) / (2 * step))


@pytest.fixture(scope="module", params=["curve", "surface"])
def case(request):
    """A fit in units far from one, whose gaps stay well above rounding."""
    source, target = make.shapes(request.param)
    source = replace(make.placed(source, 40), fields={"label": np.arange(len(source.points))})
    target = make.placed(target, 40, [300, -200, 0])
    return source, target, fit(source, target, quality="draft", stiffness=10, kernel_width="6%")


def test_the_size_is_the_targets(case):
    _, target, result = case
    variance = np.cov(target.points.T, aweights=masses(target), ddof=0).trace()
    assert result.report["size"] == pytest.approx(4 * variance**0.5, rel=0.01)


@pytest.mark.parametrize(("when", "time"), [("before", 0), ("after", 1)])
def test_distances_agree_with_vtk(case, when, time):
    source, target, result = case
    moved = result.transform(source, time)
    gaps = np.r_[make.distances(moved.points, target), make.distances(target.points, moved)]
    weights = np.r_[masses(source), masses(target)] / 2
    p95 = np.quantile(gaps, 0.95, weights=weights, method="inverted_cdf")
    expected = {"mean": weights @ gaps, "p95": float(p95), "max": gaps.max()}
    assert result.report["distance"][when] == pytest.approx(expected, rel=0.1)


def test_the_divergence_agrees_with_pot():
    result, (source, target) = make.fitted("curve"), make.shapes("curve")
    found = result.report["divergence"]
    epsilon = found["blur"] ** 2

    def cost(x, y):
        a, b, costs = masses(x), masses(y), ot.dist(x.points, y.points) / 2
        plan = ot.sinkhorn(a, b, costs, epsilon, numItermax=20_000, stopThr=1e-7)
        return (plan * (costs + epsilon * np.log(plan / np.outer(a, b) + 1e-300))).sum()

    start = result.transform(source, 0)
    expected = cost(start, target) - (cost(start, start) + cost(target, target)) / 2
    assert found["before"] == pytest.approx(expected, rel=0.05)
    assert 0 <= found["after"] < 0.1 * found["before"]


def test_the_path_length_follows_the_trajectories(case):
    source, _, result = case
    stops = [result.transform(source.points, time) for time in np.linspace(0, 1, 41)]
    expected = masses(source) @ np.linalg.norm(np.diff(stops, axis=0), axis=2).sum(0)
    assert result.report["path_length"] == pytest.approx(expected, rel=0.05)


def test_jacobians_agree_with_finite_differences(case):
    source, _, result = case
    found, on_shape = result.report["jacobian"], determinants(result.transform, source.points)
    assert_allclose([found["min"], found["max"]], [on_shape.min(), on_shape.max()], rtol=1e-3)
    assert_allclose(result.shapes[0].fields["log_jacobian"], np.log(on_shape), atol=1e-3)
    margin = 0.1 * result.report["size"]
    low, high = source.points.min(0) - margin, source.points.max(0) + margin
    around = determinants(result.transform, np.random.default_rng(0).uniform(low, high, (8000, 3)))
    assert_allclose([found["grid_min"], found["grid_max"]], [around.min(), around.max()], rtol=0.15)


def test_the_integration_and_inverse_errors_are_the_real_ones(case):
    source, _, result = case
    transform, report, deformed = result.transform, result.report, result.deformed.points
    doubled = tuple(replace(g, steps=2 * g.steps) for g in transform.geodesics)
    moves = np.linalg.norm(replace(transform, geodesics=doubled)(source.points) - deformed, axis=1)
    assert report["integration_error"] == pytest.approx(moves.max(), rel=0.1)
    misses = np.linalg.norm(transform.inverse()(deformed) - source.points, axis=1)
    assert misses.max() / 3 <= report["inverse_error"] <= 3 * misses.max()


def test_the_alignment_matrix_is_time_zero(case):
    source, _, result = case
    matrix = np.array(result.report["alignment"]["matrix"])
    expected = source.points @ matrix[:3, :3].T + matrix[:3, 3]
    assert_allclose(result.transform(source.points, 0), expected, atol=1e-6)


def test_the_saved_files_hold_the_result_and_its_fields(case, tmp_path):
    source, target, result = case
    result.save(tmp_path)
    mesh, transform = pv.read(tmp_path / "deformed.vtk"), Transform.load(tmp_path / "transform.npz")
    assert json.loads((tmp_path / "report.json").read_text()) == result.report
    assert_allclose(mesh.points, transform(source.points), atol=1e-6)
    assert_array_equal(mesh["label"], source.fields["label"])
    assert_allclose(mesh["displacement"], mesh.points - transform(source.points, 0), atol=1e-4)
    assert_allclose(mesh["log_jacobian"], result.shapes[0].fields["log_jacobian"], atol=1e-6)
    excess = abs(mesh["residual"] - make.distances(mesh.points, target))
    assert np.quantile(excess, 0.95) < 1e-4
    assert excess.max() < 0.002 * result.report["size"]


def test_parameters_are_resolved_in_the_files_units():
    pair = (make.placed(shape, 40) for shape in make.shapes("curve"))
    report = fit(*pair, blur="1%", kernel_width=3.0).report
    assert report["parameters"]["blur"] == pytest.approx(0.01 * report["size"])
    assert report["parameters"]["kernel_width"] == pytest.approx(3.0)
    assert report["parameters"]["dimension"] == 2
    blurs = [stage["blur"] for stage in report["stages"]]
    assert blurs == sorted(blurs, reverse=True)
    assert report["versions"]["torch"] == version("torch")
    assert report["seconds"]["fit"] > 0


def test_a_face_is_flipped_when_it_opposes_the_flow_and_not_when_it_turns_with_it():
    before = torch.tensor([[0.0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0]])
    triangles, half_turn = torch.tensor([[0, 1, 2], [1, 3, 2]]), torch.tensor([1.0, -1, -1])
    folded = torch.cat([before[:3], torch.tensor([[0.2, 0.2, 0]])])
    assert flipped_faces(triangles, before, folded, torch.eye(3).expand(4, 3, 3)) == 1
    turned = before * half_turn
    assert flipped_faces(triangles, before, turned, half_turn.diag().expand(4, 3, 3)) == 0


@pytest.mark.parametrize("name", make.PAIRS)
def test_a_good_fit_converges_and_warns_of_nothing(name):
    report = make.fitted(name).report
    assert (report["converged"], report["warnings"], report["flipped_faces"]) == (True, [], 0)


def assert_warns(result, cause, remedy):
    warnings = result.report["warnings"]
    assert any(cause in warning and remedy in warning for warning in warnings), warnings


@pytest.mark.parametrize("scale", [1 / 2.54, 2.54, 1000])
def test_other_units_warn(scale):
    result = fit(OUTLINE, make.placed(OUTLINE, scale), quality="draft")
    assert_warns(result, "units", "--align similarity")


@pytest.mark.parametrize("shape", [OUTLINE, make.pebble()], ids=["curve", "surface"])
def test_a_wrong_pose_warns(shape):
    target = make.placed(shape, make.turn(150, shape.dimension))
    result = fit(shape, target, quality="draft", align="none")
    assert_warns(result, "another pose", "--any-pose")


@pytest.mark.parametrize("any_pose", [False, True])
@pytest.mark.parametrize("shape", [OUTLINE, make.pebble()], ids=["curve", "surface"])
def test_a_mirror_image_warns(shape, any_pose):
    target = make.placed(shape, np.diag([-1, 1, 1][: shape.dimension]))
    result = fit(shape, target, quality="draft", any_pose=any_pose)
    assert_warns(result, "mirror image", "--allow-mirror")


def test_a_symmetric_shape_is_neither_turned_nor_mirrored():
    oval = make.placed(make.ring(), np.diag([1.3, 0.8]))
    assert fit(oval, make.placed(oval, np.diag([1.1, 0.9]))).report["warnings"] == []


def test_a_poor_fit_warns():
    assert_warns(fit(*make.paths("curve"), stiffness=1e4), "fit is poor", "--stiffness")


def test_a_collapse_onto_a_partial_target_warns():
    source, target = make.shapes("curve")
    result = fit(source, make.cropped(target, target.points[:, 0] < 0.2))
    assert_warns(result, "collapsed", "--partial")


def test_a_fit_that_is_still_moving_warns():
    result = fit(make.placed(OUTLINE, 0.04), OUTLINE)
    assert_warns(result, "fit did not converge", "--quality")
    assert result.report["converged"] is False


def test_a_flow_that_outruns_its_time_steps_warns(monkeypatch):
    monkeypatch.setattr("register.fitting.time_steps.MOST_STEPS", 6)
    result = fit(OUTLINE, make.placed(OUTLINE, 1, [4, 0]), align="none", quality="draft")
    assert_warns(result, "did not converge in time", "--stiffness")
    assert result.report["converged"] is False
