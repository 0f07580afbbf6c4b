"""Geomview's OFF files. Parsed here because trimesh cuts up polygons and drops colours."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from register.errors import ShapeError
from register.io.frames import frame_in, statement
from register.io.guards import check_claim, check_points
from register.io.polygons import faces_and_lines, shape_from_cells
from register.io.ragged import Ragged, side_by_side
from register.io.text import formatted, numbers
from register.shapes.adapters import in_space
from register.shapes.shape import NORMALS, Shape

# The letters before OFF announce texture coordinates, colours and normals at each vertex.
_HEADER = re.compile(rb"\s*(ST)?(C)?(N)?OFF\s*(\d{1,30})\s+(\d{1,30})(?:[ \t]+\d+)?\s")
_TEXTURE = "TCoords"


class FaceColours(NamedTuple):
    rows: Ragged


def read(path: Path) -> Shape:
    content = path.read_bytes()
    text = re.sub(rb"#[^\r\n]*", b"", content.removeprefix(b"\xef\xbb\xbf"))
    header = _HEADER.match(text)
    if header is None:
        raise ShapeError("cut short, or not an OFF file of 3-D points as text")
    has_texture, has_colours, has_normals = map(bool, header.groups()[:3])
    count, face_count = map(int, header.groups()[3:])
    check_points(count)
    lines = numbers(text[header.end() :])
    check_claim(count + face_count, "vertices and faces", len(lines))
    vertices, rows = lines.part(0, count), lines.part(count, face_count)

    widths = {"points": 3, NORMALS: 3 * has_normals, "RGB": 0, _TEXTURE: 2 * has_texture}
    found = int(vertices.sizes.min()) if count else 0
    if has_colours:
        widths["RGB"] = 4 if found >= sum(widths.values()) + 4 else 3
    if count and found < sum(widths.values()):
        raise ShapeError(f"the line of vertex {vertices.sizes.argmin()} is cut short")
    parts = np.split(vertices.table(sum(widths.values())), np.cumsum([*widths.values()])[:-1], 1)
    fields = {name: part for name, part in zip(widths, parts, strict=True) if widths[name]}
    if has_colours:
        fields["RGBA"[: widths["RGB"]]] = _colours(fields.pop("RGB"))

    declared = rows.table(1)[:, 0]
    is_sound = (declared >= 0) & (declared < rows.sizes) & (declared % 1 == 0)
    if not is_sound.all():
        raise ShapeError(f"the line of face {is_sound.argmin()} is cut short or damaged")
    sizes = declared.astype(np.int64)
    shape = shape_from_cells(fields.pop("points"), rows.within(1, sizes))
    colours = rows.within(1 + sizes, rows.sizes - 1 - sizes)
    extras = FaceColours(Ragged(_colours(colours.values), colours.offsets))
    return replace(shape, fields=fields, frame=frame_in(content[:1024]), extras=extras)


def write(shape: Shape, path: Path) -> None:
    if shape.kind == "curves":
        raise ShapeError("OFF holds no curves; use .vtk, .ply or .obj")
    keyword, columns = "OFF", [in_space(shape.points)]
    options = (("N", {NORMALS: 3}), ("C", {"RGBA": 4, "RGB": 3}), ("ST", {_TEXTURE: 2}))
    for letters, widths in options:
        for name, width in widths.items():
            if np.shape(shape.fields.get(name, ()))[1:] == (width,):
                keyword, columns = letters + keyword, [*columns, shape.fields[name]]
                break
    vertex = " ".join(_form(part) for part in columns for _ in part.T) + "\n"

    faces = faces_and_lines(shape)[0]
    parts = [Ragged.regular(faces.sizes[:, None]), faces]
    if isinstance(shape.extras, FaceColours) and len(shape.extras.rows.values):
        parts.append(shape.extras.rows)
    rows = side_by_side(parts)
    layouts = list(zip(faces.sizes.tolist(), rows.sizes.tolist(), strict=True))
    colour = " " + _form(parts[-1].values)
    forms = {(n, m): "%d" + " %d" * n + colour * (m - n - 1) + "\n" for n, m in set(layouts)}
    with path.open("w", encoding="ascii", newline="\n") as file:
        file.write(f"{keyword}\n" + (f"# {statement(shape)}\n" if shape.frame else ""))
        file.write(f"{len(shape.points)} {len(faces)} 0\n")
        file.writelines(formatted(vertex, np.hstack(columns)))
        file.write("".join(map(forms.__getitem__, layouts)) % tuple(rows.values.tolist()))


def _colours(values: np.ndarray) -> np.ndarray:
    """Colours are whole numbers up to 255, or else fractions up to 1."""
    are_bytes = values.max(initial=0) > 1 and np.array_equal(values, values.astype(np.uint8))
    return values.astype(np.uint8) if are_bytes else values


def _form(values: np.ndarray) -> str:
    return "%r" if values.dtype.kind == "f" else "%d"
