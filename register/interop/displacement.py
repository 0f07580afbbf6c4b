"""A transform as the image of vectors that ITK, ANTs and Slicer read."""

import math
import warnings

import numpy as np

from register.deformation import Transform
from register.deformation.transform import conversion
from register.errors import OptionError, ResultWarning, ShapeError, needing_memory
from register.interop.grid import Grid, Imagelike, framed, loaded, warn_if_apart
from register.interop.image_files import VECTORS, is_sheared
from register.interop.lattice import displacements
from register.io.images import Image
from register.shapes.shape import SCANNER, Frame, origin_shift

TOLERANCE = 0.09  # of the smallest voxel side; the rest of a tenth is for errors at the nodes
MOST_DIVIDED_VOXELS = 2**26


@needing_memory("the displacement field")
def displacement_field(
    transform: Transform,
    reference: Imagelike,
    *,
    time: float = 1.0,
    divide: int | None = None,
    frame: Frame | None = None,
) -> Image:
    """Return the vectors, (I, J, K, 3) in LPS, that take each voxel's centre where the map does.

    Parameters
    ----------
    reference : an image that lies with the source, whose grid the field takes
    divide : into how many parts each of the grid's steps is cut
        By default, as few as keep linear interpolation within a tenth of the reference's voxel.
    frame : that of the fitted shapes, if their files stated none; by default, the image's own
    """
    reference = loaded(reference)
    if is_sheared(reference.affine):
        raise ShapeError("the reference's axes are not at right angles, which ITK cannot read")
    if divide is not None and not (isinstance(divide, int) and divide > 0):
        raise OptionError(f"divide must be a positive count, not {divide!r}")
    transform = framed(transform, frame, reference)
    coarse = Grid.of(reference, transform.source_frame, transform.source_origin)
    warn_if_apart(transform, coarse, "reference")
    voxel, factors = coarse.spacing.min(), np.full(3, divide or 1)
    while True:
        field = displacements(transform, coarse.divided(factors), time, voxel)
        error, by_axis = _interpolation_errors(field)
        if error <= TOLERANCE * voxel:
            break
        finer = _finer(factors, by_axis / by_axis.sum() * error / voxel)
        if divide or math.prod(coarse.divided(finer).shape) > MOST_DIVIDED_VOXELS:
            message = f"between the field's nodes, points may be {error / voxel:.2g} voxels off"
            warnings.warn(f"{message}; see --divide", ResultWarning, stacklevel=3)
            break
        factors = finer
    _into_lps(field, coarse.divided(factors), transform)
    return Image(field, Grid.of(reference, "RAS").divided(factors).affine, VECTORS)


def _finer(factors: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Cut the worst axis further until it should do. Errors fall with the square of the step."""
    finer = factors.copy()
    while (expected := errors * (factors / finer) ** 2).sum() > 0.85 * TOLERANCE:
        finer[expected.argmax()] += 1
    return finer


def _interpolation_errors(field: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the largest error of linear interpolation, Σ h² |∂²u| / 8, and each axis's largest."""
    total, by_axis = np.zeros(field.shape[:3], np.float32), np.zeros(3)
    for axis in range(3):
        planes, sums = np.moveaxis(field, axis, 0), np.moveaxis(total, axis, 0)
        for i in range(1, len(planes) - 1):
            errors = np.linalg.norm(planes[i - 1] - 2 * planes[i] + planes[i + 1], axis=-1) / 8
            sums[i] += errors
            by_axis[axis] = max(by_axis[axis], errors.max())
    return float(total.max()), by_axis


def _into_lps(field: np.ndarray, grid: Grid, transform: Transform) -> None:
    """The two ends of each vector may be in different frames, with different origins."""
    start, end = (
        conversion(frame, "LPS").diag()[:3].numpy()
        for frame in (transform.source_frame, transform.target_frame)
    )
    shift = origin_shift(transform.target_origin, SCANNER, "LPS")
    shift -= origin_shift(transform.source_origin, SCANNER, "LPS")
    for slab, centres in zip(field, grid.planes(), strict=True):
        points = centres.reshape(slab.shape)
        slab[:] = (points + slab) * end - points * start + shift
