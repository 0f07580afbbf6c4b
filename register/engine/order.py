"""An order of points in which runs are compact, so that whole runs can be skipped at once."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from register.engine.jit import compiled

BITS = 13  # of each coordinate, which leaves 24 of an int64 for the index
INDEX_BITS = 63 - 3 * BITS
BATCH = 2**20  # points that are ordered together
CHUNK = 2**15  # and that are worked on together, within the processor's cache


def spatial_order(points: Tensor) -> Tensor:
    """Return the indices of (N, D) points along a Hilbert curve through their first three axes.

    Any subsequence is compact too, and so is the image under a smooth map.
    """
    array = np.ascontiguousarray(points[:, :3].numpy(force=True), np.float64)
    keys = np.empty(len(array), np.int64)
    _hilbert_keys(array, keys)
    if len(keys) > 2**INDEX_BITS:
        return torch.from_numpy(keys.argsort(kind="stable")).to(points.device)
    ranked = np.sort(keys << INDEX_BITS | np.arange(len(keys)))  # far faster than a stable argsort
    return torch.from_numpy(ranked & (2**INDEX_BITS - 1)).to(points.device)


def in_order(function: Callable[[Tensor], Tensor], points: Tensor) -> Tensor:
    """Apply a function of single points to compact chunks, which bounds its time and memory."""
    results = []
    for batch in points.split(BATCH):
        order = spatial_order(batch)
        ordered = torch.cat([function(batch.index_select(0, part)) for part in order.split(CHUNK)])
        ranks = torch.empty_like(order).scatter_(0, order, torch.arange(len(order)).to(order))
        results.append(ordered.index_select(0, ranks))
    return torch.cat(results)


@compiled
def _hilbert_keys(points: Any, keys: Any) -> None:
    """Skilling's transform (2004), which needs no branch and no table."""
    last = points.shape[1] - 1
    low, high = np.inf, -np.inf
    for i in range(len(points)):
        for k in range(last + 1):
            low, high = min(low, points[i, k]), max(high, points[i, k])
    scale, full = (2**BITS - 1) / max(high - low, 1e-300), 2**BITS - 1
    for i in range(len(points)):
        x = int((points[i, 0] - low) * scale) & full
        y = int((points[i, min(1, last)] - low) * scale) & full
        z = int((points[i, min(2, last)] - low) * scale) & full
        for bit in range(BITS - 1, 0, -1):
            below = (1 << bit) - 1
            x ^= below & -(x >> bit & 1)
            flip = below & -(y >> bit & 1)
            swap = (x ^ y) & (below ^ flip)
            x, y = x ^ flip ^ swap, y ^ swap
            flip = below & -(z >> bit & 1)
            swap = (x ^ z) & (below ^ flip)
            x, z = x ^ flip ^ swap, z ^ swap
        key = 0
        for bit in range(BITS):
            key |= ((x >> bit & 1) << 2 | (y >> bit & 1) << 1 | z >> bit & 1) << 3 * bit
        for shift in (1, 2, 4, 8, 16, 32):  # from a Gray code to its rank
            key ^= key >> shift
        keys[i] = key
