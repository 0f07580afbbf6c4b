"""Formats that store float32 are too coarse for a small shape far from the origin."""

import numpy as np

from register.errors import ShapeError


def fits_float32(points: np.ndarray, share: float = 1e-5, length: float = 1e-4) -> bool:
    """Tell whether rounding stays within a share of the extent, or else within a length.

    The defaults suit the brain formats, whose unit is the millimetre.
    """
    rounding = np.abs(points - points.astype(np.float32)).max()
    return bool(rounding <= max(share * np.ptp(points, axis=0).max(), length))


def may_have_lost_digits(points: np.ndarray) -> bool:
    """Tell whether float32 is too coarse here. Text that declares it often holds more digits."""
    step = np.spacing(np.float32(np.abs(points).max()))
    return bool(step > 1e-5 * np.ptp(points, axis=0).max())


def require_float32(points: np.ndarray, kind: str) -> None:
    if not fits_float32(points):
        raise ShapeError(
            f"{kind} holds float32, too coarse for a shape this far from the origin; use .vtk"
        )
