"""3D Slicer's `.mrk.json` files: the control points of every markup, in order."""

import copy
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from register.errors import ShapeError
from register.io.guards import parsing
from register.io.landmarks import descriptions, frame_named, labels, shape_of, unplaced
from register.io.text import read_text
from register.shapes.adapters import in_space
from register.shapes.shape import Frame, Shape

# Slicer checks this address for the version; nothing fetches it.
_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/"
    "Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.0.json#"
)


class Document(NamedTuple):
    tree: dict[str, Any]


def read(path: Path) -> Shape:
    text = read_text(path)
    with parsing("a Slicer markups"):
        tree = json.loads(text)
        if "markups" not in tree:
            raise ShapeError('there is no list of "markups": this is not a Slicer file')
        markups = [markup for markup in tree["markups"] if markup.get("controlPoints")]
        if not markups:
            raise ShapeError("there are no points")
        frame = _frame(markups[0])
        for markup in markups:
            if markup.get("type") in ("ROI", "Plane"):
                raise ShapeError(f"a {markup['type']} cannot be bent; save its points as a list")
            _restate(markup, frame)
        entries = _entries(tree)
        names = [str(entry.get("label") or "") for entry in entries]
        notes = [str(entry.get("description") or "") for entry in entries]
        points = np.array([entry["position"] for entry in entries], np.float64)
    return shape_of(points, names, notes, frame, Document(tree))


def write(shape: Shape, path: Path) -> None:
    frame = shape.frame or "LPS"  # which Slicer assumes of a mesh that states none
    if isinstance(shape.extras, Document):
        tree = copy.deepcopy(shape.extras.tree)
        for markup in tree["markups"]:
            _restate(markup, frame)
    else:
        entries = [{"id": str(i + 1)} for i in range(len(shape.points))]
        markup = {"type": "Fiducial", "coordinateSystem": frame, "controlPoints": entries}
        tree = {"@schema": _SCHEMA, "markups": [markup]}
    rows = zip(in_space(shape.points).tolist(), labels(shape), descriptions(shape), strict=True)
    for entry, (position, label, description) in zip(_entries(tree), rows, strict=True):
        entry |= {"label": label, "position": position, "positionStatus": "defined"}
        if description or "description" in entry:
            entry["description"] = description
    path.write_text(json.dumps(tree, indent=4) + "\n", encoding="ascii")


def _entries(tree: dict[str, Any]) -> list[dict[str, Any]]:
    return [entry for markup in tree["markups"] for entry in markup.get("controlPoints") or []]


def _frame(markup: dict[str, Any]) -> Frame:
    return frame_named(str(markup.get("coordinateSystem", "LPS")))


def _restate(markup: dict[str, Any], frame: Frame) -> None:
    """Check a markup's points, and put them and their orientations in a frame."""
    if not markup.get("controlPoints"):
        return
    signs = [1, 1, 1] if _frame(markup) == frame else [-1, -1, 1]
    markup["coordinateSystem"] = frame
    for measurement in markup.get("measurements") or []:
        measurement.pop("value", None)  # a length or an angle, which Slicer works out again
    for entry in markup["controlPoints"]:
        label, position = str(entry.get("label", "")), entry.get("position")
        status = str(entry.get("positionStatus", "defined")).strip().lower()
        if not position or status in ("undefined", "missing", "preview"):
            raise unplaced(label)
        if len(position) != 3 or not all(type(value) in (int, float) for value in position):
            raise ShapeError(f"the position of the landmark {label[:60]!r} is not three numbers")
        entry["position"] = [sign * value for sign, value in zip(signs, position, strict=True)]
        if entry.get("orientation"):
            rows = np.array(entry["orientation"], np.float64).reshape(3, 3)
            entry["orientation"] = (np.diag(signs) @ rows).ravel().tolist()
