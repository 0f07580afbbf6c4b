"""Regression on time, and parallel transport."""

import json
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pytest
import torch
from families import grown, of_two_modes, shape_difference
from synthetic import error, gap, outline, placed, turn
from typer.testing import CliRunner

import register
from register import engine, population
from register.deformation import Geodesic
from register.deformation.parallel import parallel_transport
from register.errors import OptionError
from register_cli.main import app

TIMES = np.array([0, 0.2, 0.4, 0.8, 1.0])


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("growth")
    paths = [root / f"visit{k}.vtk" for k in range(len(TIMES))]
    for k, (path, time) in enumerate(zip(paths, TIMES, strict=True)):
        register.write(grown(outline(150 + 9 * k), time), path)
    rows = [f"visit{k}.vtk;" + f"{2020 + time}".replace(".", ",") for k, time in enumerate(TIMES)]
    (root / "visits.csv").write_text("\n".join(["file;year", *rows]))
    options = "--time", "year", "--at", 2020.6, "--threads", 1, "-o", root / "out"
    outcome = run("regress", *paths, "--metadata", root / "visits.csv", *options)
    assert outcome.exit_code == 0, outcome.output
    return root / "out"


def test_regression_recovers_a_known_geodesic(folder):
    assert json.loads((folder / "regression.json").read_text())["explained"] > 0.98
    held_out = register.read(folder / "predicted_2020.6.vtk")
    assert error(held_out.points[:, :2], grown(outline(150), 0.6).points) < 0.5
    assert run("predict", folder, "--at", 2021.3, "-o", folder / "later.vtk").exit_code == 0
    later = register.read(folder / "later.vtk")
    assert error(later.points[:, :2], grown(outline(150), 1.3).points) < 1


def test_the_unit_of_time_does_not_matter(folder):
    study = population.Atlas.load(folder / "atlas")
    expected = register.read(folder / "predicted_2020.6.vtk").points
    clocks = [
        lambda t: 1.7e9 + 3e7 * t,
        lambda t: -1e-9 * t,
        lambda t: date(2001, 2, 3) + timedelta(days=round(1000 * t)),
    ]
    for clock in clocks:
        regression = population.regress(study, map(clock, TIMES))
        assert np.allclose(regression.predict(clock(0.6)).points, expected, atol=1e-4)
    with pytest.raises(OptionError, match="must be a date"):
        regression.predict(0.6)
    with pytest.raises(OptionError, match="too far"):
        regression.predict("9000-01-01")
    with pytest.raises(OptionError, match="two different times"):
        population.regress(study, [1, 1, None, 1, 1])


def test_poses_that_are_unrelated_to_time_are_not_predicted():
    poses = zip(TIMES, (20, -20, 0, 15, -10), (3, -2, 1, -3, 2), strict=True)
    shapes = [placed(grown(outline(), t), turn(angle, 2), shift) for t, angle, shift in poses]
    regression = population.regress(population.atlas(shapes, quality="draft", threads=1), TIMES)
    first, last = (regression.predict(time).points for time in (0, 1))
    assert not regression.report["pose_predicted"]
    assert np.linalg.norm(first.mean(axis=0) - last.mean(axis=0)) < 0.1
    assert shape_difference(last, grown(outline(), 1).points) < 1


@pytest.fixture(params=[2, 3])
def way(request):
    q, p = torch.randn(2, 30, request.param, dtype=torch.float64)
    return Geodesic(0.25 * q, 0.04 * p, (0.2, 0.06), (0.8, 0.2), 200)


def inner(a, b):
    return float(engine.inner(a.kernel, a.control_points, a.momenta, b.control_points, b.momenta))


def test_transport_keeps_norms_and_angles(way):
    given = [replace(way, momenta=torch.randn_like(way.momenta)) for _ in range(2)]
    carried = [parallel_transport(each.momenta, way) for each in given]
    before, after = ([[inner(a, b) for a in pair] for b in pair] for pair in (given, carried))
    assert np.allclose(after, before, atol=0.003 * np.max(before))


def test_a_geodesic_carries_its_own_momenta(way):
    q, p = way.flow(way.momenta).end
    carried = parallel_transport(way.momenta, way)
    assert torch.allclose(carried.control_points, q, atol=1e-3)
    assert (carried.momenta - p).norm() < 0.01 * p.norm()


def test_transport_follows_the_jacobi_field(way):
    """Over a short time t, the spread of nearby geodesics is t times the transported velocity."""
    short, omega = replace(way, momenta=0.1 * way.momenta), torch.randn_like(way.momenta)
    ahead, behind = (
        replace(short, momenta=short.momenta + h * omega).flow(omega).end[0] for h in (1e-6, -1e-6)
    )
    spread, carried = (ahead - behind) / 2e-6, parallel_transport(omega, short)
    velocity = engine.kernel_matrix(way.kernel, carried.control_points) @ carried.momenta
    unmoved = engine.kernel_matrix(way.kernel, way.control_points) @ omega
    assert (velocity - spread).norm() < 0.1 * (unmoved - spread).norm()


def test_one_subjects_change_is_carried_onto_another(tmp_path):
    def other(bend):
        return placed(of_two_modes(outline(170), 0.1, bend), turn(20, 2), [4, 1])

    shapes = {"before": outline(), "after": of_two_modes(outline(), 0, 0.15), "other": other(0)}
    paths = [tmp_path / f"{name}.vtk" for name in shapes]
    for shape, path in zip(shapes.values(), paths, strict=True):
        register.write(shape, path)
    assert run("transport", *paths, "-o", tmp_path / "out").exit_code == 0
    changed = register.read(tmp_path / "out" / "deformed.vtk")
    expected = other(0.15).points
    assert shape_difference(other(0).points, expected) > 1.5
    assert shape_difference(changed.points[:, :2], expected) < 0.4
    assert gap(changed, other(0.15)) < 0.6
    norms = json.loads((tmp_path / "out" / "transport.json").read_text())["kernel_norm"]
    assert norms["after"] == pytest.approx(norms["before"], rel=0.01)
