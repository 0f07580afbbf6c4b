"""Atlases: the template, the modes, the stored model, and what the commands write."""

import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from families import AMOUNTS, of_two_modes, outlines, shape_difference
from scipy.spatial.distance import pdist
from synthetic import bent, cropped, distances, gap, outline, pebble, placed, ring, size, turn
from typer.testing import CliRunner

import register
from register import Shape, population
from register.errors import FileError, OptionError, ShapeError
from register.population.fitter import Fitter
from register_cli.main import app

QUICK = {"quality": "draft", "threads": 1, "pictures": False}


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def subjects():
    rng = np.random.default_rng(0)
    return {
        name: placed(shape, turn(rng.uniform(-15, 15), 2), rng.normal(size=2))
        for name, shape in outlines().items()
    }


@pytest.fixture(scope="module")
def folder(subjects, tmp_path_factory):
    root = tmp_path_factory.mktemp("study")
    for name, shape in subjects.items():
        register.write(shape, root / f"{name}.vtk")
    outcome = run("atlas", root, "-o", root / "atlas", "--threads", 1)
    assert outcome.exit_code == 0 and "warning" not in outcome.output, outcome.output
    return root / "atlas"


@pytest.fixture(scope="module")
def study(folder):
    return population.Atlas.load(folder)


def test_every_subject_is_reconstructed_where_it_lies(subjects, folder, study):
    template = register.read(folder / "template.vtk")
    assert np.array_equal(template.segments, subjects["s0"].segments)
    for name, shape in subjects.items():
        deformed = register.read(folder / name / "deformed.vtk")
        assert gap(deformed, shape) < 0.1
        again = register.Transform.load(folder / name / "transform.npz")(template)
        assert np.allclose(again.points, deformed.points, atol=1e-4)
        assert np.allclose(study.deformed(name).points, deformed.points, atol=1e-4)


def test_the_template_is_the_mean_and_not_the_start(subjects, study):
    truth = outline(150).points
    assert shape_difference(subjects["s0"].points, truth) > 3
    assert shape_difference(study.template.points[:, :2], truth) < 0.5


def test_another_start_gives_the_same_template_in_the_same_place(subjects, study):
    other = population.atlas(subjects, start=subjects["s6"], **QUICK)
    assert gap(other.template, study.template) < 0.15


def test_two_known_modes_are_found(folder, study):
    with (folder / "scores.csv").open() as file:
        header, *rows = csv.reader(file)
    scores = np.array([row[1:] for row in rows], float)
    assert header[:2] == ["name", "mode_1"] and [row[0] for row in rows] == list(outlines())
    variances = scores.var(axis=0, ddof=1)
    assert variances[:2].sum() > 0.95 * variances.sum()
    assert np.allclose(variances, study.model.deviations**2)
    misses = np.linalg.lstsq(scores[:, :2], AMOUNTS)[1]
    assert (misses < 0.01 * np.square(AMOUNTS).sum(axis=0)).all()


def test_distances_between_scores_are_kernel_norms(folder, study):
    model, momenta = np.load(folder / "model.npz"), np.load(folder / "momenta.npz")["momenta"]
    squares = np.square(model["control_points"][:, None] - model["control_points"]).sum(axis=2)
    kernel = np.exp(-squares[..., None] / (2 * model["widths"] ** 2)) @ model["weights"]
    whitened = (np.linalg.cholesky(kernel).T @ momenta).reshape(len(momenta), -1)
    assert np.allclose(pdist(study.scores), model["size"] * pdist(whitened))


def test_a_subjects_scores_generate_that_subject(folder, study, tmp_path):
    amounts = study.scores[2] / study.model.deviations
    options = [word for amount in amounts for word in ("--sd", amount)]
    assert run("generate", folder, "-o", tmp_path / "made.vtk", *options).exit_code == 0
    made = register.read(tmp_path / "made.vtk")
    assert shape_difference(made.points, study.deformed("s2").points) < 0.05
    with pytest.raises(OptionError, match="too far"):
        study.model.generate([1e9])


def test_the_model_fits_a_new_shape_and_completes_a_part(study):
    whole = placed(of_two_modes(outline(), 0.12, -0.08), turn(10, 2), [3, 1])
    expected = np.array([0.12, -0.08]) @ np.linalg.lstsq(AMOUNTS, study.scores[:, :2])[0]
    part = cropped(whole, np.arange(200) < 130)
    for shape, partial in (whole, False), (part, True):
        result = study.model.fit(shape, partial=partial)
        assert gap(result.deformed, whole) < 0.25
        scores = result.report["scores"]
        assert np.linalg.norm(scores[:2] - expected) < 0.15 * np.linalg.norm(expected)
        assert shape_difference(study.model.generate(scores).points, result.deformed.points) < 0.05


def test_project_writes_a_pairs_folder(folder, study, tmp_path):
    new = folder.parent / "s5.vtk"
    assert run("project", folder, new, "-o", tmp_path, "--no-pictures").exit_code == 0
    scores = json.loads((tmp_path / "report.json").read_text())["scores"]
    assert scores[:2] == pytest.approx(study.scores[5, :2], abs=0.1 * study.model.deviations[0])


def test_groups_reads_a_spreadsheet_and_keeps_its_text_as_text(folder, tmp_path):
    labels = ["<b>thin</b>"] * 3 + ["NA"] + ["Wide", "wide ", "WIDE", ""]
    rows = [f"{k};S{k}.vtk;{label}" for k, label in enumerate(labels)]
    table = tmp_path / "table.csv"
    table.write_text("\r\n".join(["\ufeffMy study;;", ";;", "no;File;Build", *rows[::-1], ";;"]))
    outcome = run("groups", folder, "--metadata", table, "--by", "build", "-o", tmp_path)
    report = json.loads((tmp_path / "groups.json").read_text())
    assert outcome.exit_code == 0 and report["left_out"] == ["s3", "s7"]
    assert report["groups"] == {"<b>thin</b>": 3, "Wide": 3}
    assert report["p_value"] == pytest.approx(2 / 20, abs=0.02)  # of the ways to split six
    page = (tmp_path / "groups.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;thin" in page and "<b>thin" not in page and 'type="range"' in page


def test_an_earlier_atlas_is_not_replaced(folder):
    outcome = run("atlas", folder.parent, "-o", folder)
    assert outcome.exit_code == 1 and "--force" in outcome.output


def test_a_forced_atlas_leaves_only_the_users_own_of_the_earlier_one(folder, tmp_path):
    again = shutil.copytree(folder, tmp_path / "atlas")
    (again / "s1" / "deformed.vtk").write_text("edited")
    shapes = {"s0": folder.parent / "s0.vtk", "new": again / "s2" / "deformed.vtk"}

    def interrupt(_, doing):
        if doing == "Fitting":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        population.atlas(shapes, again, force=True, progress=interrupt, **QUICK)
    assert not (again / "template.vtk").exists()
    population.atlas(shapes, again, **QUICK)
    assert {path.parent.name for path in again.glob("*/transform.npz")} == {"s0", "new"}
    assert {path.parent.name for path in again.glob("s*/deformed.vtk")} == {"s0", "s1", "s2"}


def test_a_damaged_or_newer_model_is_refused(folder, tmp_path):
    arrays = dict(np.load(folder / "model.npz"))
    changes = {"newer": {"version": 2}, "damaged": {"modes": arrays["modes"][:, 1:]}}
    for words, change in changes.items():
        np.savez(tmp_path / "model.npz", **arrays | change)
        with pytest.raises(FileError, match=words):
            population.ShapeModel.load(tmp_path)


@pytest.mark.parametrize("stop_at", ["Moving the template, round 2", "Fitting"])
def test_an_interrupted_atlas_resumes_to_the_same_result(stop_at, tmp_path, monkeypatch):
    few = dict(list(outlines().items())[2:5])

    def interrupt(share, doing):
        if doing == stop_at and share > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        population.atlas(few, tmp_path, progress=interrupt, **QUICK)
    expected, fits, fit = population.atlas(few, **QUICK), [], Fitter._from_rest
    monkeypatch.setattr(Fitter, "_from_rest", lambda *a, **k: fits.append(1) or fit(*a, **k))
    resumed = population.atlas(few, tmp_path, **QUICK)
    rounds = len(expected.report["template_moves"])
    assert len(fits) == (1 if stop_at == "Fitting" else 3 * rounds)
    assert torch.allclose(resumed.momenta, expected.momenta, atol=1e-6)
    assert not (tmp_path / ".checkpoint.npz").exists()


def test_pose_scale_side_and_frame_are_removed_and_reported():
    base = pebble(2)
    mirror = np.diag([-1, 1, 1])
    shapes = {
        "mirrored": replace(placed(base, turn(140) @ mirror, 5), frame="LPS"),
        "large": replace(placed(base, 4 * turn(70)), frame="LPS"),
        "small": replace(placed(base, turn(-100) / 4, -2), frame="RAS"),
    }
    study = population.atlas(shapes, any_pose=True, allow_mirror=True, **QUICK)
    figures = study.report["subjects"]
    assert [each["scale"] for each in figures] == pytest.approx([1, 4, 0.25], rel=0.02)
    assert [each["mirrored"] for each in figures] == [True, False, False]
    assert abs(study.scores).max() < 0.02 * size(base.points)
    for name, shape in shapes.items():
        deformed = study.deformed(name)
        assert deformed.frame == shape.frame and gap(deformed, shape) < 0.1


def test_an_affine_alignment_leaves_only_the_bend_in_the_modes():
    stretches = [[1.3, 0.3], [0, 0.8]], np.eye(2), [[0.8, -0.2], [0.1, 1.25]]
    shapes = [
        placed(bent(outline(), bend), np.array(stretch))
        for bend, stretch in zip((0.15, -0.15, 0.15), stretches, strict=True)
    ]
    study = population.atlas(shapes, align="affine", **QUICK)
    same_bend, _, other_bend = pdist(study.scores[[0, 2, 1]])
    assert same_bend < 0.25 * other_bend
    assert max(map(gap, map(study.deformed, study.names), shapes)) < 0.25
    assert (
        gap(study.model.fit(shapes[0], align="affine", quality="draft").deformed, shapes[0]) < 0.3
    )


def test_frames_and_origins_are_converted_even_with_no_alignment(tmp_path):
    lps = replace(placed(outline(), 1, [2, 1]), frame="LPS", origin=(0.0, 0.0, 0.0))
    other = bent(lps, 0.05).in_frame("RAS").from_origin((3.0, -1.0, 0.0))
    population.atlas([lps, other], tmp_path, align="none", **QUICK)
    study = population.Atlas.load(tmp_path)
    assert gap(study.template, bent(lps, 0.025)) < 0.1
    stored = register.Transform.load(tmp_path / "subject_2" / "transform.npz")
    for deformed in study.deformed("subject_2"), stored(study.template):
        assert deformed.origin == other.origin and gap(deformed, other) < 0.1


def test_several_objects_share_one_deformation_on_worker_processes(tmp_path):
    paths = []
    for k, amount in enumerate((-0.1, 0.1)):
        for name, shape in ("outer", outline()), ("inner", placed(ring(), 0.3)):
            paths.append(tmp_path / f"{name}{k}.vtk")
            register.write(of_two_modes(shape, amount, 0), paths[-1])
    options = ["--objects", "2", "--quality", "draft", "--no-pictures", "--threads", "2"]
    assert run("atlas", *paths, "-o", tmp_path / "atlas", *options).exit_code == 0
    inner = register.read(tmp_path / "atlas" / "template_2.vtk")
    assert distances(inner.points, placed(ring(), 0.3)).max() < 0.01
    deformed = register.read(tmp_path / "atlas" / "outer1" / "deformed_2.vtk")
    assert gap(deformed, register.read(paths[3])) < 0.5


def test_a_cluster_gives_the_same_atlas():
    distributed = pytest.importorskip("distributed")
    few = dict(list(outlines().items())[3:5])
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with distributed.LocalCluster(n_workers=1, processes=False, **local) as cluster:
        there = population.atlas(few, scheduler=cluster.scheduler_address, **QUICK)
    assert torch.equal(there.momenta, population.atlas(few, **QUICK).momenta)


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (False, {}),
        (False, {"loss": "landmarks"}),
        (True, {"loss": "varifold", "model": "textbook"}),
    ],
)
def test_clouds_and_other_losses_have_the_same_mean(cells, options):
    base = outline(60) if cells else Shape(outline(60).points)
    shapes = [of_two_modes(base, amount, amount) for amount in (-0.06, 0.06)]
    template = population.atlas(shapes, **QUICK | options).template
    assert gap(template, base) < 0.3 * gap(shapes[0], base)


def test_the_starts_own_fine_detail_leaves_the_template():
    bumpy = ring(lambda t: 1 + 0.03 * np.cos(24 * t), 400)
    shapes = [placed(ring(), np.diag([scale, 1 / scale])) for scale in (0.95, 1.05)]
    template = population.atlas(shapes, start=bumpy, **QUICK).template
    assert gap(template, ring()) < 0.2 * gap(bumpy, ring())


def test_identical_subjects_have_no_modes(tmp_path):
    study = population.atlas([outline()] * 2, tmp_path, **QUICK | {"pictures": True})
    assert study.scores.shape == (2, 0)
    assert population.Atlas.load(tmp_path).scores.shape == (2, 0)


def test_a_mode_too_wild_to_shoot_does_not_lose_the_atlas(study, tmp_path):
    wild = replace(study.model, deviations=1e3 * study.model.deviations)
    replace(study, model=wild).save(tmp_path)
    assert (tmp_path / "scores.csv").exists() and not (tmp_path / "mode_1_plus.vtk").exists()


def test_odd_units_are_named():
    shapes = {"a": outline(), "b": bent(outline(), 0.05), "inches": placed(outline(), 1 / 2.54)}
    assert "units may differ in inches" in str(population.atlas(shapes, **QUICK).report["warnings"])


def test_a_bad_file_stops_the_study_before_anything_is_written(folder, tmp_path):
    shutil.copy(folder.parent / "s0.vtk", tmp_path)
    (tmp_path / "bad.vtk").write_text("no mesh")
    outcome = run("atlas", tmp_path, "-o", tmp_path / "atlas", "--threads", 1)
    assert outcome.exit_code == 1 and "bad.vtk" in outcome.output
    assert not (tmp_path / "atlas").exists()


@pytest.mark.parametrize(
    ("shapes", "options", "error", "words"),
    [
        ([outline()], {}, OptionError, "two subjects"),
        ([*[outline()] * 2, placed(outline(), 10)], {}, ShapeError, "differ in subject_3"),
        ([outline()] * 2, {"model": "stages"}, OptionError, "one geodesic"),
        ({"a": outline(), "../b": outline()}, {}, OptionError, "folder"),
        ([{"a": outline()}, {"b": outline()}], {}, ShapeError, "same names"),
        ({"a": outline(), "solid": pebble(1)}, {}, ShapeError, "solid: 2-D and 3-D"),
        ({"a": outline(), "dot": Shape(np.ones((3, 2)))}, {}, ShapeError, "dot: .*no extent"),
    ],
)
def test_mistakes_are_named(shapes, options, error, words):
    with pytest.raises(error, match=words):
        population.atlas(shapes, **QUICK | options)
