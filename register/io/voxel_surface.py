"""The smooth boundary of a set of voxels."""

import numpy as np

from register.io.guards import check_points

_PASS_BAND, _DEGREE = 0.02, 20
_FARTHEST_MOVE = 0.4  # in voxels; under a half, so that a part one voxel thick stays open


def bounding_box(mask: np.ndarray) -> tuple[slice, ...]:
    used = (np.flatnonzero(mask.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1)))
    return tuple(slice(rows[0], rows[-1] + 1) if len(rows) else slice(0, 1) for rows in used)


def surface_around(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return points, in voxel indices, and triangles that face outwards.

    The staircase of marching cubes is smoothed by Taubin's low-pass filter. Blurring the voxels
    instead would shrink convex parts and erase thin ones.
    """
    import pyvista as pv
    from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D, vtkWindowedSincPolyDataFilter

    box = bounding_box(mask)
    padded = np.pad(mask[box], 1)  # closes the surface where the image ends
    check_points(sum(int(np.count_nonzero(np.diff(padded, axis=axis))) for axis in range(3)))
    grid = pv.ImageData(dimensions=padded.shape)
    grid.point_data["inside"] = padded.ravel(order="F").view(np.uint8)
    contour = vtkFlyingEdges3D()
    contour.SetInputData(grid)
    contour.SetValue(0, 0.5)
    contour.ComputeNormalsOff()
    smoother = vtkWindowedSincPolyDataFilter()
    smoother.SetInputConnection(contour.GetOutputPort())
    smoother.SetPassBand(_PASS_BAND)
    smoother.SetNumberOfIterations(_DEGREE)
    smoother.NormalizeCoordinatesOn()
    smoother.Update()
    rough, smooth = pv.wrap(contour.GetOutput()), pv.wrap(smoother.GetOutput())
    moves = np.clip(np.array(smooth.points, float) - rough.points, -_FARTHEST_MOVE, _FARTHEST_MOVE)
    corner = np.array([axis.start - 1 for axis in box])
    return np.asarray(rough.points + moves + corner), np.array(rough.regular_faces, np.int64)
