"""FreeSurfer's triangle surfaces, such as `lh.white`, through nibabel."""

import re
import struct
from pathlib import Path
from typing import NamedTuple

from register.errors import ShapeError
from register.io.guards import check_claim, check_points, damaged, parsing
from register.io.precision import require_float32
from register.shapes.adapters import in_space
from register.shapes.shape import Shape

MAGIC = b"\xff\xff\xfe"
_NAME = re.compile(r"[lr]h\..+|.+\.(white|pial|inflated|orig|smoothwm|sphere|midthickness)")


class Footer(NamedTuple):
    tags: bytes  # the volume's geometry and more, kept whole since nibabel reads only some forms
    suffix: str  # of the file that was read


def is_named(path: Path, shape: Shape) -> bool:
    """Tell whether a name without a known extension asks for this format."""
    came_as = isinstance(shape.extras, Footer) and path.suffix in ("", shape.extras.suffix)
    return came_as or bool(_NAME.fullmatch(path.name.lower()))


def read(path: Path) -> Shape:
    from nibabel.freesurfer import read_geometry

    content = path.read_bytes()
    header = re.match(MAGIC + rb"[^\n]*\n[^\n]*\n(.{8})", content, re.DOTALL)
    if header is None:
        raise damaged("a FreeSurfer surface")
    vertices, faces = struct.unpack(">II", header[1])
    check_points(vertices)
    end = header.end() + 12 * (vertices + faces)
    check_claim(end, "bytes", len(content))
    with parsing("a FreeSurfer surface"):
        points, triangles = read_geometry(path)
    return Shape(points, triangles, frame="RAS", extras=Footer(content[end:], path.suffix))


def write(shape: Shape, path: Path) -> None:
    from nibabel.freesurfer import write_geometry

    if shape.kind != "surface":
        raise ShapeError(f"FreeSurfer's format holds only triangles, not {shape.kind}; use .vtk")
    points = in_space(shape.in_frame("RAS").points)
    require_float32(points, "FreeSurfer's format")
    write_geometry(path, points, shape.triangles, create_stamp="created by register")
    if isinstance(shape.extras, Footer):
        with path.open("ab") as file:
            file.write(shape.extras.tags)
