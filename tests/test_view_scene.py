"""What a scene says of a fit, and the parts that pages are made of."""

import re
import shlex
from dataclasses import dataclass, replace

import matplotlib
import numpy as np
import pytest
import synthetic as make
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import register
from register import Shape, fit
from register.fitting.command import command_of
from register.fitting.drawing.staging import Look, scene_of
from register.losses import MMD, Landmarks, Sinkhorn, Term
from register.view import charts, colours
from register.view.thinning import thinned
from register_cli.main import app


def layers(scene, name):
    return [layer for layer in scene.layers if layer.name == name]


@pytest.fixture(scope="module")
def gecko():
    result = make.fitted("curve")
    return result, scene_of(result._outcome), result.transform.centre[:2].numpy()


@pytest.mark.parametrize("time", [0, 0.13, 0.5, 0.77, 1])
def test_shapes_and_grid_follow_the_true_flow(gecko, time):
    result, scene, centre = gecko
    for (layer,) in (layers(scene, "Deformed"), layers(scene, "Grid")):
        start = result.transform.inverse()(layer.points + centre, 0)
        drawn = layer.at({"Time": time}) + centre
        assert_allclose(drawn, result.transform(start, time), atol=0.004 * result.report["size"])
    assert scene.flat


def test_momenta_start_as_stored_and_one_geodesic_runs_at_a_time(gecko):
    result, scene, _ = gecko
    arrows, first = layers(scene, "Momenta"), result.transform.geodesics[0]
    assert all(sum(a.exists_at({"Time": t}) for a in arrows) == 1 for t in (0, 0.37, 0.99, 1))
    tail, tip = arrows[0].points[arrows[0].cells[0]]
    strongest = first.momenta.norm(dim=1).argmax()
    momentum = first.momenta[strongest].numpy()
    assert_allclose(tail, first.control_points[strongest] * result.transform.size, atol=1e-5)
    assert_allclose(*(v / np.linalg.norm(v) for v in (tip - tail, momentum)), atol=1e-4)


def test_links_between_concentric_circles_are_radial_and_shrink():
    result = fit(make.ring(), make.placed(make.ring(), 1.4), quality="draft")
    (links,) = layers(scene_of(result._outcome), "Transport")
    start, end = links.at({"Time": 0})[links.cells.T]
    assert_allclose(end, 1.4 * start, atol=0.03)
    assert_allclose(*links.at({"Time": 1})[links.cells.T], atol=0.05)


def test_colours_stand_for_the_stored_fields(gecko):
    result, scene, _ = gecko
    (deformed,), (source,) = layers(scene, "Deformed"), layers(scene, "Source")
    by_name = {colouring.name: colouring for colouring in scene.colourings}
    assert_allclose(deformed.values["Residual"], result.shapes[0].fields["residual"])
    moved = np.linalg.norm(deformed.at({"Time": 1}) - deformed.points, axis=1)
    assert_allclose(deformed.values["Displacement"], moved, atol=1e-4)
    assert by_name["Log-Jacobian"].low == -by_name["Log-Jacobian"].high < 0
    assert_allclose(*(layer.painted(by_name["Correspondence"]) for layer in (source, deformed)))


def test_a_poor_fit_is_dark_and_its_colour_bar_says_that_it_stops_short(gecko):
    result, _, _ = gecko
    (shape,), size = result.shapes, result.report["size"]
    residuals = np.linspace(0.06, 0.4, len(shape.points)) * size
    poor = replace(shape, fields={**shape.fields, "residual": residuals})
    scene = scene_of(replace(result._outcome, deformed=[poor]))
    (deformed,), residual = layers(scene, "Deformed"), scene.colourings[0]
    assert (deformed.painted(residual) == colours.rgb(colours.PLASMA[-7:])).all()
    assert residual.ticks[::2] == ["0", f"≥ {0.05 * size:.2g}"]


def test_a_turn_swings_the_near_side_to_the_right_or_up():
    outcome = make.fitted("cloud")._outcome
    right, up, near = scene_of(outcome).axes
    assert_allclose(scene_of(outcome, Look(turn=(90, 0))).axes, [near, up, -right], atol=1e-9)
    assert_allclose(scene_of(outcome, Look(turn=(0, 90))).axes, [right, near, -up], atol=1e-9)


@pytest.mark.parametrize(
    "ramp, name, span",
    [
        (colours.VIRIDIS, "viridis", (0, 1)),
        (colours.MAGMA, "magma_r", (0, 0.85)),
        (colours.PLASMA, "plasma_r", (0.125, 1)),
        (colours.COOLWARM, "coolwarm", (0, 1)),
    ],
)
def test_ramps_are_the_perceptual_maps(ramp, name, span):
    ours = colours.Colouring("", "", ramp, -3, 5).paint(np.linspace(-3, 5, 50))
    theirs = matplotlib.colormaps[name](np.linspace(*span, 50))[:, :3]
    assert_allclose(ours / 255, theirs, atol=0.07)


def fibres(count=300):
    points = np.concatenate([make.helix(20).points + k for k in range(count)])
    starts = np.arange(len(points)).reshape(count, -1)[:, :-1].ravel()
    return Shape(points, segments=np.column_stack([starts, starts + 1]))


@pytest.mark.parametrize(
    "shape",
    [make.pebble(5), make.unwelded(make.pebble(4)), Shape(make.pebble(5).points), make.helix(9000)],
    ids=["surface", "soup", "cloud", "curve"],
)
def test_thinning_keeps_the_shape(shape):
    kept, cells = thinned(shape, 2000)
    assert 300 < len(kept) <= 2000 and cells.max() == len(kept) - 1
    light = (
        make.with_cells(shape.points[kept], cells)
        if cells.shape[1] > 1
        else Shape(shape.points[kept])
    )
    assert make.distances(shape.points[::7], light).max() < 0.03 * make.size(shape.points)


def test_thinning_keeps_whole_fibres():
    kept, cells = thinned(fibres(), 2000)
    assert 1000 < len(kept) <= 2000 and len(cells) == len(kept) * 19 / 20


def test_a_histogram_counts_every_value_once():
    chart = charts.histogram({"": np.r_[np.full(300, 0.1), np.full(100, 1.0)]}, "x", "y")
    heights = [charts.BOTTOM - float(y) for y in re.findall(r"V([\d.]+)H", chart)]
    assert sorted(filter(None, heights)) == pytest.approx(np.array([25, 75]) * 216 / 80, abs=0.1)


FILLED = Shape(make.sheet().points[:, :2], make.sheet().triangles)
ODD = {
    "unmoved": (make.ring(), make.ring(), {}),
    "filled": (FILLED, make.placed(FILLED, 1.1), {}),
    "few": (np.eye(3), 1.1 * np.eye(3), {"loss": "landmarks", "model": "geodesic"}),
    "unused": (make.with_unused_vertices(make.pebble(2)), make.pebble(2), {}),
    "far and tiny": (*(make.placed(make.helix(), k * 1e-6, 1.0) for k in (1, 1.1)), {}),
    "mixed": (*({"a": make.pebble(2), "b": make.placed(make.helix(), k)} for k in (1, 1.1)), {}),
    "fields": (
        replace(make.ring(), fields={"one": np.ones(200), "none": np.full(200, np.nan)}),
        make.outline(),
        {},
    ),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", ODD)
def test_odd_fits_have_reports_without_undefined_numbers(name):
    source, target, options = ODD[name]
    page = fit(source, target, quality="draft", **options)._page()
    assert not re.search(r"[>\" ,](nan|inf)\b", page)


def test_the_command_in_a_report_repeats_the_fit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, shape in ("it's a.vtk", make.ring(count=40)), ("b.vtk", make.outline(40)):
        register.write(replace(shape, fields={"f": shape.points[:, 0]}), name)
    given = ["it's a.vtk", "b.vtk", "--blur", "3%", "--quality", "draft", "--any-pose"]
    given += ["--feature", "f", "--stiffness", "2.5", "--landmarks", "it's a.vtk", "b.vtk"]
    assert CliRunner().invoke(app, [*given, "-o", "first"]).exit_code == 0
    program, *words = shlex.split(str(np.load("first/view.npz")["command"]))
    assert program == "register" and sorted(words) == sorted([*given, "--loss", "sinkhorn"])
    assert CliRunner().invoke(app, [*words, "-o", "second"]).exit_code == 0
    assert_allclose(*(register.read(f"{run}/deformed.vtk").points for run in ("first", "second")))


def test_a_fit_that_no_command_can_repeat_is_given_in_python():
    @dataclass
    class Weighted(Term):
        weights: np.ndarray

    def command(loss, **report):
        result = make.fitted("curve")
        return command_of(replace(result._fitted, loss=loss), result.report | report)

    in_memory = command(MMD("9%"), source="ndarray")
    assert in_memory == "register.fit(source, target, loss='mmd', blur='9%')"
    assert command(Sinkhorn() + Landmarks()).endswith("'sinkhorn', landmarks=landmarks)")
    assert re.fullmatch(r"register.fit\(.*tolerance=0.1.*", command(Sinkhorn(tolerance=0.1)))
    assert "Weighted(weights=array([1., 1.]))" in command(Weighted(np.ones(2)))
    assert command(MMD(), command="register atlas teeth") == "register atlas teeth"
