"""Reports in a real browser."""

import base64
import io
import shutil
from dataclasses import replace

import numpy as np
import pytest
import synthetic as make
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from register import fit
from register.fitting.drawing.report_page import report_page
from register.fitting.drawing.staging import Look
from register.view.page import document
from register.view.scene import Layer, Motion, Scene, Slider
from register.view.viewer import viewer

CHROMIUM = shutil.which("chromium")
HOSTILE = "</script><b>\"'&amp;$body"
WITHOUT_WEBGL = """
const getContext = HTMLCanvasElement.prototype.getContext;
HTMLCanvasElement.prototype.getContext = function (kind) {
    return kind === "2d" ? getContext.call(this, kind) : null;
};
"""
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on the PATH")


@pytest.fixture(scope="module")
def browser():
    flags = ["--enable-unsafe-swiftshader", "--disable-background-networking"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


@pytest.fixture
def visit(browser, tmp_path):
    """Open HTML from a file. By the end, it must have raised no error and asked for nothing."""
    page, file, faults = browser.new_page(), tmp_path / "page.html", []
    page.set_default_timeout(120_000)
    page.on("pageerror", faults.append)
    page.on("console", lambda m: (m.type == "error" or "INVALID" in m.text) and faults.append(m))
    page.on("request", lambda request: request.url != file.as_uri() and faults.append(request))

    def open_page(html, width=700, webgl=True):
        file.write_text(html, encoding="utf-8")
        if not webgl:
            page.add_init_script(WITHOUT_WEBGL)
        page.set_viewport_size({"width": width, "height": 660})
        page.goto(file.as_uri())
        return page

    yield open_page
    page.close()
    assert faults == []


def report(result, folder):
    result.save(folder / "out")
    return (folder / "out" / "report.html").read_text(encoding="utf-8")


def picture(page):
    """The canvas alone, once it has been drawn, (H, W, 3)."""
    encoded = page.locator("canvas").evaluate(
        """async (canvas) => {
            await new Promise(requestAnimationFrame);
            return canvas.toDataURL().split(",")[1];
        }"""
    )
    png = io.BytesIO(base64.b64decode(encoded))
    return np.asarray(Image.open(png).convert("RGB")).astype(int)


def differing(a, b):
    return np.count_nonzero(np.abs(a - b).max(axis=-1) > 12)


def test_every_control_changes_the_picture(visit, tmp_path):
    source = make.pebble(2)
    target = make.bent(source, 0.1)
    marks = source.points[::30], target.points[::30]
    result = fit(source, target, landmarks=marks, quality="draft")
    page = visit(report(result, tmp_path))
    seen = [picture(page)]
    assert differing(seen[0], 255) > 10_000

    def assert_new():
        now = picture(page)
        assert min(differing(now, earlier) for earlier in seen) > 50
        seen.append(now)

    for name in ("Displacement", "Log-Jacobian", "Correspondence", "Plain"):
        page.select_option("select", name)
        assert_new()
    page.fill("[type=range]", "0.2")
    assert_new()
    for name in ("Grid", "Momenta", "Transport", "Landmarks", "Target", "Source", "Deformed"):
        page.click(f"[name={name}]")
        assert_new()
    page.locator("canvas").drag_to(page.locator("h1"))
    assert_new()
    page.click("text=Reset view")
    assert differing(picture(page), seen[-2]) == 0


@pytest.mark.parametrize("name, share", [("surface", 0.1), ("curve", 0.35), ("cloud", 0.4)])
def test_without_webgl_the_picture_is_the_same(name, share, visit):
    """Up to a share of its ink, which is larger for thin strokes."""
    look = Look("correspondence", ["grid"] if name == "curve" else [])
    html = report_page(make.fitted(name)._outcome, look)
    usual, plain = (picture(visit(html, webgl=webgl)) for webgl in (True, False))
    assert plain.shape[0] >= 2 * usual.shape[0] - 1  # so it was the other painter
    usual, plain = (
        np.asarray(Image.fromarray(each.astype(np.uint8)).resize((160, 80), Image.BOX)).astype(int)
        for each in (usual, plain)
    )
    assert np.abs(usual - plain).sum() < share * (255 - usual).sum()


def test_the_flow_plays_from_the_source_to_its_end(visit, tmp_path):
    page = visit(report(make.fitted("curve"), tmp_path))
    page.select_option("select", "Plain")
    end = picture(page)
    page.fill("[type=range]", "0")
    start = picture(page)
    half = start.shape[1] // 2
    assert differing(start[:, :half], start[:, -half:]) < 20 < 500 < differing(start, end)
    page.fill("[type=range]", "0.8")
    page.click("text=Play")
    expect(page.locator("output")).to_have_text("1.00", timeout=120_000)
    assert differing(picture(page), end) == 0


def test_names_stay_text_and_fit_on_a_phone(visit, tmp_path):
    ring = replace(make.ring(), fields={HOSTILE: make.ring().points[:, 0]})
    result = fit(ring, make.placed(ring, 1.2), quality="draft")
    result.report.update(source=f"{HOSTILE}.vtk", target="<b>.vtk", warnings=[HOSTILE])
    result.report["parameters"]["features"] = [HOSTILE]
    page = visit(report(result, tmp_path), width=360)
    assert page.inner_text("h1") == page.title() == f"{HOSTILE[2:]}.vtk → <b>.vtk"
    assert (
        page.inner_text(".warning") == HOSTILE and page.inner_text(".verdict") == "Check this fit"
    )
    assert HOSTILE in page.inner_text(".facts") and "</script><b>" in page.inner_text("pre")
    assert page.locator("b").count() == page.locator(".figures b").count()
    before = picture(page)
    page.select_option("select", f"Field: {HOSTILE}")
    assert differing(picture(page), before) > 500
    assert page.inner_text(".bar:visible").startswith(f"Field: {HOSTILE}")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_flat_view_has_equal_axes_and_a_true_ruler(visit):
    ring, slider = make.ring(), Slider(HOSTILE, -1, 1, 0)
    motions = {HOSTILE: Motion.linear(ring.points * [15, 0], slider)}
    layer = Layer(HOSTILE, 30 * ring.points + 1e7, ring.cells, motions, width=1)
    page = visit(document("", viewer(Scene([layer], [slider]))))

    def extent():
        pixels = np.argwhere(picture(page).min(axis=-1) < 230)
        ruler = page.locator(".ruler")
        return np.ptp(pixels, axis=0) * float(ruler.inner_text()) / ruler.bounding_box()["width"]

    assert extent() == pytest.approx([60, 60], rel=0.02)
    page.fill("[type=range]", "0.5")
    assert extent() == pytest.approx([60, 75], rel=0.02)


def test_a_result_shows_itself_in_a_notebook(visit):
    frame = visit(make.fitted("curve")._repr_html_()).frame_locator("iframe")
    assert differing(picture(frame), 255) > 1000
