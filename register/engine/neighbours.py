"""Nearest neighbours. A k-d tree on the host needs N log M work where a reduction needs N M."""

import numpy as np
import torch
from scipy.spatial import KDTree

QUERIES_PER_THREAD = 2000


def nearest(x: np.ndarray, y: np.ndarray, count: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances to and indices of the closest y_j to each x_i, each (N, count).

    There are fewer columns when y has fewer than `count` points.
    """
    workers = max(1, min(torch.get_num_threads(), len(x) // QUERIES_PER_THREAD))
    ranks = range(1, min(count, len(y)) + 1)
    return KDTree(y, balanced_tree=False, compact_nodes=False).query(x, ranks, workers=workers)
