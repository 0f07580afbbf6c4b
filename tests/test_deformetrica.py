"""Deformetrica's results as transforms."""

import re
from pathlib import Path

import pytest
import torch
from numpy.testing import assert_allclose
from test_cli import assert_fails, run
from torch.testing import assert_close

from register import Transform, interop, read
from register.errors import ResultWarning, ShapeError

CONTROL_POINTS, MOMENTA = (
    f"output/DeterministicAtlas__EstimatedParameters__{name}.txt"
    for name in ("ControlPoints", "Momenta")
)
PROJECT = {
    "model.xml": """<model><model-type>DeterministicAtlas</model-type>
        <template><object><kernel-width>1</kernel-width></object></template>
        <deformation-parameters><kernel-width>4</kernel-width>
        <number-of-timepoints>4</number-of-timepoints></deformation-parameters></model>""",
    "data_set.xml": '<data-set><subject id="left"/><subject id="right"/></data-set>',
    "optimization_parameters.xml": "<optimization-parameters><use-rk2>Off</use-rk2>"
    "</optimization-parameters>",
    CONTROL_POINTS: "0 0\n3 1\n",
    MOMENTA: "2 2 2\n\n1 2 \n-2 0.5 \n\n0 -1 \n1 1 \n",
}


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("output").mkdir()
    for name, text in PROJECT.items():
        Path(name).write_text(text)


def replay(x, q, p, width, steps):
    """Euler's method with dense matrices, and forces from autograd."""

    def kernel(a, b):
        return torch.exp(-(a[:, None] - b).square().sum(2) / width**2)

    for _ in range(steps):
        force = torch.func.grad(lambda q, p: (p * (kernel(q, q) @ p)).sum() / 2)(q, p)
        x, q, p = x + kernel(x, q) @ p / steps, q + kernel(q, q) @ p / steps, p - force / steps
    return x


def test_an_import_keeps_its_integrator_and_steps_through_a_file():
    run("import-deformetrica", "model.xml", "-o", "imported")
    q, x = torch.tensor([[0.0, 0], [3, 1]]).double(), 3 * torch.randn(50, 2, dtype=torch.float64)
    for name, p in ("left", [[1, 2], [-2, 0.5]]), ("right", [[0, -1], [1, 1]]):
        transform = Transform.load(f"imported/{name}/transform.npz")
        assert_close(transform(x), replay(x, q, q.new_tensor(p), 4, 3), rtol=0, atol=1e-9)
        automatic = torch.autograd.functional.jacobian(lambda x, t=transform: t(x).sum(0), x)
        assert_close(transform.jacobian(x), automatic.transpose(0, 1))
        for time in 0, 0.5, 1:
            assert_close(transform.inverse()(transform(x, time), time), x, rtol=0, atol=1e-9)
            assert_close(
                transform.inverse()(transform(x.float(), time), time), x.float(), rtol=0, atol=1e-4
            )


def single_step(push):
    Path(CONTROL_POINTS).write_text("-2 0\n2 0\n")
    Path(MOMENTA).write_text(f"1 2 2\n\n{-push} 0\n{push} 0\n")
    return interop.read_deformetrica(CONTROL_POINTS, MOMENTA, 4, time_points=2)[0]


def test_a_step_that_is_no_contraction_is_still_inverted():
    transform, x = single_step(4), 4 * torch.randn(300, 2, dtype=torch.float64)
    assert transform.jacobian(x).det().min() > 0 and transform.jacobian(x)[:, 0, 0].max() > 2.2
    assert_close(transform.inverse()(transform(x)), x, rtol=0, atol=1e-9)


def test_a_fold_is_not_passed_off_as_an_inverse():
    with pytest.warns(ResultWarning, match="subject 1 folds"):
        transform = single_step(-6)
    with pytest.raises(ShapeError, match="fold"):
        transform.inverse()([[0.0, 0.0]])


@pytest.mark.parametrize("case", ["curve_pair", "curve_atlas", "surface_pair"])
def test_deformetricas_own_reconstructions_are_reproduced(shared, case):
    folder = shared / "deformetrica" / case
    run("import-deformetrica", folder / "model.xml", "-o", "imported")
    files = list(folder.glob("output/*Reconstruction*"))
    assert files
    for file in files:
        name, subject = re.search(r"Reconstruction__(.*)__subject_(.*)", file.stem).groups()
        (template,) = folder.glob(f"output/*Template_{name}.vtk")
        transform = f"imported/{subject}/transform.npz"
        run("apply", transform, template, "-o", "there.vtk", "--force")
        run("apply", transform, file, "-o", "back.vtk", "--force", "--inverse")
        assert_allclose(read("there.vtk").points, read(file).points, rtol=0, atol=1e-3)
        assert_allclose(read("back.vtk").points, read(template).points, rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("model.xml", "DeterministicAtlas", "Regression", "model-type"),
        ("model.xml", "width>4", "width>-4", "kernel width"),
        ("model.xml", "<kernel-width>4</kernel-width>", "", "kernel-width"),
        ("model.xml", "points>4", "points>1", "time points"),
        ("model.xml", "</model>", "", "cut short"),
        ("data_set.xml", '<subject id="left"/>', "", "lists 1 subjects"),
        ("data_set.xml", "left", "../left", "cannot name a folder"),
        ("data_set.xml", "left", "Right", "same id"),
        ("optimization_parameters.xml", "Off", "On", "use-rk2"),
        (CONTROL_POINTS, "3 1\n", "", "has 1 points"),
        (CONTROL_POINTS, "3 1", "3 nan", "finite"),
        (MOMENTA, "2 2 2", "2000000000 2 2", "declares"),
        (MOMENTA, "2 2 2", "two", "damaged"),
        (MOMENTA, "1 1 \n", "1", "cut short"),
    ],
)
def test_a_project_that_cannot_be_reproduced_is_refused(name, old, new, message):
    Path(name).write_text(PROJECT[name].replace(old, new))
    for part in Path(name).name, message:
        assert_fails(["import-deformetrica", "model.xml", "-o", "imported"], part)
