"""PLY files: what their elements mean as a shape."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from register.errors import ShapeError
from register.io import ply_elements
from register.io.columns import AXES, to_columns, to_fields, unused_name
from register.io.polygons import Cells, counted, faces_and_lines, shape_from_cells
from register.shapes.adapters import in_space
from register.shapes.shape import Shape


def read(path: Path) -> Shape:
    elements = ply_elements.parse(path.read_bytes())
    columns = {
        name: values
        for name, values in elements.get("vertex", {}).items()
        if isinstance(values, np.ndarray) and values.ndim == 1
    }
    if "x" not in columns or "y" not in columns:
        raise ShapeError("there are no vertices with x and y properties")
    points = np.column_stack([columns.pop(axis) for axis in AXES if axis in columns])
    edge = elements.get("edge", {})
    ends = [edge[name] for name in ("vertex1", "vertex2") if name in edge]
    shape = shape_from_cells(points, _faces(elements), np.column_stack(ends) if ends else [])
    return replace(shape, fields=to_fields(columns))


def write(shape: Shape, path: Path) -> None:
    columns = dict(zip(AXES, in_space(shape.points).T, strict=True))
    for name, values in to_columns(shape.fields).items():
        if values.dtype.kind in "biuf":  # PLY has no text
            columns[unused_name(re.sub(r"\s", "_", name), columns)] = _storable(values)
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(shape.points)}"]
    header += [f"property {ply_elements.NAMES[v.dtype.str[1:]]} {n}" for n, v in columns.items()]
    little_endian = [values.astype(values.dtype.newbyteorder("<")) for values in columns.values()]
    blocks = [np.rec.fromarrays(little_endian).tobytes()]
    faces = faces_and_lines(shape)[0]
    if len(faces):
        size_type, block = _packed(faces)
        header += [f"element face {len(faces)}", f"property list {size_type} int vertex_indices"]
        blocks.append(block)
    if len(shape.segments):
        header += [f"element edge {len(shape.segments)}"]
        header += ["property int vertex1", "property int vertex2"]
        blocks.append(shape.segments.astype("<i4").tobytes())
    path.write_bytes("\n".join([*header, "end_header\n"]).encode() + b"".join(blocks))


def _faces(elements: dict[str, ply_elements.Columns]) -> Cells:
    if "tristrips" in elements:
        strips = _vertex_lists(elements["tristrips"])
        return np.concatenate([_strip_triangles(np.asarray(strip)) for strip in strips])
    return _vertex_lists(elements["face"]) if "face" in elements else []


def _vertex_lists(element: ply_elements.Columns) -> Cells:
    for name in ("vertex_indices", "vertex_index"):
        if name in element and np.ndim(element[name][0]) == 1:
            return element[name]
    raise ShapeError("the faces have no list named vertex_indices")


def _strip_triangles(strip: np.ndarray) -> np.ndarray:
    """Unroll triangle strips that are separated by -1."""
    position = np.arange(len(strip))
    since_break = position - np.maximum.accumulate(np.where(strip == -1, position, -1))
    last = position[since_break >= 3]
    backwards = since_break[last] % 2 == 0  # every other triangle winds the other way
    return strip[np.column_stack([last - 2 + backwards, last - 1 - backwards, last])]


def _storable(values: np.ndarray) -> np.ndarray:
    """Return the column in one of PLY's types, which include no booleans or 64-bit integers."""
    if values.dtype.str[1:] in ply_elements.NAMES:
        return values
    fits_int = values.dtype.kind != "f" and np.array_equal(values, values.astype(np.int32))
    return values.astype(np.int32 if fits_int else np.float64)


def _packed(faces: Cells) -> tuple[str, bytes]:
    """Return the type of the faces' sizes, and the faces as bytes."""
    sizes = np.array([len(face) for face in faces])
    numbers = counted(faces).astype("<i4")
    if sizes.max() > 255:
        return "int", numbers.tobytes()
    # Many readers expect one-byte sizes: drop the three high bytes of each.
    kept = np.ones((len(numbers), 4), bool)
    kept[np.cumsum(sizes + 1) - sizes - 1, 1:] = False
    return "uchar", numbers.view(np.uint8)[kept.ravel()].tobytes()
