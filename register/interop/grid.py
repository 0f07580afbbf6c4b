"""Where an image's voxels lie, and how that meets a transform's coordinates."""

import math
import os
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from register.deformation import Transform
from register.deformation.transform import conversion
from register.errors import OptionError, ResultWarning, ShapeError
from register.io.images import Image, read_image
from register.shapes.shape import SCANNER, Frame, Origin

MOST_VOXELS = 2**28
Imagelike = Image | str | os.PathLike[str]


class Grid(NamedTuple):
    shape: tuple[int, ...]  # three counts
    affine: np.ndarray  # (4, 4), from indices to coordinates

    @classmethod
    def of(cls, image: Image, frame: Frame | None, origin: Origin | None = None) -> "Grid":
        """Return an image's grid, with coordinates in the given frame."""
        from_scanner = conversion("RAS", frame, (SCANNER, origin)).numpy()
        return cls(image.voxels.shape[:3], from_scanner @ image.affine)

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    def points(self, indices: np.ndarray) -> np.ndarray:
        return indices @ self.affine[:3, :3].T + self.affine[:3, 3]

    def planes(self) -> Iterator[np.ndarray]:
        """Yield the voxels' centres for each first index in turn, (J · K, 3)."""
        first = self.points(np.indices((1, *self.shape[1:])).reshape(3, -1).T)
        return (first + i * self.affine[:3, 0] for i in range(self.shape[0]))

    def indices(self, points: np.ndarray) -> np.ndarray:
        return (points - self.affine[:3, 3]) @ np.linalg.inv(self.affine[:3, :3]).T

    def holds(self, indices: np.ndarray) -> np.ndarray:
        """Voxels reach half a step beyond their centres."""
        return ((indices >= -0.5) & (indices < np.array(self.shape) - 0.5)).all(axis=1)

    def divided(self, factors: np.ndarray) -> "Grid":
        """Return the grid with each axis's steps cut into that many; every centre stays one."""
        shape = (np.array(self.shape) - 1) * factors + 1
        return Grid(tuple(shape.tolist()), self.affine / [*factors, 1])

    def check_size(self) -> None:
        if (count := math.prod(self.shape)) > MOST_VOXELS:
            raise ShapeError(f"a grid of {count:,} voxels is over the limit of {MOST_VOXELS:,}")


def loaded(image: Imagelike) -> Image:
    return image if isinstance(image, Image) else read_image(image)


def framed(transform: Transform, frame: Frame | None, image: Image) -> Transform:
    """Give a transform that knows no frames the one that is named, or else the image's own."""
    if frame not in (None, "LPS", "RAS"):
        raise OptionError(f"frame must be LPS or RAS, not {frame!r}")
    if transform.frames:
        if frame:
            raise OptionError("--frame is only for a transform whose shapes stated no frame")
        return transform
    frame = frame or image.frame
    following = tuple(replace(link, frames=(frame, frame)) for link in transform.following)
    return replace(transform, frames=(frame, frame), following=following)


def warn_if_apart(transform: Transform, grid: Grid, name: str) -> None:
    """A grid beside the shapes is the sign of a wrong frame, direction or file."""
    indices, last = grid.indices(transform.region.numpy()), np.array(grid.shape) - 1
    if ((indices.max(axis=0) < -0.5) | (indices.min(axis=0) > last + 0.5)).any():
        message = f"the {name} lies apart from the fitted shapes; check --inverse and --frame"
        warnings.warn(message, ResultWarning, stacklevel=4)
