"""Spread a few samples evenly over many points."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from register.engine.jit import compiled, inlined
from register.shapes.measure import Measure, totals_by, unit
from register.shapes.support import Support

RUN = 32  # points that are visited or skipped together
MOST_AXES = 6  # farthest points are picked by no more coordinates than these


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
        return totals_by(self.labels, values, self.count)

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
    """Return all indices below `count`, or `most` at even strides, which suits `spatial_order`."""
    return torch.arange(min(count, most)) * count // min(count, most)


def farthest_points(points: Tensor, radius: float, most: int) -> tuple[Tensor, Tensor, float]:
    """Pick points, each the farthest from those before, until all lie within `radius` of one.

    Returns at most `most` indices in rising order, each point's nearest pick, and the radius
    reached. It is quick if the points are in `spatial_order`, since most runs can then be skipped.
    """
    array, count = points.numpy(force=True), len(points)
    padded = np.empty((array.shape[1], -(-count // RUN) * RUN), np.float32)
    padded[:, :count], padded[:, count:] = array.T, array[-1:].T
    runs = np.ascontiguousarray(padded.reshape(len(padded), -1, RUN).transpose(1, 0, 2))
    picks = np.empty(min(most, count), np.int64)
    picks[0] = np.square(padded[:, :count] - padded[:, :count].mean(1)[:, None]).sum(0).argmax()
    owners, gaps = np.zeros((len(runs), RUN), np.int32), np.full((len(runs), RUN), np.inf, "f4")
    scratch = np.empty((2 * len(padded) + 2, max(len(runs), RUN)), np.float32)
    picks = picks[: _pick_farthest(runs, np.float32(radius**2), picks, owners, gaps, scratch)]
    order = picks.argsort()
    labels = order.argsort()[owners.ravel()[:count]]
    return torch.from_numpy(picks[order]), torch.from_numpy(labels), gaps.max().item() ** 0.5


@compiled
def _pick_farthest(
    runs: Any,  # (R, D, RUN)
    stop_gap: float,
    picks: Any,  # holds the first pick; receives the others
    owners: Any,  # (R, RUN): receives each point's nearest pick
    gaps: Any,  # (R, RUN): receives the squared distance to it
    scratch: Any,
) -> int:
    """Every inner loop vectorises: floats that are not negative compare as their bits do."""
    total, size = runs.shape[0], runs.shape[1]
    low, high, bounds, widest = scratch[:size], scratch[size:], scratch[-2], scratch[-1]
    gap_bits, widest_bits = gaps.view(np.int32), widest.view(np.int32)
    for r in range(total):
        widest[r] = np.inf
        for k in range(size):
            least = most = runs[r, k, 0]
            for i in range(RUN):
                least, most = min(least, runs[r, k, i]), max(most, runs[r, k, i])
            low[k, r], high[k, r] = least, most
    for count in range(len(picks)):
        at = runs[picks[count] // RUN, :, picks[count] % RUN]
        for r in range(total):
            bounds[r] = 0
        for k in range(size):
            centre = at[k]
            for r in range(total):
                outside = max(low[k, r] - centre, centre - high[k, r], np.float32(0))
                bounds[r] += outside * outside
        for r in range(total):
            if bounds[r] < widest[r]:
                widest_bits[r] = _visit(runs[r], at, count, owners[r], gaps[r], gap_bits[r])
        best = 0  # the widest gap's bits, and then its run, counted from the end
        for r in range(total):
            best = max(best, np.int64(widest_bits[r]) << 32 | total - 1 - r)
        r = total - 1 - (best & 0xFFFFFFFF)
        if widest[r] <= stop_gap or count + 1 == len(picks):
            break
        i = 0
        while gap_bits[r, i] != widest_bits[r]:
            i += 1
        picks[count + 1] = r * RUN + i
    return count + 1


@inlined
def _visit(run: Any, at: Any, pick: int, owners: Any, gaps: Any, gap_bits: Any) -> Any:
    """Give a run's points to a new pick where it is nearer; return the bits of their widest gap."""
    last = len(at) - 1
    for i in range(RUN):
        gap = np.float32(0)
        for k in range(MOST_AXES):  # a fixed count unrolls
            gap += (run[min(k, last), i] - at[min(k, last)]) ** 2 * np.float32(k <= last)
        nearer = gap < gaps[i]
        gaps[i] = gap if nearer else gaps[i]
        owners[i] = pick if nearer else owners[i]
    widest = np.int32(0)
    for i in range(RUN):
        widest = max(widest, gap_bits[i])
    return widest
