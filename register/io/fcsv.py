"""3D Slicer's older landmark files: comma-separated rows under a few lines of comments."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from register.errors import ShapeError
from register.io.columns import AXES
from register.io.landmarks import descriptions, frame_named, labels, shape_of, unplaced
from register.io.text import read_text
from register.shapes.adapters import in_space
from register.shapes.shape import Shape

_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID".split(",")  # noqa: SIM905
_STATUS = len(_COLUMNS)  # a column that Slicer 5 adds without naming it: 2 for a placed point


class Rows(NamedTuple):
    columns: list[str]
    cells: list[list[str]]


def read(path: Path) -> Shape:
    settings, rows = _settings_and_rows(read_text(path))
    columns = [name.strip() for name in settings.get("columns", "").split(",") if name.strip()]
    columns = columns or _COLUMNS
    if not set(AXES) <= set(columns):
        raise ShapeError("the columns do not include x, y and z")
    points = []
    for line, cells in rows.items():
        if len(cells) < len(columns) - 2:  # spreadsheets may drop the empty cells at the end
            raise ShapeError(f"line {line} is cut short, or this is not a Slicer .fcsv file")
        cells += [""] * (len(columns) - len(cells))
        if columns == _COLUMNS and cells[_STATUS:][:1] in (["0"], ["1"], ["3"]):
            raise unplaced(cells[columns.index("label")])
        try:
            points.append([float(cells[columns.index(axis)]) for axis in AXES])
        except ValueError:
            raise ShapeError(f"line {line} does not have three numbers for x, y and z") from None
    texts = [
        [cells[columns.index(name)] if name in columns else "" for cells in rows.values()]
        for name in ("label", "desc")
    ]
    frame = frame_named(settings.get("coordinatesystem", "RAS").strip(", "))
    return shape_of(np.array(points), texts[0], texts[1], frame, Rows(columns, list(rows.values())))


def write(shape: Shape, path: Path) -> None:
    if isinstance(shape.extras, Rows):
        columns, rows = shape.extras
    else:
        defaults = [*"0000001110", "", "", ""]
        columns, rows = _COLUMNS, [[str(i + 1), *defaults] for i in range(len(shape.points))]
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write("# Markups fiducial file version = 4.11\n")
        file.write(f"# CoordinateSystem = {shape.frame or 'LPS'}\n")
        file.write(f"# columns = {','.join(columns)}\n")
        writer = csv.writer(file, lineterminator="\n")
        points = in_space(shape.points).tolist()
        for row, point, *texts in zip(
            rows, points, labels(shape), descriptions(shape), strict=True
        ):
            one_line = (" ".join(text.splitlines()) for text in texts)
            new = dict(zip((*AXES, "label", "desc"), (*point, *one_line), strict=True))
            named = (new.get(name, cell) for name, cell in zip(columns, row, strict=False))
            writer.writerow([*named, *row[len(columns) :]])


def _settings_and_rows(text: str) -> tuple[dict[str, str], dict[int, list[str]]]:
    # Slicer can leave a carriage return inside a row, where it ends nothing.
    lines = text.replace("\r", "").split("\n") if "\n" in text else text.split("\r")
    settings, rows = {}, {}
    for number, line in enumerate(lines, start=1):
        try:
            cells = next(csv.reader([line]))
        except csv.Error as error:
            raise ShapeError(f"line {number} is not a row of a table ({error})") from None
        if cells and cells[0].lstrip().startswith("#"):
            name, _, value = ",".join(cells).partition("=")
            settings[re.sub(r"\W", "", name).lower()] = value
        elif any(map(str.strip, cells)):
            rows[number] = cells
    return settings, rows
