"""`register view`, and what a fit stores for it."""

import ctypes.util
import os
import pickle
import runpy
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import pyvista as pv
import synthetic as make
from numpy.testing import assert_allclose
from PIL import Image, ImageSequence
from typer.testing import CliRunner

from register import fit
from register.fitting.drawing import report_page, staging
from register.fitting.outcome import Outcome
from register.view import colours
from register_cli.main import app

ROOT = Path(__file__).parents[1]
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
renders = pytest.mark.skipif(
    sys.platform == "linux" and not ctypes.util.find_library("EGL"), reason="EGL is not installed"
)


@pytest.fixture(autouse=True)
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make.fitted("curve").save("out", pictures=False)


def view(*arguments):
    return CliRunner().invoke(app, ["view", *arguments], catch_exceptions=False)


def assert_refused(arguments, message):
    before = sorted(Path().rglob("*"))
    done = view(*arguments)
    (line,) = done.stderr.splitlines()
    assert done.exit_code == 1 and message in line and sorted(Path().rglob("*")) == before


def count(image, colour):
    return np.count_nonzero(np.abs(np.asarray(image) - colours.rgb(colour).astype(int)).max(-1) < 9)


def test_without_pictures_nothing_for_drawing_is_imported():
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules))\n"
    code += "from register_cli.main import app; app()"
    options = ["-o", "bare", "--no-pictures", "--quality", "draft"]
    command = [sys.executable, "-c", code, *make.paths("curve"), *options]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    drawing = ("register.view", "matplotlib", "PIL", "pyvista.plotting", "vtkmodules.vtkRendering")
    drawing += ("register.fitting.drawing",)
    assert "register.fitting" in modules and not [m for m in modules if m.startswith(drawing)]
    assert not Path("bare/report.html").exists()


def test_the_folder_alone_gives_the_same_report():
    Path("out").rename("moved")
    assert view("moved", "-o", "later.html").exit_code == 0
    make.fitted("curve").save("full")
    assert Path("later.html").read_bytes() == Path("full/report.html").read_bytes()


def test_a_report_added_later_goes_with_its_fit():
    assert view("out", "-o", "out/report.html").exit_code == 0
    make.fitted("cloud").save("out", force=True, pictures=False)
    assert not Path("out/report.html").exists()


def test_several_objects_in_two_frames_are_drawn_in_the_targets():
    sources = {k: replace(make.placed(make.helix(), 1, 3.0 * k), frame="LPS") for k in (1, 2)}
    targets = {k: make.bent(shape, 0.02).in_frame("RAS") for k, shape in sources.items()}
    result = fit(sources, targets, quality="draft")
    result.save("two", pictures=False)
    scene, centre = staging.scene_of(Outcome.load("two")), result.transform.centre.numpy()
    for name, shapes in ("Deformed", result.shapes), ("Target", targets.values()):
        drawn = [layer.at(scene.setting) + centre for layer in scene.layers if layer.name == name]
        assert_allclose(drawn, [shape.points for shape in shapes], atol=1e-3)
    assert view("two", "-o", "two.pvd").exit_code == 0
    reader = pv.get_reader("two.pvd")
    reader.set_active_time_value(1.0)
    assert_allclose([b.points for b in reader.read()], [s.points for s in result.shapes], atol=1e-6)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_fault_in_drawing_does_not_cost_the_fit(monkeypatch):
    monkeypatch.setattr(report_page, "scene_of", lambda *given: 1 / 0)
    with pytest.raises(UserWarning, match="could not be drawn: ZeroDivisionError"):
        make.fitted("curve").save("kept")
    assert sorted(os.listdir("kept")) == sorted(os.listdir("out"))  # noqa: PTH208


def test_paraview_gets_every_vertex_along_the_flow():
    assert view("out", "-o", "a & b.pvd").exit_code == 0
    reader, result = pv.get_reader("a & b.pvd"), make.fitted("curve")
    assert_allclose(reader.time_values, np.linspace(0, 1, 21))
    for time in (0.0, 0.35, 1.0):
        reader.set_active_time_value(time)
        (frame,) = reader.read()
        expected = result.transform(make.shapes("curve")[0].points, time)
        assert_allclose(frame.points, make.in_space(expected), atol=1e-5)
    assert_allclose(frame["residual"], result.shapes[0].fields["residual"])
    target = pv.read("a & b_frames/target_1.vtp")
    assert_allclose(target.points, make.in_space(make.shapes("curve")[1].points))


@renders
def test_a_figure_shows_before_after_and_residual():
    assert view("out", "-o", "figure.PNG").exit_code == 0
    image = Image.open("figure.PNG")
    assert image.width == 2880 and image.info["dpi"] == pytest.approx((400, 400), abs=0.1)
    before, after, residual = np.split(np.asarray(image)[100:-200], 3, axis=1)
    assert min(count(before, colours.BLUE), count(after, colours.BLUE)) > 5000
    assert count(residual, colours.BLUE) == 0 and count(residual, colours.PLASMA[:7]) > 1000
    assert np.count_nonzero(before != after) > 20_000


@renders
def test_the_example_makes_the_readme_animation(monkeypatch):
    fitted = {tuple(make.paths("surface")): make.fitted("surface")}
    monkeypatch.setattr("register.fit", lambda *paths: fitted[paths])
    runpy.run_path(str(ROOT / "examples" / "draw_the_flow.py"))
    with Image.open("starfish.gif") as animation:
        frames = [np.asarray(f.convert("L"))[60:-90] for f in ImageSequence.Iterator(animation)]
    (left, right), (still, moved) = (np.split(frames[k], 2, axis=1) for k in (0, -1))
    assert len(frames) == 24 and np.mean(left < 200) > 0.05
    assert np.mean(left != still) < 0.001 < 0.05 < np.mean(right != moved)


DRIVE_THE_WINDOW = """
import pickle
import warnings
import numpy as np
import pyvista
from register.view.window import Window

warnings.simplefilter("error", pyvista.PyVistaDeprecationWarning)
window = Window(pickle.load(open("scene", "rb")))
plotter = window.plotter
plotter.show(interactive_update=True)
assert window.on_screen
last = plotter.screenshot()[60:500]
for what, x, y in ("slider", 950, 65), ("a layer", 20, 76), ("colouring", 190, 20):
    plotter.iren.interactor.SetEventInformation(x, y)
    for event in ("MouseMove", "LeftButtonPress", "LeftButtonRelease"):
        plotter.iren.interactor.InvokeEvent(f"{event}Event")
    plotter.render()
    last, earlier = plotter.screenshot()[60:500], last
    assert np.count_nonzero(last != earlier) > 1000, what
assert 0.3 < window.setting["Time"] < 0.7 and "Grid" in window.shown
assert window.colouring.name == "Displacement"
"""


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="xvfb is not installed")
def test_the_window_answers_to_clicks():
    Path("scene").write_bytes(pickle.dumps(staging.scene_of(Outcome.load("out"))))
    command = ["xvfb-run", "-a", sys.executable, "-c", DRIVE_THE_WINDOW]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr


@linux
def test_without_opengl_it_says_what_to_install(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    assert_refused(["out"], "no display for a window")
    monkeypatch.setenv("VTK_DEFAULT_OPENGL_WINDOW", "vtkEGLRenderWindow")
    monkeypatch.setenv("__EGL_VENDOR_LIBRARY_FILENAMES", "absent.json")  # hides the drivers
    assert_refused(["out", "-o", "figure.png"], "install libegl1")


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["absent"], "absent: is not the folder of one fit"),
        (["out", "-o", "a.jpg"], "must end in one of .png"),
        (["out", "-o", "absent/a.png"], "there is no folder"),
        (["out", "-o", "a.png", "--colour", "red"], "no colour 'red'; choose from residual"),
        (["out", "-o", "a.png", "--layer", "landmarks"], "no layer 'landmarks'"),
        (["out", "-o", "a.png", "--turn", "30", "0"], "needs 3-D shapes"),
    ],
)
def test_bad_requests_are_refused(arguments, message):
    assert_refused(arguments, message)


def test_a_file_is_replaced_only_by_force():
    Path("mine.html").write_text("mine")
    assert_refused(["out", "-o", "mine.html"], "already exists")
    assert Path("mine.html").read_text() == "mine"
    assert view("out", "-o", "mine.html", "--force").exit_code == 0
    assert Path("mine.html").stat().st_size > 10_000


@pytest.mark.parametrize("name", ["view.npz", "report.json", "deformed.vtk", "transform.npz"])
def test_a_damaged_file_is_named(name):
    Path("out", name).write_bytes(Path("out", name).read_bytes()[:300])
    assert_refused(["out", "-o", "a.html"], name)


def test_another_tools_report_is_refused():
    Path("out/report.json").write_text("{}")
    assert_refused(["out", "-o", "a.html"], "not the report of a fit")


def test_a_newer_format_is_refused():
    np.savez("out/view.npz", version=2)
    assert_refused(["out", "-o", "a.html"], "format version 2 needs a newer release")
