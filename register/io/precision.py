"""Formats that store float32 are too coarse for a small shape far from the origin."""

import numpy as np

from register.errors import ShapeError


def fits_float32(points: np.ndarray, tolerance: float = 1e-5) -> bool:
    """Tell whether rounding moves no coordinate by more than a fraction of the extent."""
    with np.errstate(over="ignore"):
        rounding = np.abs(points - points.astype(np.float32)).max()
    return bool(rounding <= tolerance * np.ptp(points, axis=0).max())


def require_float32(points: np.ndarray, kind: str) -> None:
    if not fits_float32(points):
        raise ShapeError(
            f"{kind} holds float32, too coarse for a shape this far from the origin; use .vtk"
        )
