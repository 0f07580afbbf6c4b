"""Wavefront OBJ files, geometry only.

Parsed here because VTK and trimesh both split or reorder vertices at texture and material seams.
"""

import re
from pathlib import Path

import numpy as np

from register.errors import ShapeError
from register.io.polygons import faces_and_lines, shape_from_cells
from register.shapes.adapters import in_space
from register.shapes.shape import Shape

_FEWEST_VALUES = {"v": 3, "f": 3, "l": 2}


def read(path: Path) -> Shape:
    text = path.read_text(encoding="utf-8-sig", errors="replace")  # only names can be non-ASCII
    if re.match(r"P\s+[\d.]", text):
        raise ShapeError("this is an MNI surface, not a Wavefront file")
    points: list[list[float]] = []
    cells: dict[str, list[list[int]]] = {"f": [], "l": []}
    for line in text.replace("\\\n", " ").split("\n"):
        keyword, *values = line.partition("#")[0].split() or [""]
        if keyword not in _FEWEST_VALUES:
            continue
        if len(values) < _FEWEST_VALUES[keyword]:
            raise ShapeError(f"the line {line[:60]!r} is cut short")
        try:
            if keyword == "v":
                points.append([float(value) for value in values[:3]])
            else:
                cells[keyword].append([_index(value, len(points)) for value in values])
        except ValueError:
            raise ShapeError(f"the line {line[:60]!r} has a bad number or index") from None
    if not points:
        raise ShapeError("there are no vertices: this is not a Wavefront file")
    highest = max((max(cell) for cell in cells["f"] + cells["l"]), default=0)
    if highest >= len(points):
        raise ShapeError(f"a face or line uses vertex {highest + 1}, but there are {len(points)}")
    return shape_from_cells(np.array(points), cells["f"], cells["l"])


def write(shape: Shape, path: Path) -> None:
    with path.open("w", encoding="ascii", newline="\n") as file:
        file.writelines(f"v {x!r} {y!r} {z!r}\n" for x, y, z in in_space(shape.points).tolist())
        for keyword, cells in zip("fl", faces_and_lines(shape), strict=True):
            file.writelines(f"{keyword} {' '.join(str(i + 1) for i in cell)}\n" for cell in cells)


def _index(corner: str, vertices_so_far: int) -> int:
    """Return the vertex of `v/vt/vn`, which counts from 1, or back from the latest if negative."""
    number = int(corner.partition("/")[0])
    index = vertices_so_far + number if number < 0 else number - 1
    if index < 0:
        raise ValueError(corner)
    return index
