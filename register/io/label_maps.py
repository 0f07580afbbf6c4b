"""Segmentations as shapes: a closed, smooth surface around each chosen label."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from register.errors import ShapeError
from register.io.guards import parsing, printable
from register.io.images import Image, read_image
from register.io.voxel_surface import bounding_box, surface_around
from register.shapes.shape import Shape

_FEW_LABELS = 16


class _Segment(NamedTuple):
    name: str
    value: int
    layer: int  # Slicer keeps segments that overlap in different layers


def read(path: Path, labels: Sequence[str] | None = None) -> Shape:
    """Each label is a number or a name, or several joined by `+`. By default, all but zero."""
    image = read_image(path)
    voxels = image.voxels.reshape(*image.voxels.shape[:3], -1)
    box = bounding_box(np.asarray(voxels.any(axis=3)))
    voxels = _whole(voxels[box])
    segments = _segments(image, voxels)
    if labels is None:
        _check_not_grey(voxels, len(segments))
        groups = [[segment] for segment in segments]
    else:
        groups = [_chosen(label, segments) for label in dict.fromkeys(labels)]
    if not groups:
        raise ShapeError("no label is chosen, or every voxel is zero")

    points, triangles, values, start = [], [], [], 0
    for group in groups:
        mask = np.any([voxels[..., s.layer] == s.value for s in group], axis=0)
        vertices, faces = surface_around(mask)
        points.append(vertices + np.array([axis.start for axis in box]))
        triangles.append(faces + start)
        values.append(np.full(len(vertices), group[0].value))
        start += len(vertices)
    world = np.concatenate(points) @ image.affine[:3, :3].T + image.affine[:3, 3]
    outwards = np.concatenate(triangles)[:, :: 1 if np.linalg.det(image.affine) > 0 else -1]
    shape = Shape(world, outwards, fields={"label": np.concatenate(values)}, frame="RAS")
    return shape.in_frame(image.frame)


def _whole(voxels: np.ndarray) -> np.ndarray:
    if voxels.dtype.kind != "f":
        return voxels
    rounded = np.rint(np.nan_to_num(voxels))  # SPM's background is NaN
    if np.any(np.abs(voxels - rounded) > 0.01):
        raise ShapeError("the voxels are not whole numbers: segment or threshold the image first")
    return rounded


def _segments(image: Image, voxels: np.ndarray) -> list[_Segment]:
    """Return the segments that have voxels, with the names that a Slicer file gives them."""
    layers = [np.unique(layer[layer != 0]) for layer in np.moveaxis(voxels, 3, 0)]
    present = [(int(value), i) for i, values in enumerate(layers) for value in values]
    names = {}
    for key in image.header if isinstance(image.header, dict) else ():
        if match := re.fullmatch(r"Segment(\d+)_Name", key):
            with parsing("a Slicer segmentation"):
                value = int(image.header.get(f"Segment{match[1]}_LabelValue", 1))
                layer = int(image.header.get(f"Segment{match[1]}_Layer", match[1]))
            names[value, layer] = image.header[key]
    if len(layers) > 1 and not names:
        raise ShapeError(f"there are {len(layers)} volumes or channels; a label map has one")
    return [_Segment(names.get(key, str(key[0])), *key) for key in present]


def _chosen(label: str, segments: list[_Segment]) -> list[_Segment]:
    chosen = []
    is_name = any(label == segment.name for segment in segments)
    for part in [label] if is_name else map(str.strip, label.split("+")):
        found = [s for s in segments if s.name.lower() == part.lower()]
        found = found or [s for s in segments if str(s.value) == part]
        if len(found) != 1:
            names = printable(", ".join(segment.name for segment in found or segments)) or "none"
            problem = "is in several layers; use a name" if found else "is not in the image"
            raise ShapeError(f"the label {part!r} {problem} (labels: {names})")
        chosen += found
    return chosen


def _check_not_grey(voxels: np.ndarray, count: int) -> None:
    """Labels come in patches, whereas the values of a scan change from one voxel to the next."""
    if count <= _FEW_LABELS:
        return
    here, beside = voxels[:-1], voxels[1:]
    inside = (here != 0) & (beside != 0)
    if np.count_nonzero(inside & (here != beside)) > np.count_nonzero(inside) / 2:
        raise ShapeError(f"with {count} scattered values this is a scan, not a label map")
