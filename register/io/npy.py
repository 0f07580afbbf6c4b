"""A NumPy array of points."""

import io
from pathlib import Path

import numpy as np

from register.errors import ShapeError
from register.io.guards import check_points, parsing
from register.shapes.shape import Shape


def read(path: Path) -> Shape:
    with parsing("an NPY"):
        # A mapping holds no pickled objects, and cannot be longer than the file.
        points = np.lib.format.open_memmap(path, "r")
    if points.dtype.kind not in "iuf":
        raise ShapeError(f"points must be real numbers, not {points.dtype.name}")
    check_points(points.size // 3)
    return Shape(points)


def write(shape: Shape, path: Path) -> None:
    content = io.BytesIO()  # given a real file, NumPy may not notice that the disk is full
    np.save(content, shape.points)
    path.write_bytes(content.getbuffer())
