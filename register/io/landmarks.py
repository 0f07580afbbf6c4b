"""What 3D Slicer's two landmark formats share."""

from typing import Any

import numpy as np

from register.errors import ShapeError
from register.io.columns import text_field
from register.shapes.shape import Frame, Shape

_FRAMES: dict[str, Frame] = {"RAS": "RAS", "0": "RAS", "LPS": "LPS", "1": "LPS"}


def frame_named(name: str) -> Frame:
    if name.strip().upper() not in _FRAMES:
        raise ShapeError(f"the coordinate system is {name[:20]!r}, not LPS or RAS")
    return _FRAMES[name.strip().upper()]


def unplaced(label: str) -> ShapeError:
    """Leaving the landmark out would shift the rows by which others correspond."""
    return ShapeError(f"the landmark {label[:60]!r} has no position; place it or delete it")


def shape_of(
    points: np.ndarray, names: list[str], notes: list[str], frame: Frame, extras: Any
) -> Shape:
    fields = {"label": text_field(names)} | (
        {"description": text_field(notes)} if any(notes) else {}
    )
    return Shape(points, fields=fields, frame=frame, extras=extras)


def labels(shape: Shape) -> list[str]:
    return _texts(shape, "label", "name", "id") or [str(i + 1) for i in range(len(shape.points))]


def descriptions(shape: Shape) -> list[str]:
    return _texts(shape, "description", "desc") or [""] * len(shape.points)


def _texts(shape: Shape, *names: str) -> list[str]:
    """Return the first of the named fields, or else none."""
    fields = {name.lower(): values for name, values in shape.fields.items() if values.ndim == 1}
    return next((fields[name].astype(str).tolist() for name in names if name in fields), [])
