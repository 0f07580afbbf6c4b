"""`register batch` in one process: its files, its failures and resuming."""

import csv
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import synthetic as make
from typer.testing import CliRunner

import register
from register.errors import FileError
from register.population import batch
from register_cli.main import app

QUICK = {"quality": "draft", "threads": 1, "pictures": False}
SOURCE = make.outline(60)


def stretched(factor):
    return replace(SOURCE, points=SOURCE.points * [factor, 1])


@pytest.fixture(autouse=True)
def shapes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, factor in (("source", 1), ("a", 1.1), ("b", 1.2)):
        register.write(stretched(factor), f"{name}.vtk")


def fitted_now(targets=("a.vtk", "b.vtk"), **options):
    """Run the batch, and return the names of the pairs that it did not find done."""
    outcomes = batch("source.vtk", targets, "out", **QUICK | options)
    assert [outcome.error for outcome in outcomes if outcome.report is None] == []
    return [outcome.name for outcome in outcomes if not outcome.reused]


def command(*arguments):
    arguments = ["batch", *arguments, "-o", "out", "--quality", "draft", "--threads", "1"]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def summary():
    with Path("out/summary.csv").open(encoding="utf-8", newline="") as file:
        return {row["name"]: row for row in csv.DictReader(file)}


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_each_pair_is_as_a_single_fit_and_bad_files_fail_alone():
    Path("broken.vtk").write_bytes(Path("a.vtk").read_bytes()[:300])
    done = command("source.vtk", "a.vtk", "broken.vtk", "missing.vtk", "b.vtk")
    rows = summary()
    assert done.exit_code == 1
    assert [row["status"] for row in rows.values()] == ["ok", "failed", "failed", "ok"]
    for name in ("broken", "missing"):
        assert f"{name} failed: {name}.vtk: " in done.stderr
        assert rows[name]["message"].startswith(f"{name}.vtk: ")
        assert not Path("out", name).exists()

    alone = register.fit("source.vtk", "b.vtk", quality="draft")
    alone.save("alone")
    assert {p.name for p in Path("out/b").iterdir()} > {p.name for p in Path("alone").iterdir()}
    assert Path("out/b/deformed.vtk").read_bytes() == Path("alone/deformed.vtk").read_bytes()
    assert float(rows["b"]["distance_mean"]) == alone.report["distance"]["after"]["mean"]
    assert json.loads(Path("out/b/report.json").read_bytes())["target"] == "b.vtk"


def test_only_what_is_missing_or_changed_is_fitted_again():
    assert fitted_now() == ["a", "b"]
    before = contents()
    Path("a.vtk").touch()
    assert fitted_now(threads=2, loss="sinkhorn", stiffness=1) == []
    assert contents() == before

    register.write(stretched(1.15), "a.vtk")
    assert fitted_now() == ["a"]
    Path("out/b/transform.npz").unlink()
    assert fitted_now() == ["b"]
    Path("out/a/deformed.vtk").write_bytes(b"")  # as after a power cut
    assert fitted_now() == ["a"]
    register.write(stretched(1.05), "source.vtk")
    assert fitted_now() == ["a", "b"]
    assert fitted_now(["a.vtk"], force=True) == fitted_now(["a.vtk"], pictures=True) == ["a"]
    assert 'href="a/report.html"' in Path("out/index.html").read_text(encoding="utf-8")
    assert fitted_now(["a.vtk"]) == []
    assert fitted_now(["a.vtk"], blur="2%") == ["a"]
    assert not Path("out/a/report.html").exists()  # which showed the earlier fit
    assert fitted_now(["a.vtk"], blur="2%", stiffness=2) == ["a"]


def test_an_interrupted_batch_says_what_is_pending_and_resumes():
    def interrupt(share, _):
        if share:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fitted_now(progress=interrupt)
    assert [row["status"] for row in summary().values()] == ["ok", "pending"]
    assert fitted_now() == ["b"]


def test_an_input_that_changes_during_its_fit_is_not_taken_for_done():
    def meddling(source, target):
        shutil.copy("b.vtk", "a.vtk")
        return register.losses.Energy()(source, target)

    (outcome,) = batch("source.vtk", ["a.vtk"], "out", loss=meddling, **QUICK)
    assert "changed during the fit" in outcome.error and not outcome.folder.exists()


def test_other_peoples_files_are_left_alone():
    Path("out/a").mkdir(parents=True)
    for name in ("summary.csv", "notes.txt", "a/deformed.vtk"):
        Path("out", name).write_text("theirs")
    before = contents()
    with pytest.raises(FileError, match=r"summary\.csv"):
        fitted_now()
    assert contents() == before

    Path("out/summary.csv").unlink()
    outcomes = batch("source.vtk", ["a.vtk", "b.vtk"], "out", **QUICK)
    assert [outcome.status for outcome in outcomes] == ["failed", "ok"]
    assert Path("out/a/deformed.vtk").read_text() == Path("out/notes.txt").read_text() == "theirs"


def test_the_users_own_changes_to_results_need_force():
    fitted_now()
    register.write(SOURCE, "out/a/deformed.vtk")
    assert fitted_now() == []
    register.fit("source.vtk", "b.vtk", quality="draft", loss="mmd").save("out/b", force=True)
    before = {path: data for path, data in contents().items() if len(path.parts) > 2}
    outcomes = batch("source.vtk", ["a.vtk", "b.vtk"], "out", stiffness=2, **QUICK)
    assert all("use --force" in outcome.error for outcome in outcomes)
    assert contents().items() > before.items()

    Path("out/summary.csv").write_text("with notes")
    with pytest.raises(FileError, match="use --force"):
        fitted_now()
    assert fitted_now(force=True) == ["a", "b"]


def test_an_input_is_never_written_over():
    fitted_now(["a.vtk"])
    before = Path("out/a/deformed.vtk").read_bytes()
    (outcome,) = batch("out/a/deformed.vtk", ["a.vtk"], "out", force=True, **QUICK)
    assert "is an input" in outcome.error and Path("out/a/deformed.vtk").read_bytes() == before


def test_a_manifest_with_landmarks_notes_and_hostile_text():
    for name, factor in (("ours", 1), ("theirs", 1.1)):
        np.savetxt(f"{name}.csv", stretched(factor).points[::10], header="x y")
    Path("pairs.csv").write_text(
        "name;source;target;source landmarks;target landmarks;status\n"
        "=1+1 #%.x;source.vtk;a.vtk;ours.csv;theirs.csv;@cmd\n"
        "lost;source.vtk;<img src=x>.vtk\n"
    )
    assert command("--manifest", "pairs.csv", "--no-pictures").exit_code == 1
    assert summary()["'=1+1 #%.x"]["status_2"] == "'@cmd"
    report = json.loads(Path("out/=1+1 #%.x/report.json").read_bytes())
    assert "Landmarks" in report["parameters"]["loss"]
    page = Path("out/index.html").read_text(encoding="utf-8")
    assert "&lt;img src=x&gt;.vtk" in page and "<img src=x" not in page
    assert 'href="%3D1%2B1%20%23%25.x/report.json"' in page


def test_the_page_has_the_worst_first_and_shapes_may_be_in_memory():
    lobed = make.ring(lambda angles: 1 + 0.8 * np.cos(9 * angles))
    targets = {"same": SOURCE, "lobed": lobed, "stretched": stretched(1.3), "lost": "lost.vtk"}
    batch(SOURCE, targets, "out", **QUICK)
    names = re.findall(r"<tr><td>(?:<a [^>]*>)?(\w+)", Path("out/index.html").read_text("utf-8"))
    assert names == ["lost", "lobed", "stretched", "same"]
    outcomes = batch(SOURCE, targets | {"same": stretched(1.1)}, "out", **QUICK)
    assert [outcome.reused for outcome in outcomes] == [False, True, True, False]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["source.vtk"], 2, "--manifest"),
        (["source.vtk", "--manifest", "pairs.csv"], 2, "--manifest"),
        (["--manifest", "pairs.csv"], 1, "pairs.csv: cannot be read"),
        (["lost.vtk", "a.vtk", "b.vtk"], 1, "lost.vtk: cannot be read"),
        (["source.vtk", "a.vtk", "--allow-mirror"], 1, "--any-pose"),
        (["source.vtk", "a.vtk", "--scheduler", ""], 1, "address is empty"),
    ],
)
def test_a_mistake_that_would_fail_every_pair_is_said_once(arguments, status, message):
    done = command(*arguments)
    (line,) = done.stderr.splitlines()
    assert done.exit_code == status and message in line and not Path("out").exists()
