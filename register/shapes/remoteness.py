"""How far out on a limb each part of a surface lies, which a change of pose does not alter."""

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, dijkstra
from torch import Tensor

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
    corners = pooling.labels[support.cells].numpy()
    start, end = np.divmod(np.unique(corners * count + np.roll(corners, 1, axis=1)), count)
    lengths = np.linalg.norm(x[start] - x[end], axis=1)
    graph = coo_array((lengths, (start, end)), shape=(count, count)).tocsr()
    if np.bincount(connected_components(graph, directed=False)[1], masses).max() < WHOLE:
        return None
    origins, owners, _ = (np.asarray(a) for a in farthest_points(patches.points, 0, ORIGINS))
    distances = dijkstra(graph, directed=False, indices=origins)
    straight = np.linalg.norm(x[origins, None] - x, axis=2)  # stands in for loose fragments
    squares = np.where(np.isfinite(distances), distances, straight) ** 2
    values = np.sqrt(np.bincount(owners, masses) @ squares)
    return (
        torch.from_numpy(values / (masses @ values)).float()[pooling.labels] if count > 1 else None
    )
