"""STL files, through trimesh. They list the corners of each triangle, which are welded here."""

import io
from pathlib import Path

import numpy as np

from register.errors import ShapeError
from register.shapes.adapters import in_space
from register.shapes.shape import Shape

_HEADER_BYTES = 84
_TRIANGLE_BYTES = 50
_TOLERATED_ROUNDING = 1e-6  # as a fraction of the shape's extent


def read(path: Path) -> Shape:
    corners = _corners(path.read_bytes())
    _, first, labels = np.unique(corners, axis=0, return_index=True, return_inverse=True)
    order = np.argsort(first)  # number the vertices as they first appear, as VTK does
    triangles = np.argsort(order)[labels].reshape(-1, 3)
    collapsed = (triangles == np.roll(triangles, 1, axis=1)).any(axis=1)
    return Shape(corners[first[order]], triangles[~collapsed])


def write(shape: Shape, path: Path) -> None:
    if shape.kind != "surface":
        raise ShapeError(f"STL holds only triangles, not {shape.kind}; use .vtk, .ply or .obj")

    from trimesh import Trimesh
    from trimesh.exchange.stl import export_stl, export_stl_ascii

    points = in_space(shape.points)
    mesh = Trimesh(points, shape.triangles, process=False)
    # Binary STL is float32, which is too coarse for a small shape far from the origin.
    rounding = np.abs(points - points.astype(np.float32)).max()
    fits = rounding <= _TOLERATED_ROUNDING * np.ptp(points, axis=0).max()
    path.write_bytes(export_stl(mesh) if fits else export_stl_ascii(mesh).encode())


def _corners(content: bytes) -> np.ndarray:
    from trimesh.exchange.stl import load_stl_ascii, load_stl_binary

    # Binary files may start with "solid" too, so only the length tells the two forms apart.
    count = int.from_bytes(content[_HEADER_BYTES - 4 : _HEADER_BYTES], "little")
    length = _HEADER_BYTES + count * _TRIANGLE_BYTES
    if length <= len(content):
        loaded = load_stl_binary(io.BytesIO(content[:length]))
    elif b"endsolid" in content[content.lower().rfind(b"endfacet") :].lower():
        try:
            loaded = load_stl_ascii(io.StringIO(content.decode(errors="replace")))
        except ValueError:
            raise ShapeError("a facet does not have three vertices of three numbers") from None
    else:
        raise ShapeError("cut short, or not an STL file")
    solids = loaded["geometry"].values() if "geometry" in loaded else [loaded]
    if not solids:
        raise ShapeError("there are no triangles")
    corners = np.concatenate([solid["vertices"] for solid in solids])
    if len(corners) % 3:
        raise ShapeError("a facet does not have three vertices of three numbers")
    return corners
