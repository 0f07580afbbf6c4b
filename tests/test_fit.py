"""`register.fit`, end to end. Errors and gaps are percentages of the size."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import synthetic as make
import torch
import trimesh
from numpy.testing import assert_allclose, assert_array_equal

import register
from register import Shape, engine, fit, losses
from register.errors import FileError, OptionError, ShapeError

OUTLINE = make.outline()


def assert_no_fold(result):
    assert min(result.report["jacobian"]["min"], result.report["jacobian"]["grid_min"]) > 0


def doubling_error(result, source):
    """The largest move of a vertex when every geodesic takes twice the steps, over the size."""
    doubled = tuple(replace(g, steps=2 * g.steps) for g in result.transform.geodesics)
    moved = replace(result.transform, geodesics=doubled)(source.points)
    return np.linalg.norm(moved - result.shapes[0].points, axis=1).max() / result.report["size"]


def round_trip_error(result, source):
    back = result.transform.inverse()(result.shapes[0].points)
    return np.linalg.norm(back - source.points, axis=1).max() / make.size(source.points)


@pytest.mark.parametrize(
    ("name", "marks", "gap"), [("surface", 1.0, 0.08), ("curve", 0.5, 0.03), ("cloud", 0.7, 0.5)]
)
def test_the_sample_pairs_reach_their_marks(name, marks, gap):
    result = make.fitted(name)
    assert make.marks_error(result, name) < marks
    assert make.gap(result.deformed, make.shapes(name)[1]) < gap
    assert_no_fold(result)


def test_the_hippocampus_pair_fits_closely(shared):
    source, target = (shared / "hippocampus" / f"{side}.vtk" for side in ("source", "target"))
    result = fit(source, target)
    assert make.gap(result.deformed, register.read(target)) < 0.09
    assert result.report["warnings"] == []


@pytest.mark.parametrize("name", make.PAIRS)
def test_the_flow_is_accurate_in_time_and_inverts(name):
    result, source = make.fitted(name), make.shapes(name)[0]
    assert doubling_error(result, source) < 1e-3
    assert round_trip_error(result, source) < 1e-4


def test_a_violent_flow_takes_more_steps_and_stays_accurate():
    source = make.ring()
    gentle, violent = (
        fit(source, make.ring(lambda t, h=height: 1 + h * np.cos(7 * t), 400))
        for height in (0.05, 0.7)
    )
    assert sum(violent.report["time_steps"]) > 2 * sum(gentle.report["time_steps"])
    assert doubling_error(violent, source) < 1e-3
    assert round_trip_error(violent, source) < 1e-4
    assert_no_fold(violent)


@pytest.mark.parametrize("name", ["curve", "surface"])
@pytest.mark.parametrize("loss", ["mmd", "energy", "currents", "varifold"])
def test_each_loss_registers(loss, name):
    source, target = make.shapes(name)
    result = fit(source, target, loss, quality="draft" if name == "surface" else "standard")
    assert make.gap(result.deformed, target) < 0.4
    assert make.marks_error(result, name) < 3
    assert_no_fold(result)


@pytest.mark.parametrize("name", ["curve", "surface"])
def test_the_landmark_loss_brings_rows_onto_rows(name):
    source, target = make.marks(name)
    assert make.error(fit(source, target, "landmarks").deformed, target) < 0.3


@pytest.mark.parametrize(
    ("model", "gaussians", "gap", "marks"), [("geodesic", 4, 0.06, 0.6), ("textbook", 1, 0.7, 3)]
)
def test_the_other_models_register_with_one_geodesic(model, gaussians, gap, marks):
    source, target = make.shapes("curve")
    result = fit(source, target, model=model)
    assert [len(geodesic.widths) for geodesic in result.transform.geodesics] == [gaussians]
    assert make.gap(result.deformed, target) < gap
    assert make.marks_error(result, "curve") < marks
    assert_no_fold(result)


@pytest.mark.parametrize("stiffness", [1, 1e-4])
@pytest.mark.parametrize("quality", ["draft", "standard", "fine"])
def test_no_quality_folds(quality, stiffness):
    source, target = make.shapes("curve")
    result = fit(source, target, quality=quality, stiffness=stiffness)
    assert make.gap(result.deformed, target) < 0.1
    assert result.transform.jacobian(3 * torch.rand(5000, 2) - 1.5).det().min() > 0
    assert_no_fold(result)


def test_a_stiffer_fit_deforms_less():
    stiff, usual = fit(*make.paths("curve"), stiffness=1000), make.fitted("curve")
    assert stiff.report["path_length"] < 0.7 * usual.report["path_length"]
    assert stiff.report["jacobian"]["min"] > usual.report["jacobian"]["min"]


def cloud(shape):
    return Shape(shape.points)


def wires(shape):
    return Shape(shape.points, segments=shape.triangles[:, :2])


def whole(shape):
    return shape


@pytest.mark.parametrize(
    ("shape", "source_kind", "target_kind"),
    [
        *[
            pytest.param(shape, *kinds, id=f"{name}-{kinds[0].__name__}-{kinds[1].__name__}")
            for name, shape in (("outline", OUTLINE), ("helix", make.helix()))
            for kinds in ((whole, whole), (whole, cloud), (cloud, whole), (cloud, cloud))
        ],
        *[
            pytest.param(make.pebble(), a, b, id=f"pebble-{a.__name__}-{b.__name__}")
            for a, b in ((whole, cloud), (cloud, whole), (whole, wires), (wires, whole))
        ],
    ],
)
def test_any_kind_of_shape_fits_any_other(shape, source_kind, target_kind):
    source, truth = source_kind(shape), make.bent(shape)
    result = fit(source, target_kind(truth), quality="draft")
    assert (result.deformed.kind, result.deformed.dimension) == (source.kind, source.dimension)
    assert make.distances(result.deformed.points, truth).mean() < 0.006 * make.size(truth.points)
    before = make.error(source.points, truth.points)
    assert make.error(result.deformed.points, truth.points) < 0.7 * before


@pytest.mark.parametrize(
    "convert", [np.array, np.float32, torch.tensor, lambda points: torch.tensor(points).float()]
)
def test_arrays_and_tensors_come_back_as_they_were_given(convert):
    truth = make.bent(OUTLINE).points
    source = convert(OUTLINE.points)
    deformed = fit(source, convert(truth), quality="draft").deformed
    assert (type(deformed), deformed.dtype) == (type(source), source.dtype)
    assert make.error(np.asarray(deformed), truth) < 2
    assert_allclose(source, OUTLINE.points, atol=1e-6)


def test_paths_and_the_meshes_of_other_libraries_give_the_same_fit(tmp_path):
    pair = make.pebble(2), make.bent(make.pebble(2))
    run = partial(fit, quality="draft")
    expected = run(*pair).deformed.points
    files = [tmp_path / "a.vtp", tmp_path / "b.vtp"]
    for shape, file in zip(pair, files, strict=True):
        register.write(shape, file)
    assert_array_equal(run(files[0], str(files[1])).deformed.points, expected)
    mesh = run(*map(make.polydata, pair)).deformed
    assert_array_equal(mesh.points, expected)
    assert_array_equal(mesh.regular_faces, pair[0].triangles)
    mesh = run(*(trimesh.Trimesh(s.points, s.triangles, process=False) for s in pair)).deformed
    assert_array_equal(mesh.vertices, expected)
    assert_array_equal(mesh.faces, pair[0].triangles)


@pytest.mark.parametrize("name", make.PAIRS)
def test_the_same_input_gives_the_same_result_and_draws_no_random_numbers(name):
    expected = make.fitted(name).deformed.points
    state = torch.manual_seed(5).get_state()
    assert_array_equal(fit(*make.paths(name)).deformed.points, expected)
    assert torch.get_rng_state().equal(state)


@pytest.mark.parametrize("name", make.PAIRS)
def test_a_shape_fitted_to_itself_stays_put(name):
    shape = make.shapes(name)[0]
    result = fit(shape, shape)
    assert abs(result.deformed.points - shape.points).max() < 1e-3 * make.size(shape.points)
    assert result.report["warnings"] == []


@pytest.mark.parametrize("name", ["curve", "cloud"])
@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, 1e6)])
def test_units_and_origin_do_not_matter(name, scale, shift):
    result = fit(*(make.placed(shape, scale, shift) for shape in make.shapes(name)))
    found = (result.deformed.points - shift) / scale
    assert make.error(found, make.fitted(name).deformed.points) < 0.15
    assert result.report["warnings"] == []


RESAVED = {
    "shuffled": make.shuffled,
    "reversed": partial(make.rewound, share=1),
    "mixed winding": partial(make.rewound, share=0.5),
    "unwelded": make.unwelded,
    "unused vertices": make.with_unused_vertices,
}


@pytest.fixture(scope="module", params=["curve", "surface"])
def reference(request):
    pair = make.shapes("curve") if request.param == "curve" else [make.pebble(), make.pebble(2)]
    source, target = pair[0], make.bent(pair[1], 0.1 * (request.param == "surface"))
    return source, target, fit(source, target, quality="draft").deformed.points


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("how", RESAVED)
def test_how_a_shape_was_saved_does_not_matter(reference, how, side):
    *pair, expected = reference
    points = pair[0].points
    pair[side] = RESAVED[how](pair[side])
    result = fit(*pair, quality="draft")
    assert make.error(result.transform(points), expected) < 0.1
    assert_array_equal(result.deformed.cells, pair[0].cells)
    assert_allclose(result.deformed.points, result.transform(pair[0].points), atol=1e-9)
    assert result.report["warnings"] == []


def chamfer(source, target):
    squares = (source.points[:, None] - target.points).square().sum(2)
    return source.weights @ squares.amin(1) + target.weights @ squares.amin(0)


@pytest.mark.parametrize(
    "loss",
    [chamfer, losses.Sinkhorn() + 0.5 * losses.Varifold(), chamfer + 2 * losses.MMD()],
    ids=["function", "sum", "function and term"],
)
def test_a_plain_function_and_sums_of_terms_are_losses(loss):
    target = make.bent(OUTLINE)
    assert make.gap(fit(OUTLINE, target, loss).deformed, target) < 0.3


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_fit_needs_no_gradients_from_its_caller(mode):
    expected = make.fitted("curve").deformed.points
    with mode():
        assert_array_equal(fit(*make.paths("curve")).deformed.points, expected)
        assert not torch.is_grad_enabled()


def test_two_threads_fit_at_once():
    names = ["curve", "cloud"]
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda name: fit(*make.paths(name)), names))
    for name, result in zip(names, results, strict=True):
        assert make.error(result.deformed.points, make.fitted(name).deformed.points) < 0.1


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_child_forked_after_a_fit_can_fit():
    script = """
import multiprocessing, sys
import torch, register

def run():
    return register.fit(*sys.argv[1:], quality="draft").deformed.points

torch.set_num_threads(2)
expected = run()
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(abs(pool.apply_async(run).get(timeout=60) - expected).mean())
"""
    command = [sys.executable, "-c", script, *make.paths("cloud")]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) < 0.005


def test_the_tiled_back_end_gives_the_same_fit():
    expected = make.fitted("curve").deformed.points
    with engine.use_backend("tiled"):
        assert make.error(fit(*make.paths("curve")).deformed.points, expected) < 0.1


def test_progress_only_rises():
    shares = []
    fit(*make.paths("curve"), progress=lambda share, doing: shares.append(share))
    assert shares == sorted(shares)
    assert len(set(shares)) > 10
    assert shares[0] == 0 and 0.9 < shares[-1] <= 1


CORNERS = np.array([[0, 0, 0], [1, 0, 0.2], [0.2, 0.8, 0.5]])
LINE = np.linspace(-1, 1, 30)[:, None]
TINY = {
    "one triangle": Shape(CORNERS, [[0, 1, 2]]),
    "one segment": make.polyline(CORNERS[:2]),
    "line in the plane": make.polyline(LINE * [1, 0]),
    "line in space": make.polyline(LINE * [1, 2, 3]),
    "points on a line": Shape(LINE * [1, 2, 3]),
    "flat sheet": make.sheet(4),
    "tilted sheet": make.placed(make.sheet(4), make.turn(50)),
}


@pytest.mark.parametrize("name", TINY)
def test_tiny_and_flat_shapes_grow_onto_their_targets(name):
    source, target = TINY[name], make.placed(TINY[name], 1.2, 0.5)
    result = fit(source, target, quality="draft")
    unscaled = source.points - source.points.mean(0) + target.points.mean(0)
    before = make.error(unscaled, target.points)
    assert make.error(result.deformed.points, target.points) < 0.6 * before
    assert_no_fold(result)


@pytest.mark.parametrize("points", [CORNERS[:2], CORNERS, CORNERS.repeat(20, axis=0)], ids=len)
def test_a_few_points_end_far_closer_than_their_spacing(points):
    target = 1.2 * points + 5
    result = fit(points, target, quality="draft")
    assert np.linalg.norm(result.deformed - target, axis=1).max() < 0.2
    assert_no_fold(result)


def test_a_flat_sheet_bends_into_space():
    sheet = make.sheet()
    target = sheet.with_points(sheet.points + np.cos(2 * sheet.points[:, :1]) * [0, 0, 0.3])
    assert make.gap(fit(sheet, target, quality="draft").deformed, target) < 0.2


@pytest.mark.parametrize(
    ("source", "target", "loss", "message"),
    [
        (CORNERS[:1], CORNERS, "sinkhorn", "source.*no extent"),
        (CORNERS, np.full((9, 3), 0.1), "sinkhorn", "target.*no extent"),
        (CORNERS, np.zeros((9, 3)), "sinkhorn", "target.*no extent"),
        (Shape(CORNERS, [[0, 1, 1]]), CORNERS, "sinkhorn", "source.*no mass"),
        (CORNERS[:, :2], CORNERS, "sinkhorn", "2-D and 3-D.*source"),
        (CORNERS, CORNERS[:, :2], "sinkhorn", "2-D and 3-D.*target"),
        (CORNERS, np.empty((0, 3)), "sinkhorn", "no points"),
        (CORNERS, CORNERS * np.nan, "sinkhorn", "not finite"),
        (CORNERS, None, "sinkhorn", "not a shape"),
        (CORNERS, CORNERS, "varifold", "two surfaces or two curve sets"),
        (make.helix(), make.sphere(), "currents", "not curves and surface"),
        (CORNERS, CORNERS[:2], "landmarks", "3 on the source and 2 on the target"),
    ],
)
def test_shapes_that_cannot_be_fitted_say_why(source, target, loss, message):
    with pytest.raises(ShapeError, match=message):
        fit(source, target, loss)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "chamfer"}, "no loss 'chamfer'"),
        ({"loss": losses.Sinkhorn}, "function of two measures"),
        ({"loss": losses.Sinkhorn(), "blur": 1}, "loss object"),
        ({"loss": "mmd", "reach": 1}, "has no reach"),
        ({"loss": lambda a, b: a.points.sum() * np.nan}, "not finite"),
        ({"smoothness": 1}, "no option 'smoothness'"),
        ({"model": "spline"}, "model must be one of"),
        ({"quality": "best"}, "quality must be one of"),
        ({"align": None}, "align must be one of"),
        ({"device": "tpu"}, "device must be one of"),
        ({"stiffness": 0}, "stiffness"),
        ({"stiffness": np.nan}, "stiffness"),
        ({"stiffness": "high"}, "stiffness"),
        ({"blur": -1}, "blur"),
        ({"blur": 1e-9}, "blur must be between"),
        ({"reach": "far"}, "reach"),
        ({"kernel_width": "5000%"}, "kernel width must be between"),
        ({"partial": "false"}, "True or False"),
        ({"weights": np.ones(3)}, "name a point field"),
        ({"features": 3}, "names of point fields"),
        ({"quality": ["fine"]}, "quality must be one of"),
        ({"threads": 0}, "threads"),
        ({"allow_mirror": True}, "any-pose"),
        ({"any_pose": True, "align": "none"}, "align none"),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else value,
)
def test_nonsense_options_are_named(options, message):
    with pytest.raises(OptionError, match=message):
        fit(OUTLINE, OUTLINE, **options)


def test_a_result_replaces_files_only_when_forced(tmp_path):
    result, report = make.fitted("curve"), tmp_path / "report.json"
    result.save(tmp_path)
    report.write_text("earlier")
    with pytest.raises(FileError, match="already exists"):
        result.save(tmp_path)
    assert report.read_text() == "earlier"
    result.save(tmp_path, force=True)
    assert report.read_text().startswith("{")


@pytest.mark.parametrize("loss", ["sinkhorn", "varifold"])
def test_the_default_dtype_of_torch_does_not_matter(loss):
    shapes, options = (make.pebble(2), make.bent(make.pebble(2))), {"quality": "draft"}
    expected = fit(*shapes, loss, **options).deformed.points
    torch.set_default_dtype(torch.float64)
    try:
        assert make.error(fit(*shapes, loss, **options).deformed.points, expected) < 0.01
    finally:
        torch.set_default_dtype(torch.float32)


def test_numpy_scalars_serve_as_options(tmp_path):
    ring = make.ring()
    fit(ring, ring, any_pose=np.True_, stiffness=np.int64(2), features=None).save(tmp_path)
    assert json.loads((tmp_path / "report.json").read_text())["parameters"]["stiffness"] == 2
