"""A transform's displacement at every voxel of a grid, from far fewer evaluations.

The map is smooth at the scale of its finest kernel. So it is evaluated on a coarse lattice, whose
steps are then halved by cubic interpolation. New nodes are evaluated exactly only around those
where the last interpolation missed. Each halving cuts a cubic's error by sixteen.
"""

import numpy as np
import torch

from register.deformation import Transform
from register.engine.order import BATCH
from register.interop.grid import Grid

COARSEST = 3  # kernel widths; the lattice of half that step is evaluated everywhere
MISS = 0.03  # of the smallest voxel side


def displacements(transform: Transform, grid: Grid, time: float, voxel: float) -> np.ndarray:
    """Return φ(x) − x, (I, J, K, 3) float32, to a few hundredths of the length `voxel`."""
    from scipy.ndimage import maximum_filter

    grid.check_size()
    last = np.array(grid.shape) - 1
    longest = np.minimum(COARSEST * _finest_width(transform) / grid.spacing, last / 3)
    strides = 2 ** np.log2(np.maximum(longest, 1)).astype(int)
    farthest = abs(grid.points(np.array([0 * last, last]))).max()
    dtype = torch.float32 if farthest < 1e4 * grid.spacing.min() else torch.float64

    def correct(field: np.ndarray, where: np.ndarray) -> np.ndarray:
        """Put exact values into the field, and return where they differ from what it held."""
        missed, chosen = np.zeros(where.shape, bool), np.flatnonzero(where)
        for start in range(0, len(chosen), BATCH):
            nodes = np.unravel_index(chosen[start : start + BATCH], where.shape)
            points = torch.from_numpy(grid.points(np.column_stack(nodes) * strides)).to(dtype)
            with torch.no_grad():
                exact = (transform(points, time) - points).numpy()
            missed[nodes] = np.linalg.norm(exact - field[nodes], axis=1) > MISS * voxel
            field[nodes] = exact
        return missed

    field = np.zeros((*(-(-last // strides) + 1), 3), np.float32)
    doubtful = np.ones(field.shape[:3], bool)
    correct(field, doubtful)
    while strides.max() > 1:
        known = tuple(slice(None, None, min(stride, 2)) for stride in strides)
        for axis in np.flatnonzero(strides > 1).tolist():
            strides[axis] //= 2
            count = -(-last[axis] // strides[axis]) + 1
            field = _halved(field, axis, count)
            doubtful = doubtful.take(np.arange(count) // 2, axis)
        doubtful[known] = False
        doubtful = maximum_filter(correct(field, doubtful), size=3)
    return field


def _halved(field: np.ndarray, axis: int, count: int) -> np.ndarray:
    """Insert the value of the cubic through four nodes between each two, and keep `count`."""
    old = np.moveaxis(field, axis, 0)
    result = np.empty((*field.shape[:axis], count, *field.shape[axis + 1 :]), field.dtype)
    new = np.moveaxis(result, axis, 0)
    new[::2] = old[: (count + 1) // 2]
    for i in range(count // 2):
        first = min(max(i - 1, 0), len(old) - 4)  # at the ends, all four lie to one side
        a, b, c, d = old[first : first + 4]
        weights = ((5, 15, -5, 1), (-1, 9, 9, -1), (1, -5, 15, 5))[i - first]
        new[2 * i + 1] = (weights[0] * a + weights[1] * b + weights[2] * c + weights[3] * d) / 16
    return result


def _finest_width(transform: Transform) -> float:
    """Return the narrowest kernel's width, in the units that the transform takes."""
    widths, scale = [], 1.0
    for link in transform.links:
        stretches = torch.linalg.svdvals(link.alignment[:3, :3]).tolist()
        scale *= 1 if link.inverted else max(stretches)
        widths += [min(geodesic.widths) * link.size / scale for geodesic in link.geodesics]
        scale /= min(stretches) if link.inverted else 1
    return min(widths)
