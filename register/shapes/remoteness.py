"""How far out on a limb each part of a surface lies, which a change of pose does not alter."""

import numpy as np
import torch
from torch import Tensor

from register.shapes.graphs import components, path_lengths
from register.shapes.sampling import Pooling, farthest_points
from register.shapes.support import Support

PATCH_RADIUS, MOST_PATCHES = 0.012, 1500
ORIGINS = 32
WHOLE = 0.9  # the share of the mass that must hang together


def remoteness(support: Support) -> Tensor | None:
    """Return each vertex's RMS distance to the rest along the surface, over its mean, (N,).

    There is no such distance on a shape in pieces.
    """
    pooling = Pooling.of(support, PATCH_RADIUS, MOST_PATCHES)
    patches, count = pooling.measure(support), pooling.count
    x, masses = patches.points.numpy(), patches.weights.numpy()
    corners = pooling.labels.numpy().take(support.cells.numpy())
    others = np.roll(corners, 1, axis=1)
    keys = np.sort((np.minimum(corners, others) * count + np.maximum(corners, others)).ravel())
    start, end = np.divmod(keys[np.diff(keys, prepend=-1) > 0], count)
    if np.bincount(components(count, start, end), masses).max() < WHOLE:
        return None
    origins, owners, _ = (np.asarray(a) for a in farthest_points(patches.points, 0, ORIGINS))
    distances = path_lengths(
        count, start, end, np.linalg.norm(x[start] - x[end], axis=1), origins
    ).T
    straight = torch.cdist(
        patches.points[origins], patches.points
    ).numpy()  # stands in for loose fragments
    squares = np.where(np.isfinite(distances), distances, straight) ** 2
    values = np.sqrt(np.bincount(owners, masses) @ squares)
    return (
        torch.from_numpy(values / (masses @ values)).float()[pooling.labels] if count > 1 else None
    )
