"""Spread a few samples evenly over many points."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from register.engine.jit import compiled
from register.shapes.measure import Measure, unit
from register.shapes.support import Support


@dataclass(frozen=True, eq=False)
class Pooling:
    """A partition of a support's vertices into small patches, each of which becomes one sample."""

    labels: Tensor  # (N,), the patch of each vertex
    count: int
    radius: float  # no vertex is farther than this from the seed of its patch

    @classmethod
    def of(cls, support: Support, radius: float, most: int) -> "Pooling":
        """Make patches of the given radius, or larger ones if that would take more than `most`."""
        places = support.points
        if support.directions is not None:  # keeps the two sides of a thin part apart
            places = torch.cat([places, 0.7 * radius * support.directions], dim=1)
        seeds, labels, reached = farthest_points(places, radius, most)
        return cls(labels, len(seeds), reached)

    def total(self, values: Tensor) -> Tensor:
        return values.new_zeros(self.count, *values.shape[1:]).index_add_(0, self.labels, values)

    def measure(self, support: Support) -> Measure:
        """Average each patch of `support`, which may have moved since the patches were made."""
        masses = support.masses[:, None].clamp(min=1e-20)  # a massless patch still has a place
        weights = self.total(masses)
        directions = support.directions
        return Measure(
            self.total(masses * support.points) / weights,
            weights[:, 0],
            None if directions is None else unit(self.total(masses * directions)),
            self.total(masses * support.features) / weights if support.features.numel() else None,
        )


def spread_over(count: int, most: int) -> Tensor:
    """Return all indices below `count`, or a fixed random choice of `most` of them."""
    if count <= most:
        return torch.arange(count)
    return torch.randperm(count, generator=torch.Generator().manual_seed(0))[:most]


def farthest_points(points: Tensor, radius: float, most: int) -> tuple[Tensor, Tensor, float]:
    """Pick points, each the farthest from those before, until all lie within `radius` of one.

    Returns at most `most` indices, each point's nearest pick, and the radius reached.
    """
    array = points.numpy(force=True).astype(np.float32)
    # Points that are close in a k-d tree's order are close in space, so most runs can be skipped.
    run = max(16, int(len(array) ** 0.5 / 3))
    order = KDTree(array[:, :3], leafsize=run // 2, compact_nodes=False).indices
    array = array[order]
    starts = np.arange(0, len(array), run)
    boxes = [np.ascontiguousarray(f.reduceat(array, starts).T) for f in (np.minimum, np.maximum)]
    picks = np.empty(min(most, len(array)), np.int64)
    picks[0] = np.square(array - array.mean(axis=0)).sum(axis=1).argmax()
    owners = np.zeros(len(array), np.int64)
    gaps, run_gaps = (np.full(len(a), np.inf, np.float32) for a in (array, starts))
    count = _pick_farthest(array, *boxes, run, radius**2, picks, owners, gaps, run_gaps, starts)
    labels = np.empty_like(owners)
    labels[order] = owners
    return (
        torch.from_numpy(order[picks[:count]]),
        torch.from_numpy(labels),
        gaps.max().item() ** 0.5,
    )


@compiled
def _pick_farthest(
    points: Any,  # (N, D), in runs of `run` rows
    low: Any,  # (D, runs): the corners of each run's bounding box
    high: Any,
    run: int,
    stop_gap: float,
    picks: Any,  # holds the first pick; receives the others
    owners: Any,  # (N,): receives each point's nearest pick
    gaps: Any,  # (N,): receives the squared distance to it
    run_gaps: Any,  # (runs,): the largest gap in each run
    run_farthest: Any,  # (runs,): the point that has it
) -> int:
    bounds = np.empty_like(run_gaps)
    for count in range(len(picks)):
        pick = picks[count]
        for r in range(len(bounds)):
            bounds[r] = 0
        for k in range(points.shape[1]):
            at = points[pick, k]
            for r in range(len(bounds)):
                outside = max(low[k, r] - at, at - high[k, r], np.float32(0))
                bounds[r] += outside * outside
        widest, widest_gap = 0, np.float32(-1)
        for r in range(len(bounds)):
            if bounds[r] < run_gaps[r]:
                run_gaps[r] = -1
                for i in range(r * run, min((r + 1) * run, len(points))):
                    gap = np.float32(0)
                    for k in range(points.shape[1]):
                        gap += (points[i, k] - points[pick, k]) ** 2
                    if gap < gaps[i]:
                        gaps[i], owners[i] = gap, count
                    if gaps[i] > run_gaps[r]:
                        run_gaps[r], run_farthest[r] = gaps[i], i
            if run_gaps[r] > widest_gap:
                widest, widest_gap = r, run_gaps[r]
        if widest_gap <= stop_gap or count + 1 == len(picks):
            break
        picks[count + 1] = run_farthest[widest]
    return count + 1
