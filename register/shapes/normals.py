"""Stored normals of faces, worked out again once their vertices have moved."""

import numpy as np


def area_vectors(points: np.ndarray, offsets: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return each polygon's normal times its area, (F, 3), as the sum over a fan of triangles."""
    sizes = np.diff(offsets)
    owner = np.repeat(np.arange(len(sizes)), sizes)
    # A polygon's first spoke is zero, so the product that straddles two polygons adds nothing.
    spokes = points[indices].astype(np.float64) - points[indices[offsets[owner]]]
    return summed(np.cross(spokes[:-1], spokes[1:]) / 2, owner[:-1], len(sizes))


def summed(vectors: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    return np.column_stack([np.bincount(groups, axis, count) for axis in vectors.T])


def renewed(stored: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return unit normals along the new area vectors, on the side where the stored ones were.

    A face without area keeps its normal.
    """
    side = np.where((stored * before).sum(axis=1, keepdims=True) < 0, -1, 1)
    area = np.linalg.norm(after, axis=1, keepdims=True)
    normals = np.divide(side * after, area, out=np.array(stored, np.float64), where=area > 0)
    return normals.astype(np.result_type(stored, np.float32))


def are_unit(vectors: np.ndarray) -> bool:
    """Tell whether an unnamed field looks like normals: (N, 3), and of length one or zero."""
    if vectors.dtype.kind not in "if" or vectors.shape[1:] != (3,):
        return False
    lengths = np.linalg.norm(vectors, axis=1)
    return bool(lengths.any() and (np.abs(lengths[lengths != 0] - 1) < 0.01).all())
