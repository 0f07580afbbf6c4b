"""STL files. They list the corners of each triangle, which are welded here."""

import io
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from register.errors import ShapeError
from register.io.frames import frame_in, statement
from register.io.guards import parsing
from register.io.precision import fits_float32
from register.io.text import formatted
from register.shapes.adapters import in_space
from register.shapes.shape import Shape

_TITLE_BYTES = 80
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_FACET_TEXT = (
    "facet normal %.7g %.7g %.7g\nouter loop\n" + "vertex %r %r %r\n" * 3 + "endloop\nendfacet\n"
)


class Facets(NamedTuple):
    triangles: np.ndarray  # with those that collapsed, so that their vertices are written too
    attributes: np.ndarray | int = 0  # colours or labels
    colour: bytes = b""  # the part of the title that says how the attributes are to be read


def read(path: Path) -> Shape:
    content = path.read_bytes()
    title, attributes = content[:_TITLE_BYTES], np.zeros(1, np.uint16)
    # Binary files may start with "solid" too, so only the length tells the two forms apart.
    count = int.from_bytes(content[_TITLE_BYTES : _TITLE_BYTES + 4], "little")
    if _TITLE_BYTES + 4 + count * _FACET.itemsize <= len(content):
        facets = np.frombuffer(content, _FACET, count, _TITLE_BYTES + 4)
        corners, attributes = facets["corners"].reshape(-1, 3), facets["attribute"].copy()
    else:
        corners = _text_corners(content)
    if not len(corners):
        raise ShapeError("there are no triangles")
    points, indices = _welded(corners)
    triangles = indices.reshape(-1, 3)
    collapsed = (triangles == np.roll(triangles, 1, axis=1)).any(axis=1)
    colour = re.search(rb"(?s)COLOR=.{4}(,MATERIAL=.{12})?", title)
    extras = Facets(triangles, attributes, colour[0] if colour else b"")
    return Shape(points, triangles[~collapsed], frame=frame_in(title), extras=extras)


def write(shape: Shape, path: Path) -> None:
    if shape.kind != "surface":
        raise ShapeError(f"STL holds only triangles, not {shape.kind}; use .vtk, .ply or .obj")
    kept = shape.extras if isinstance(shape.extras, Facets) else Facets(shape.triangles)
    points = in_space(shape.points)
    corners = points[kept.triangles]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(np.finfo(float).tiny)
    if fits_float32(points, share=1e-6, length=0):
        facets = np.empty(len(corners), _FACET)
        facets["normal"], facets["attribute"] = normals, kept.attributes
        facets["corners"] = _rounded_apart(points)[kept.triangles]
        title = f"{statement(shape)} ".encode() + kept.colour
        count = len(facets).to_bytes(4, "little")
        path.write_bytes(title.ljust(_TITLE_BYTES) + count + facets.tobytes())
        return
    with path.open("w", encoding="ascii", newline="\n") as file:
        file.write(f"solid {statement(shape)}\n")
        file.writelines(formatted(_FACET_TEXT, np.hstack([normals, corners.reshape(-1, 9)])))
        file.write("endsolid\n")


def _text_corners(content: bytes) -> np.ndarray:
    from trimesh.exchange.stl import load_stl_ascii

    lower = content.lower()
    if b"endsolid" not in lower[lower.rfind(b"endfacet") :]:
        raise ShapeError("cut short, or not an STL file")
    with parsing("an STL"):
        loaded = load_stl_ascii(io.StringIO(content.decode(errors="replace")))
    solids = loaded["geometry"].values() if "geometry" in loaded else [loaded]
    corners = np.concatenate([np.empty((0, 3)), *(solid["vertices"] for solid in solids)])
    if len(corners) != 3 * lower.count(b"endloop"):
        raise ShapeError("a facet does not have three vertices of three numbers")
    return corners


def _welded(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct points as they first appear, as in VTK, and each corner's among them."""
    bits = (corners.astype(np.float64) + 0.0).view(np.uint64)  # adding turns −0 into 0
    # Sorting one hash is far faster than sorting rows, which is left for a collision.
    hashes = np.zeros(len(bits), np.uint64)
    for column in bits.T:
        hashes = (hashes ^ column ^ (column >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
    _, first, labels = np.unique(hashes, return_index=True, return_inverse=True)
    if not np.array_equal(bits[first][labels], bits):
        _, first, labels = np.unique(bits, axis=0, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return corners[first[order]], np.argsort(order)[labels.ravel()]


def _rounded_apart(points: np.ndarray) -> np.ndarray:
    """Round to float32, a last digit apart where every reader would weld two vertices into one."""
    distinct, labels = _welded(points)
    rounded = distinct.astype(np.float32)
    while len((found := _welded(rounded))[0]) < len(rounded):
        order = np.argsort(found[1], kind="stable")
        ranks = np.arange(len(order)) - np.searchsorted(found[1][order], found[1][order])
        rounded[order, 0] += ranks * np.spacing(np.abs(rounded).max())
    return rounded[labels]
