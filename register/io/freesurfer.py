"""FreeSurfer's triangle surfaces, such as `lh.white`, read through nibabel."""

import re
import struct
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from register.errors import ShapeError
from register.io.guards import check_claim, check_points, damaged, parsing
from register.io.precision import require_float32
from register.shapes.adapters import in_space
from register.shapes.shape import SCANNER, Origin, Shape

MAGIC = b"\xff\xff\xfe"
_NAME = re.compile(r"[lr]h\..+|.+\.(white|pial|inflated|orig|smoothwm|sphere|midthickness)")

_IN_SCANNER = struct.pack(">2i", 2, 1)  # the tag "useRealRAS", turned on
_GEOMETRY = re.compile(
    rb"valid = 1.*\n(?:.*\n){3}xras *=(.*)\nyras *=(.*)\nzras *=(.*)\ncras *=(.*)"
)
_CONFORMED = [[-1, 0, 0], [0, 0, -1], [0, 1, 0]]  # the axes of the volumes that FreeSurfer works in


class Footer(NamedTuple):
    tags: bytes  # the volume's geometry and more, kept whole since nibabel reads only some forms
    suffix: str  # of the file that was read


def is_named(path: Path, shape: Shape) -> bool:
    """Tell whether a name without a known extension asks for this format."""
    came_as = isinstance(shape.extras, Footer) and path.suffix in ("", shape.extras.suffix)
    return came_as or bool(_NAME.fullmatch(path.name.lower()))


def surface_origin(geometry: list[list[Any]]) -> Origin | None:
    """Return `c_ras`, given a volume's three axes and then that centre.

    Only for a conformed volume do a surface's coordinates differ from the scanner's by it alone.
    """
    with parsing("a FreeSurfer surface"):
        *axes, centre = np.array(geometry, float).reshape(4, 3)
    is_usable = np.allclose(axes, _CONFORMED, atol=1e-3) and np.isfinite(centre).all()
    return tuple(centre.tolist()) if is_usable else None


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
    footer = Footer(content[end:], path.suffix)
    return Shape(points, triangles, frame="RAS", extras=footer, origin=_origin(footer.tags))


def write(shape: Shape, path: Path) -> None:
    """Written here because nibabel may not notice that the disk is full."""
    if shape.kind != "surface":
        raise ShapeError(f"FreeSurfer's format holds only triangles, not {shape.kind}; use .vtk")
    tags = shape.extras.tags if isinstance(shape.extras, Footer) else b""
    if tags.startswith(_IN_SCANNER):
        shape = shape.from_origin(SCANNER)
    elif shape.origin and _origin(tags) not in (None, shape.origin):
        tags = re.sub(rb"cras *=.*", b"cras   = %r %r %r" % shape.origin, tags, count=1)
    points = in_space(shape.in_frame("RAS").points)
    require_float32(points, "FreeSurfer's format")
    header = MAGIC + b"created by register\n\n" + struct.pack(">II", len(points), len(shape.cells))
    body = points.astype(">f4").tobytes() + shape.triangles.astype(">i4").tobytes()
    path.write_bytes(header + body + tags)


def _origin(tags: bytes) -> Origin | None:
    if tags.startswith(_IN_SCANNER):
        return SCANNER
    geometry = _GEOMETRY.search(tags)
    return surface_origin([row.split() for row in geometry.groups()]) if geometry else None
