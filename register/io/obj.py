"""Wavefront OBJ files: what their lists and corners mean as a shape."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from register.errors import ShapeError
from register.io.frames import frame_in, statement
from register.io.obj_lines import Wavefront, parse, serialise
from register.io.polygons import faces_and_lines, shape_from_cells
from register.io.ragged import Ragged
from register.shapes.adapters import in_space
from register.shapes.normals import area_vectors, renewed, summed
from register.shapes.shape import NORMALS, Shape


def read(path: Path) -> Shape:
    content = path.read_bytes()
    if re.match(rb"P\s+[\d.]", content):
        raise ShapeError("this is an MNI surface, not a Wavefront file")
    model = parse(content)
    cells = Ragged(model.corners[:, 0] - 1, model.offsets)
    points = model.vertices[:, :3]
    shape = shape_from_cells(points, cells.where(~model.is_line), cells.where(model.is_line))
    fields = {"RGB": model.vertices[:, 3:]} if model.vertices.shape[1] == 6 else {}
    if (normals := _vertex_normals(model)) is not None:
        fields[NORMALS] = normals
    return replace(shape, fields=fields, frame=frame_in(content[:1024]), extras=model)


def write(shape: Shape, path: Path) -> None:
    points = in_space(shape.points)
    model = shape.extras if isinstance(shape.extras, Wavefront) else _bare_model(shape)
    normals = shape.fields.get(NORMALS, np.empty(0))
    if normals.shape == shape.points.shape:
        corners = model.corners.copy()
        corners[:, 2] = corners[:, 0] * np.repeat(~model.is_line, np.diff(model.offsets))
        model = model._replace(normals=in_space(normals), corners=corners)
    elif not np.array_equal(points, model.vertices[:, :3]):
        model = _with_new_normals(model, points)
    colours = shape.fields.get("RGB", np.empty(0))
    if colours.shape == points.shape:
        points = np.hstack([points, colours / (1 if colours.dtype.kind == "f" else 255)])
    with path.open("w", encoding="utf-8", errors="surrogateescape", newline="\n") as file:
        file.write(f"# {statement(shape)}\n")
        file.writelines(serialise(model._replace(vertices=points)))


def _vertex_normals(model: Wavefront) -> np.ndarray | None:
    """Return the normal of each vertex, unless one has several, as along a crease."""
    vertex, _, normal = model.corners.T - 1
    if not len(vertex):
        return model.normals if len(model.normals) == len(model.vertices) else None
    if not len(model.normals) or (normal < 0).any():
        return None
    normals = np.zeros((len(model.vertices), 3))
    normals[vertex] = model.normals[normal]
    return normals if np.array_equal(normals[vertex], model.normals[normal]) else None


def _with_new_normals(model: Wavefront, points: np.ndarray) -> Wavefront:
    """Give the corners that shared a vertex and a normal the mean normal of their moved faces."""
    corners, used = model.corners.copy(), model.corners[:, 2] > 0
    if not used.any():
        return model._replace(normals=np.empty((0, 3)))
    vertex, _, normal = corners[used].T - 1
    pairs, group = np.unique(vertex * len(model.normals) + normal, return_inverse=True)
    face = np.repeat(np.arange(len(model.is_line)), np.diff(model.offsets))[used]
    before, after = (
        summed(area_vectors(x, model.offsets, corners[:, 0] - 1)[face], group, len(pairs))
        for x in (model.vertices[:, :3], points)
    )
    corners[used, 2] = group + 1
    normals = renewed(model.normals[pairs % len(model.normals)], before, after)
    return model._replace(normals=normals, corners=corners)


def _bare_model(shape: Shape) -> Wavefront:
    faces, lines = faces_and_lines(shape)
    vertices = np.concatenate([faces.values, lines.values]) + 1
    offsets = np.concatenate([faces.offsets, faces.offsets[-1] + lines.offsets[1:]])
    is_line = np.arange(len(offsets) - 1) >= len(faces)
    corners, nothing = np.outer(vertices, [1, 0, 0]), np.empty((0, 3))
    return Wavefront(in_space(shape.points), nothing, nothing, corners, offsets, is_line, [])
