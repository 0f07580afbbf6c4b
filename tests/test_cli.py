"""The `register` command."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import ot
import pytest
import synthetic as make
import torch
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from register import Shape, Transform, read, write
from register.errors import FileError
from register_cli.main import app

SOURCE, TARGET = make.paths("curve")
OUTPUTS = {"deformed.vtk", "transform.npz", "view.npz", "report.json", "report.html"}
LAUNCH = "from register_cli.main import app; app()"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def transform():
    make.fitted("curve").save("saved")
    return "saved/transform.npz"


def run(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.stderr
    return done


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def assert_fails(arguments, message, status=1):
    """The command says one line on standard error, and changes no file."""
    before = contents()
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert (done.exit_code, done.stdout) == (status, "")
    (line,) = done.stderr.splitlines()
    assert line.startswith("register: ") and message in line
    assert contents() == before


def report(folder="out"):
    return json.loads(Path(folder, "report.json").read_text())


def saved(name, shape):
    write(shape if isinstance(shape, Shape) else Shape(shape), name)
    return name


def test_two_shapes_are_fitted_summarised_and_written():
    done = run(SOURCE, TARGET)
    folder = Path("curve_source_to_curve_target")
    assert {path.name for path in folder.glob("[!.]*")} == OUTPUTS
    assert_allclose(read(folder / "deformed.vtk").points, make.fitted("curve").deformed.points)
    assert f"-> {report(folder)['distance']['after']['mean']:.3g}" in done.stdout
    assert "no warnings" in done.stdout and str(folder) in done.stdout
    assert done.stderr == ""


@pytest.mark.parametrize("start", [["fit", "-o", "out"], ["-o", "out"]])
def test_options_reach_the_fit_from_any_position(start):
    options = """--loss varifold --blur 0.02 --kernel-width 0.1 --quality draft --model geodesic
        --align similarity --any-pose --allow-mirror --stiffness 2 --device cpu --no-pictures
        --scales 1 --scales 2"""
    run(*start, SOURCE, TARGET, *options.split())
    expected = {"blur": 0.02, "kernel_width": 0.1, "quality": "draft", "model": "geodesic"}
    expected |= {"align": "similarity", "any_pose": True, "allow_mirror": True, "stiffness": 2}
    used = report()["parameters"]
    assert {name: used[name] for name in expected} == pytest.approx(expected)
    assert "Varifold" in used["loss"] and "scales=(1.0, 2.0)" in used["loss"]


def test_guidance_reaches_the_fit():
    files = [
        saved(name, replace(s, fields={"w": np.ones(len(s.points)), "f": s.points[:, 0]}))
        for name, s in zip(["a.vtk", "b.vtk"], make.shapes("curve"), strict=True)
    ]
    marks = [make.DATA / f"curve_{side}_marks.csv" for side in ("source", "target")]
    options = ["--weights", "w", "--feature", "f", "--partial", "--reach", "2%"]
    run(*files, "-o", "out", "--landmarks", *marks, *options)
    used = report()["parameters"]
    assert (used["weights"], used["features"], used["partial"]) == ("w", ["f"], True)
    assert "Landmarks" in used["loss"] and "2%" in used["loss"]


def test_more_pairs_are_more_objects_written_in_order():
    radii = [1.0, 0.9, 0.7, 0.6, 0.4, 0.3]
    run(*(saved(f"{r}.vtk", make.placed(make.ring(), r)) for r in radii), "-o", "out")
    for name, radius in zip(["deformed", "deformed_2", "deformed_3"], radii[1::2], strict=True):
        assert_allclose(np.linalg.norm(read(f"out/{name}.vtk").points, axis=1), radius, atol=0.02)


def test_warnings_go_to_standard_error_and_the_result_is_kept():
    done = run(SOURCE, TARGET, "-o", "out", "--stiffness", "1e4")
    assert "with warnings" in done.stdout
    assert done.stderr.splitlines() == [f"warning: {text}" for text in report()["warnings"]]


def test_apply_moves_a_shape_there_and_back(transform):
    run("apply", transform, SOURCE, "-o", "there.vtp")
    run("apply", transform, "there.vtp", "-o", "back.vtk", "--inverse")
    assert_allclose(read("there.vtp").points, read("saved/deformed.vtk").points, atol=1e-6)
    assert_allclose(read("back.vtk").points, read(SOURCE).points, atol=1e-4)
    assert_allclose(read("back.vtk").segments, read(SOURCE).segments)


@pytest.mark.parametrize("time", [0, 0.4, 1])
def test_apply_moves_landmarks_to_any_time(transform, time):
    run("apply", transform, make.DATA / "curve_source_marks.csv", "-o", "m.csv", "--time", time)
    expected = make.fitted("curve").transform(make.marks("curve")[0], time)
    assert_allclose(np.loadtxt("m.csv", delimiter=",", skiprows=1), expected, atol=1e-6)


def test_composed_transforms_act_in_turn(transform):
    run("compose", transform, "--inverse", "-o", "back.npz")
    run("compose", transform, transform, "back.npz", "-o", "whole.npz")
    run("apply", "whole.npz", SOURCE, "-o", "there.vtk")
    assert_allclose(read("there.vtk").points, read("saved/deformed.vtk").points, atol=1e-6)


def distance(*arguments):
    found = json.loads(run("distance", *arguments, "--json").stdout)
    assert found["converged"] is True
    return found["value"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", 12.5),
        ("--p 1", 5),
        ("--blur 1 --reach 3", 19 * (1 - np.exp(-12.5 / 19))),
        ("--loss energy", 5),
        ("--loss mmd --blur 4", 1 - np.exp(-25 / 32)),
    ],
)
def test_the_distance_between_two_points_has_its_closed_form(options, expected):
    files = saved("a.csv", [[1, 1, 1]]), saved("b.csv", [[4, 5, 1]])
    assert distance(*files, *options.split()) == pytest.approx(expected, rel=1e-4)
    assert float(run("distance", *files, *options.split()).stdout.split()[0]) == pytest.approx(
        expected, rel=1e-4
    )


def test_the_weighted_distance_agrees_with_pot():
    rng = np.random.default_rng(0)
    x, y = (Shape(rng.random((n, 3)) + n / 99, fields={"w": rng.random(n)}) for n in (40, 55))

    def cost(x, y):
        a, b = (shape.fields["w"] / shape.fields["w"].sum() for shape in (x, y))
        costs = ot.dist(x.points, y.points) / 2
        plan = ot.sinkhorn(a, b, costs, 0.04, numItermax=50_000)
        return (plan * (costs + 0.04 * np.log(plan / np.outer(a, b)))).sum()

    found = distance(saved("a.vtk", x), saved("b.vtk", y), "--blur", 0.2, "--weights", "w")
    assert found == pytest.approx(cost(x, y) - (cost(x, x) + cost(y, y)) / 2, rel=1e-4)


def test_currents_see_winding_and_varifolds_do_not():
    stick = make.polyline(np.array([[0, 0, 0], [3, 0, 0]]))
    files = saved("a.vtk", stick), saved("b.vtk", make.rewound(stick, 1))
    assert distance(*files, "--loss", "currents") == pytest.approx(2)
    assert distance(*files, "--loss", "currents", "--raw-masses") == pytest.approx(18)
    assert distance(*files, "--loss", "varifold") == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("shape", "kind", "counts"),
    [
        (make.sphere(1), "surface", [42, 80, 0]),
        (make.helix(9), "curves", [9, 0, 8]),
        (Shape(np.eye(3)), "points", [3, 0, 0]),
    ],
)
def test_info_counts_what_a_file_holds(shape, kind, counts):
    file = saved("a.vtk", replace(shape, fields={"height": shape.points[:, 2]}))
    facts = json.loads(run("info", file, "--json").stdout)
    assert [facts["points"], facts["triangles"], facts["segments"]] == counts
    assert (facts["kind"], facts["fields"]) == (kind, ["height"])
    assert_allclose([facts["lowest"], facts["highest"]], [shape.points.min(0), shape.points.max(0)])
    assert ["points", str(counts[0])] in map(str.split, run("info", file).stdout.splitlines())


@pytest.mark.parametrize(
    ("arguments", "message", "status"),
    [
        (["missing.vtk", TARGET], "missing.vtk", 1),
        ([SOURCE, "cut.vtk"], "cut.vtk", 1),
        ([SOURCE, "point.csv"], "point.csv: the target cannot be fitted: it has no extent", 1),
        ([SOURCE, TARGET, "--weights", "mass"], "no point field 'mass'", 1),
        ([SOURCE, TARGET, "--allow-mirror"], "--any-pose", 1),
        ([SOURCE, TARGET, "--blur", "1e-9", "-o", "a/b"], "blur must be between", 1),
        ([SOURCE, TARGET, "-o", "point.csv/out"], "is a file", 1),
        ([SOURCE], "TARGET", 2),
        ([SOURCE, TARGET, SOURCE], "pairs", 2),
        ([SOURCE, TARGET, "--loss", "chamfer"], "chamfer", 2),
        ([SOURCE, TARGET, "--blur", "wide"], "--blur", 2),
        ([SOURCE, TARGET, "--smooth"], "--smooth", 2),
        (["apply", "cut.vtk", SOURCE, "-o", "x.vtk"], "cut.vtk", 1),
        (["apply", "saved/transform.npz", SOURCE], "--output", 2),
        (["apply", "saved/transform.npz", SOURCE, "-o", "x.doc"], "x.doc", 1),
        (["apply", "saved/transform.npz", SOURCE, "-o", "x.vtk", "--time", "nan"], "time", 1),
        (["distance", SOURCE, TARGET, "--p", "3"], "--p", 2),
        (["distance", SOURCE, TARGET, "--loss", "mmd", "--reach", "1"], "no reach", 1),
        (["distance", SOURCE, "point.csv", "--loss", "varifold"], "curves and points", 1),
        (["info", "saved"], "saved", 1),
        ([make.paths("surface")[0], "flat.csv"], "flat.csv: 2-D and 3-D do not mix", 1),
        (["distance", "flat.csv", make.paths("surface")[0]], "flat.csv, ", 1),
        (["distance", SOURCE, "far.csv", "--loss", "mmd"], "far.csv: a coordinate is beyond", 1),
        ([SOURCE, TARGET, "--stiffness", "nan"], "stiffness", 1),
        ([SOURCE, TARGET, "--device", "cuda"], "no CUDA device", 1),
        (["distance", SOURCE, TARGET, "--device", "cuda"], "no CUDA device", 1),
        (["apply", "saved/transform.npz", SOURCE, "-o", "absent/x.vtk"], "no folder absent", 1),
        (["compose", "saved/transform.npz", "-o", "x.vtk"], ".npz", 2),
    ],
)
def test_an_error_is_one_line_and_leaves_nothing(
    transform, monkeypatch, arguments, message, status
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    saved("far.csv", 1e200 * np.eye(3))
    saved("flat.csv", make.ring().points[:, :2])
    Path("cut.vtk").write_bytes(TARGET.read_bytes()[:2000])
    saved("point.csv", [[1, 2, 3]])
    assert_fails(arguments, message, status)


def test_earlier_output_is_replaced_only_by_force(transform):
    fit = [SOURCE, TARGET, "-o", "saved", "--quality", "draft"]
    assert_fails(fit, "--force")
    run(*fit, "--force")
    assert report("saved")["parameters"]["quality"] == "draft"
    apply = ["apply", transform, SOURCE, "-o", saved("x.csv", [[1, 2, 3]])]
    assert_fails(apply, "--force")
    run(*apply, "--force")
    assert len(read("x.csv").points) == len(read(SOURCE).points)


def test_force_never_replaces_an_input(transform):
    shutil.copy(SOURCE, "a.vtk")
    assert_fails(["saved/deformed.vtk", TARGET, "-o", "saved/../saved", "--force"], "is an input")
    assert_fails(["apply", transform, "a.vtk", "-o", Path("a.vtk").resolve(), "--force"], "input")


@pytest.mark.parametrize("folder", ["saved", "new"])
def test_a_failure_while_writing_leaves_things_as_they_were(transform, monkeypatch, folder):
    def fail(self, path):
        raise FileError("no space left on the device")

    monkeypatch.setattr(Transform, "save", fail)
    assert_fails([SOURCE, TARGET, "-o", folder, "--force", "--quality", "draft"], "no space")


def test_help_and_version():
    for arguments in [], ["-h"], ["--help"]:
        assert all(name in run(*arguments).stdout for name in ("fit", "apply", "distance", "info"))
    assert run("--version").stdout == f"register {version('register')}\n"


@pytest.mark.parametrize(
    ("arguments", "status"),
    [("--help", 0), ("fit --help", 0), ("a", 2), ("a b c", 2), ("a b --blur wide", 2)],
)
def test_help_and_usage_errors_import_nothing_heavy(arguments, status):
    command = [sys.executable, "-X", "importtime", "-c", LAUNCH, *arguments.split()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    imported = {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert done.returncode == status
    assert "typer" in imported
    assert not imported & {"torch", "vtkmodules", "pyvista", "numba"}


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_shows_a_progress_bar():
    ours, theirs = os.openpty()
    command = [sys.executable, "-c", LAUNCH, *make.paths("surface"), "-o", "out"]
    terminal = {"TERM": "xterm", "COLUMNS": "100", "PYTHONUTF8": "1"}
    shown = b""
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | terminal
    ) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):  # how Linux says that the other end has closed
            while chunk := os.read(ours, 4096):
                shown += chunk
        os.close(ours)
        summary = process.stdout.read()
    assert process.returncode == 0
    assert "━".encode() in shown and b"Scale " in shown
    assert summary.startswith(b"Fitted in")
