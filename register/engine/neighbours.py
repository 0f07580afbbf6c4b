"""Nearest points, segments and triangles, from a tree of boxes over runs of them, on the host.

Cells in `spatial_order` need no sorting into the tree, so a shape that has moved gets a new one
for a few nanoseconds a cell. Node n has the children 2n and 2n + 1; leaves fill the second half.
"""

from typing import Any

import numpy as np
import torch

from register.engine import threads
from register.engine.jit import compiled
from register.engine.lanes import LANES
from register.engine.order import spatial_order
from register.engine.packets import RECORD, is_beyond, offer

LEAF = 4  # cells
PAIRS_PER_QUERY = 500  # what a query costs, for sharing them among threads


def nearest(x: np.ndarray, y: np.ndarray, count: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances to and indices of the closest y_j to each x_i, each (N, count).

    There are fewer columns when y has fewer than `count` points.
    """
    order, ours = (spatial_order(torch.from_numpy(side)).numpy() for side in (y, x))
    records = nearest_cells(x.take(ours, 0), y, order[:, None], min(count, len(y)))
    gaps, indices = np.empty(records.shape[:2], records.dtype), np.empty(records.shape[:2], int)
    gaps[ours], indices[ours] = np.sqrt(records[:, :, 0]), order.take(records[:, :, 1].astype(int))
    return gaps, indices


def closest_on_cells(
    x: np.ndarray, points: np.ndarray, cells: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the closest point, (N, D), on simplices, (C, 1 to 3), and its closest corner, (N,).

    It is quick only if both x and the cells are in a compact order.
    """
    _, found, s, t = np.ascontiguousarray(nearest_cells(x, points, cells, 1)[:, 0].T)
    chosen = cells.take(found.astype(int), 0).T
    corners = chosen[0], chosen[min(1, len(chosen) - 1)], chosen[-1]
    a, b, c = (points.take(corner, 0).T for corner in corners)
    beside = np.where(1 - s - t >= np.maximum(s, t), corners[0], np.where(s >= t, *corners[1:]))
    return np.ascontiguousarray((a + s * (b - a) + t * (c - a)).T), beside


def nearest_cells(x: np.ndarray, points: np.ndarray, cells: np.ndarray, count: int) -> np.ndarray:
    """Return the records of each point's nearest cells, nearest first, (N, count, RECORD).

    A record is the squared distance, the cell, and the weights of its second and last corners.
    """
    if points.shape[1] != x.shape[1]:
        raise ValueError(f"cannot pair {x.shape} points with {points.shape} points")
    dtype = np.result_type(x, points, "f4" if len(cells) <= 2**24 else "f8")  # to hold an index
    x, points = (np.ascontiguousarray(side, dtype) for side in (x, points))
    leaves, axes = 1 << ((len(cells) - 1) // LEAF).bit_length(), (0,) * x.shape[1]
    tree = points, np.ascontiguousarray(cells), np.empty((2 * leaves, 2, len(axes)), dtype), axes
    _build(*tree)
    records = np.empty((len(x), count * RECORD), dtype)

    def work(start: int, stop: int) -> None:
        packet, best = (np.empty((side.shape[1], LANES), dtype) for side in (x, records))
        _search(*tree, x, records, packet, best, np.empty(64, np.int64), start, stop)

    threads.over_rows(work, len(x), PAIRS_PER_QUERY)
    return records.reshape(len(x), count, RECORD)


@compiled
def _build(points: Any, cells: Any, boxes: Any, axes: tuple[int, ...]) -> None:
    """The length of `axes` fixes the dimension when compiling, which unrolls the loops over it."""
    leaves = len(boxes) // 2
    for node in range(len(boxes) - 1, 0, -1):
        for k in range(len(axes)):
            if node < leaves:
                boxes[node, 0, k] = min(boxes[2 * node, 0, k], boxes[2 * node + 1, 0, k])
                boxes[node, 1, k] = max(boxes[2 * node, 1, k], boxes[2 * node + 1, 1, k])
            else:
                boxes[node, 0, k], boxes[node, 1, k] = np.inf, -np.inf
        if node >= leaves:
            for cell in range((node - leaves) * LEAF, min((node - leaves + 1) * LEAF, len(cells))):
                for corner in range(cells.shape[1]):
                    for k in range(len(axes)):
                        value = points[cells[cell, corner], k]
                        boxes[node, 0, k] = min(boxes[node, 0, k], value)
                        boxes[node, 1, k] = max(boxes[node, 1, k], value)


@compiled
def _search(
    points: Any,
    cells: Any,
    boxes: Any,
    axes: tuple[int, ...],
    x: Any,
    records: Any,
    packet: Any,  # (D, LANES): the queries that go down the tree together
    best: Any,  # (count · RECORD, LANES): their records so far
    stack: Any,
    start: int,
    stop: int,
) -> None:
    leaves, corners, worst = len(boxes) // 2, cells.shape[1], len(best) - RECORD
    for first in range(start, stop, LANES):
        for lane in range(LANES):  # spare lanes repeat the last query
            for k in range(len(axes)):
                packet[k, lane] = x[min(first + lane, stop - 1), k]
        for slot in range(len(best)):
            for lane in range(LANES):
                best[slot, lane] = 0 if slot % RECORD else np.inf
        # Start at the last query's leaf, which is likely to be near, and work outwards from it.
        leaf, depth = leaves + (int(records[first - 1, 1]) // LEAF if first > start else 0), 0
        while leaf >> depth:
            depth += 1
        for level in range(depth - 1):
            stack[depth - 2 - level] = leaf >> level ^ 1
        stack[depth - 1] = leaf
        while depth:
            depth -= 1
            node = stack[depth]
            if is_beyond(axes, packet, best[worst], boxes[node]):
                continue
            if node < leaves:  # open first the child that is nearer to the middle query
                lead = np.float32(0)
                for k in range(len(axes)):
                    at, left, right = packet[k, LANES // 2], boxes[2 * node], boxes[2 * node + 1]
                    lead += max(left[0, k] - at, at - left[1, k], np.float32(0)) ** 2
                    lead -= max(right[0, k] - at, at - right[1, k], np.float32(0)) ** 2
                stack[depth + 1] = 2 * node + (lead > 0)
                stack[depth], depth = stack[depth + 1] ^ 1, depth + 2
                continue
            for cell in range((node - leaves) * LEAF, min((node - leaves + 1) * LEAF, len(cells))):
                a = points[cells[cell, 0]]
                if corners == 1:
                    offer(axes, packet, best, cell, (a,))
                else:  # a segment is a flat triangle
                    b, c = points[cells[cell, 1]], points[cells[cell, corners - 1]]
                    offer(axes, packet, best, cell, (a, b, c))
        for lane in range(min(LANES, stop - first)):
            for slot in range(len(best)):
                records[first + lane, slot] = best[slot, lane]
