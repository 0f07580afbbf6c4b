"""Resample an image or a label map through a transform."""

from typing import Literal

import numpy as np

from register.deformation import Transform
from register.errors import OptionError, needing_memory
from register.interop.grid import Grid, Imagelike, framed, loaded, warn_if_apart
from register.interop.lattice import displacements
from register.io.images import Image
from register.shapes.shape import Frame

Interpolation = Literal["auto", "nearest", "linear"]
FEW_LABELS = 32
FLAT_SHARE = 0.1
NIFTI_LABELS = 1002  # the header's intent code


@needing_memory("warping the image")
def warp_image(
    transform: Transform,
    image: Imagelike,
    reference: Imagelike,
    *,
    time: float = 1.0,
    interpolation: Interpolation = "auto",
    outside: float = 0.0,
    frame: Frame | None = None,
) -> Image:
    """Move an image that lies with the source onto the grid of one that lies with the target.

    Parameters
    ----------
    interpolation : "auto" is "nearest" for a label map, and "linear" for any other image
    outside : the value of voxels that come from beyond the image
    frame : that of the fitted shapes, if their files stated none; by default, the image's own
    """
    from scipy.ndimage import map_coordinates

    image, reference = loaded(image), loaded(reference)
    transform = framed(transform, frame, image)
    given = Grid.of(image, transform.source_frame, transform.source_origin)
    grid = Grid.of(reference, transform.target_frame, transform.target_origin)
    is_nearest = chosen_interpolation(image, interpolation) == "nearest"
    dtype = image.voxels.dtype if is_nearest else np.result_type(image.voxels, np.float32)
    if dtype.kind != "f" and not np.iinfo(dtype).min <= outside <= np.iinfo(dtype).max:
        raise OptionError(f"--outside {outside:g} does not fit in the image's {dtype} voxels")
    warn_if_apart(transform, given, "image")
    warn_if_apart(transform.inverse(), grid, "reference")

    field = displacements(transform.inverse(), grid, time, given.spacing.min())
    volumes = image.voxels.reshape(*given.shape, -1)
    warped = np.full((*grid.shape, volumes.shape[3]), outside, dtype)
    for slab, centres, moves in zip(warped, grid.planes(), field, strict=True):
        origins = given.indices(centres + moves.reshape(-1, 3))
        inside = given.holds(origins)
        rows, origins = slab.reshape(len(centres), -1), origins[inside].T
        if is_nearest:
            rows[inside] = volumes[tuple(np.floor(origins + 0.5).astype(int))]
        else:
            for k in range(volumes.shape[3]):
                rows[inside, k] = map_coordinates(volumes[..., k], origins, dtype, 1, "nearest")
    voxels = warped.reshape(grid.shape + image.voxels.shape[3:])
    return Image(voxels, reference.affine, image.header)


def chosen_interpolation(image: Image, asked: Interpolation) -> Interpolation:
    if asked not in ("auto", "nearest", "linear"):
        raise OptionError(f"interpolation must be auto, nearest or linear, not {asked!r}")
    return asked if asked != "auto" else "nearest" if _is_label_map(image) else "linear"


def _is_label_map(image: Image) -> bool:
    """Labels are whole numbers that are few or come in patches. A scan's noise leaves none."""
    if "intent_code" in image.header and image.header["intent_code"] == NIFTI_LABELS:
        return True
    voxels = image.voxels.reshape(*image.voxels.shape[:3], -1)[..., 0]
    values, counts = np.unique(voxels, return_counts=True)
    if (values[np.isfinite(values)] % 1).any():
        return False
    if len(values) <= FEW_LABELS:
        return True
    foreground = voxels != values[counts.argmax()]
    flat = foreground.copy()
    for axis in range(3):
        flat &= voxels == np.roll(voxels, 1, axis)
    return bool(flat.sum() > FLAT_SHARE * foreground.sum())
