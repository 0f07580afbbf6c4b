"""Show a finished fit in a window, or write it as a picture, a page or a time series."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from register import io
from register.atomic import replacing
from register.errors import OptionError
from register.fitting.drawing.report_page import report_page
from register.fitting.drawing.staging import AFTER, BEFORE, Look, scene_of
from register.fitting.outcome import Outcome
from register.outputs import check_file, write_folder
from register.shapes.adapters import in_space
from register.shapes.shape import NORMALS, Shape
from register.view import child
from register.view.scene import Panel, Scene

FORMATS = (".png", ".gif", ".pvd", ".html")
MOST_RENDERED = 400_000  # vertices of each side, in a window or a picture
SERIES_FRAMES = 21


def show(
    outcome: Outcome, path: str | os.PathLike[str] | None, look: Look, *, force: bool = False
) -> None:
    """Open a window, or write the file at `path`. See `Result.plot`."""
    if path is None:
        return child.render(scene_of(outcome, look, MOST_RENDERED))
    path = Path(path)
    if (suffix := path.suffix.lower()) not in FORMATS:
        raise OptionError(f"{path}: the name must end in one of {', '.join(FORMATS)}")
    check_file(path, force=force)
    if suffix == ".pvd":
        return _write_series(outcome, path, force)
    if suffix == ".html":
        return _write_page(report_page(outcome, look), path, force)
    scene = scene_of(outcome, look, MOST_RENDERED)
    with replacing(path) as temporary:
        child.render(_as_figure(scene) if suffix == ".png" else scene, temporary)


def _as_figure(scene: Scene) -> Scene:
    """Lay out three panels: before, after, and the deformed shape alone in its colouring."""
    others = tuple(layer.name for layer in scene.switches if layer.name != "Deformed")
    coloured = Panel(scene.colourings[0].name, without=others)
    before = replace(BEFORE, plain=bool(scene.colourings[0].ramp))
    return replace(scene, panels=[before, replace(AFTER, title="After", plain=True), coloured])


def _write_page(page: str, path: Path, force: bool) -> None:
    write = partial(Path.write_text, data=page, encoding="utf-8")
    if path.name == "report.html" and path.with_name("view.npz").exists():
        # It joins that result, so that the next fit in the folder leaves no stale report.
        return write_folder(path.parent, {path.name: write}, force=force)
    with replacing(path) as temporary:
        write(temporary)


def _write_series(outcome: Outcome, path: Path, force: bool) -> None:
    """Write every vertex at even times, in a folder beside the collection that lists them."""
    transform, folder = outcome.transform, f"{path.stem}_frames"
    writers: dict[str, Callable[[Path], object]] = {}
    for number, target in enumerate(outcome.targets, start=1):
        writers[f"target_{number}.vtp"] = partial(io.write, target)
    entries = []
    for part, shape in enumerate(outcome.aligned):
        start = transform.inverse()(in_space(shape.points), 0.0)
        fields = {name: values for name, values in shape.fields.items() if name != NORMALS}
        still = Shape(start, shape.triangles, shape.segments, fields=fields)
        for frame, time in enumerate(np.linspace(0, 1, SERIES_FRAMES)):
            moved = still.with_points(transform(start, time))
            writers[name := f"{part + 1}_{frame:02}.vtp"] = partial(io.write, moved)
            entries.append({"timestep": f"{time:g}", "part": str(part), "file": f"{folder}/{name}"})
    with replacing(path) as temporary:
        _write_collection(entries, temporary)
        write_folder(path.with_name(folder), writers, force=force)


def _write_collection(entries: list[dict[str, str]], path: Path) -> None:
    root = ElementTree.Element("VTKFile", type="Collection", version="0.1")
    collection = ElementTree.SubElement(root, "Collection")
    for entry in entries:
        ElementTree.SubElement(collection, "DataSet", entry)
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
