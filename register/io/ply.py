"""PLY files: what their elements mean as a shape."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from register.errors import ShapeError
from register.io.columns import AXES, numeric, to_columns, to_fields, unused_name
from register.io.frames import frame_in
from register.io.ply_elements import Columns, parse, serialise
from register.io.polygons import NO_CELLS, faces_and_lines, shape_from_cells
from register.io.ragged import Ragged
from register.shapes.adapters import in_space
from register.shapes.normals import area_vectors, renewed
from register.shapes.shape import Shape

_ENDS = ("vertex1", "vertex2")
_NORMAL = ("nx", "ny", "nz")


class Extras(NamedTuple):
    elements: dict[str, Columns]  # all but the single values of vertices, which became fields
    comments: list[str]  # which name the texture's file, for one
    points: np.ndarray  # as read


def read(path: Path) -> Shape:
    elements, comments = parse(path.read_bytes())
    vertex = elements.get("vertex", {})
    columns = {name: vertex.pop(name) for name in list(vertex) if not _is_list(vertex[name])}
    if "x" not in columns or "y" not in columns:
        raise ShapeError("there are no vertices with x and y properties")
    points = np.column_stack([columns.pop(axis) for axis in AXES if axis in columns])
    shape = shape_from_cells(points, _faces(elements), _edges(elements.get("edge", {})))
    frame = frame_in(" ".join(comments).encode(errors="replace"))
    comments = [comment for comment in comments if "SPACE=" not in comment]
    extras = Extras(elements, comments, shape.points)
    return replace(shape, fields=to_fields(columns), frame=frame, extras=extras)


def write(shape: Shape, path: Path) -> None:
    points = in_space(shape.points)
    vertex = dict(zip(AXES, points.T, strict=True))
    for name, values in to_columns(numeric(shape.fields)).items():  # PLY has no text
        vertex[unused_name(re.sub(r"\s|^$", "_", name), vertex)] = values
    extras = shape.extras if isinstance(shape.extras, Extras) else _extras_for(shape)
    elements: dict[str, Columns] = {"vertex": {}, **extras.elements}
    elements["vertex"] = vertex | elements["vertex"]
    if "face" in elements and not np.array_equal(in_space(extras.points), points):
        elements["face"] = _with_new_normals(elements["face"], in_space(extras.points), points)
    stated = [f"comment SPACE={shape.frame}"] if shape.frame else []
    path.write_bytes(serialise(elements, stated + extras.comments))


def _extras_for(shape: Shape) -> Extras:
    elements: dict[str, Columns] = {}
    if len(shape.triangles):
        elements["face"] = {"vertex_indices": faces_and_lines(shape)[0]}
    if len(shape.segments):
        elements["edge"] = dict(zip(_ENDS, shape.segments.T, strict=True))
    return Extras(elements, [], shape.points)


def _with_new_normals(face: Columns, before: np.ndarray, after: np.ndarray) -> Columns:
    if not all(name in face and not _is_list(face[name]) for name in _NORMAL):
        return face
    faces = _vertex_lists(face)
    areas = (area_vectors(x, faces.offsets, faces.values.astype(int)) for x in (before, after))
    normals = renewed(np.column_stack([face[name] for name in _NORMAL]), *areas)
    return face | dict(zip(_NORMAL, normals.T, strict=True))


def _is_list(column: object) -> bool:
    return isinstance(column, Ragged)


def _edges(edge: Columns) -> Ragged:
    if not all(name in edge and not _is_list(edge[name]) for name in _ENDS):
        return NO_CELLS
    return Ragged.regular(np.column_stack([edge[name] for name in _ENDS]))


def _faces(elements: dict[str, Columns]) -> Ragged:
    if "tristrips" in elements:
        return Ragged.regular(_strip_triangles(_vertex_lists(elements["tristrips"])))
    return _vertex_lists(elements["face"]) if "face" in elements else NO_CELLS


def _vertex_lists(element: Columns) -> Ragged:
    for name in ("vertex_indices", "vertex_index"):
        if _is_list(element.get(name)):
            return element[name]
    raise ShapeError("the faces have no list named vertex_indices")


def _strip_triangles(strips: Ragged) -> np.ndarray:
    """Unroll triangle strips, each of which ends with its row or at a -1."""
    strip = np.insert(strips.values.astype(np.int64), strips.offsets[1:], -1)
    position = np.arange(len(strip))
    since_break = position - np.maximum.accumulate(np.where(strip == -1, position, -1))
    last = position[since_break >= 3]
    backwards = since_break[last] % 2 == 0  # every other triangle winds the other way
    return strip[np.column_stack([last - 2 + backwards, last - 1 - backwards, last])]
