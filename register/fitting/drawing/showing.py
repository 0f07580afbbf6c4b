"""Show a finished fit in a window, or write it as a picture, a page or a time series."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from register import io
from register.atomic import replacing
from register.errors import OptionError
from register.fitting.drawing.report_page import report_page
from register.fitting.drawing.staging import AFTER, BEFORE, chosen, scene_of
from register.fitting.outcome import Outcome
from register.outputs import check_file, write_folder
from register.shapes.adapters import in_space
from register.shapes.shape import NORMALS, Shape
from register.view import child
from register.view.scene import Panel

FORMATS = (".png", ".gif", ".pvd", ".html")
MOST_RENDERED = 400_000  # vertices of each side, in a window or a picture
SERIES_FRAMES = 21


def show(
    outcome: Outcome,
    path: str | os.PathLike[str] | None = None,
    *,
    colour: str = "residual",
    layers: Sequence[str] = (),
    force: bool = False,
) -> None:
    """Open a window, or write the file at `path`. See `Result.plot`."""
    if path is None:
        return child.render(chosen(scene_of(outcome, MOST_RENDERED), colour, layers))
    path = Path(path)
    if (suffix := path.suffix.lower()) not in FORMATS:
        raise OptionError(f"{path}: the name must end in one of {', '.join(FORMATS)}")
    check_file(path, force=force)
    if suffix == ".pvd":
        return _write_series(outcome, path, force)
    scene = scene_of(outcome) if suffix == ".html" else scene_of(outcome, MOST_RENDERED)
    scene = chosen(scene, colour, layers)
    if suffix == ".png":
        others = tuple(layer.name for layer in scene.switches if layer.name != "Deformed")
        coloured = Panel(scene.colourings[0].name, without=others)
        before = replace(BEFORE, plain=bool(scene.colourings[0].ramp))
        scene = replace(scene, panels=[before, replace(AFTER, title="After", plain=True), coloured])
    with replacing(path) as temporary:
        if suffix == ".html":
            temporary.write_text(report_page(outcome, scene), encoding="utf-8")
        else:
            child.render(scene, temporary)


def _write_series(outcome: Outcome, path: Path, force: bool) -> None:
    """Write every vertex at even times, in a folder beside the collection that lists them."""
    transform, folder = outcome.transform, f"{path.stem}_frames"
    writers: dict[str, Callable[[Path], object]] = {}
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
    from xml.etree import ElementTree

    root = ElementTree.Element("VTKFile", type="Collection", version="0.1")
    collection = ElementTree.SubElement(root, "Collection")
    for entry in entries:
        ElementTree.SubElement(collection, "DataSet", entry)
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
