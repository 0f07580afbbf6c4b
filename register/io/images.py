"""NIfTI, MGZ and NRRD images, as voxels and their place in the world."""

import bz2
import gzip
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from register.errors import ShapeError
from register.io.guards import (
    MOST_BYTES,
    blaming,
    check_bytes,
    check_claim,
    first_bytes,
    length_of,
    parsing,
)
from register.paths import IMAGE_EXTENSIONS, extension_of
from register.shapes.shape import Frame

_NIFTI_HEADERS = (348, 540)  # their lengths in versions 1 and 2
_FROM_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_NRRD_SPACES = {
    "right-anterior-superior": np.eye(4),
    "ras": np.eye(4),
    "left-anterior-superior": np.diag([-1.0, 1.0, 1.0, 1.0]),
    "las": np.diag([-1.0, 1.0, 1.0, 1.0]),
}
_NRRD_STREAMS: dict[str, Callable[..., Any]] = {
    "gzip": gzip.open,
    "gz": gzip.open,
    "bzip2": bz2.open,
    "bz2": bz2.open,
}


class Image(NamedTuple):
    """
    Attributes
    ----------
    voxels : (I, J, K, ...), with any axes of time, channels or layers last
    affine : (4, 4), from a voxel's indices to its centre in RAS
        An image that states no orientation lies along the LPS axes, as ITK and Slicer take it.
    header : nibabel's header, or the dictionary of an NRRD file
    """

    voxels: np.ndarray
    affine: np.ndarray
    header: Any

    @property
    def frame(self) -> Frame:
        """The frame in which the file itself places its voxels."""
        is_nrrd = isinstance(self.header, dict)
        return (
            "LPS" if is_nrrd and self.header.get("space", "").lower() not in _NRRD_SPACES else "RAS"
        )


def read_image(path: str | os.PathLike[str]) -> Image:
    """Raises `FileError` if the file is missing, damaged, too large or not an image."""
    path = Path(path)
    with blaming(path):
        first_bytes(path)
        extension = extension_of(path)
        if extension not in IMAGE_EXTENSIONS:
            raise ShapeError(f"an image must be one of {', '.join(IMAGE_EXTENSIONS)}")
        voxels, affine, header = (_read_nrrd if extension.endswith("nrrd") else _read_nifti)(path)
        if voxels.size == 0 or voxels.dtype.kind not in "iuf":
            raise ShapeError("there are no voxels that hold real numbers")
        if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
            raise ShapeError("the header's voxel size or orientation is zero or not finite")
    voxels = voxels.astype(voxels.dtype.newbyteorder("="), copy=False)
    return Image(voxels.reshape(voxels.shape + (1,) * (3 - voxels.ndim)), affine, header)


def _read_nifti(path: Path) -> Image:
    import nibabel
    from nibabel.openers import ImageOpener

    with parsing("an MGZ" if extension_of(path) == ".mgz" else "a NIfTI"):
        with ImageOpener(str(path)) as stream:
            start = stream.read(_NIFTI_HEADERS[-1] + 1)
            size = _NIFTI_HEADERS[start[4:7] == b"n+2"]
            if extension_of(path) != ".mgz" and any(start[size : size + 1]):
                check_bytes(length_of(stream, MOST_BYTES))  # extensions follow, and may never end
        image: Any = nibabel.load(path, mmap=False)
        stored, header, affine = image.dataobj, image.header, image.affine
        # nibabel sets aside all the memory that the header asks for, before it reads any.
        needed = stored.offset + math.prod(map(int, stored.shape)) * stored.dtype.itemsize
        check_bytes(needed)
        with ImageOpener(str(path)) as stream:
            check_claim(needed, "bytes", length_of(stream, needed))
        if "sform_code" in header and not header["sform_code"] and not header["qform_code"]:
            affine = _FROM_LPS @ np.diag([*header["pixdim"][1:4], 1])
        return Image(np.asarray(stored), affine, header)


def _read_nrrd(path: Path) -> Image:
    import nrrd

    with parsing("an NRRD"), path.open("rb") as file:
        header = nrrd.read_header(file)
        if "data file" in header or "datafile" in header:
            raise ShapeError("the voxels are in another file; save the image as one .nrrd file")
        count = math.prod(map(int, header["sizes"]))
        check_bytes(count)
        if header["encoding"] in _NRRD_STREAMS:  # which pynrrd would expand without limit
            start, most = file.tell(), min(8 * count, MOST_BYTES)
            length = length_of(_NRRD_STREAMS[header["encoding"]](file), most)
            check_bytes(length)
            if length > most:
                raise ShapeError("the data expands to more voxels than the header declares")
            file.seek(start)
        return _placed(nrrd.read_data(header, file), header)


def _placed(voxels: np.ndarray, header: dict[str, Any]) -> Image:
    """Move the axes that have a direction in space to the front, and find where they point."""
    spacings = header.get("spacings", np.ones(voxels.ndim))
    directions = header.get("space directions")
    is_spatial = np.isfinite(spacings if directions is None else directions[:, 0])
    axes = np.flatnonzero(is_spatial)[:3]
    steps = np.diag(spacings[axes]) if directions is None else directions[axes, :3]
    origin = header.get("space origin", np.zeros(3))[:3]
    affine = np.eye(4)
    affine[: steps.shape[1], : len(axes)] = steps.T
    affine[: len(origin), 3] = origin
    voxels = np.moveaxis(voxels, axes, range(len(axes)))
    voxels = np.expand_dims(voxels, tuple(range(len(axes), 3)))
    to_ras = _NRRD_SPACES.get(header.get("space", "").lower(), _FROM_LPS)
    return Image(voxels, to_ras @ affine, header)
