"""Closest points on triangles, segments or bare points."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from register import engine
from register.engine.jit import compiled
from register.shapes.support import Support

CANDIDATE_VERTICES = 3


def closest_points(queries: Tensor, support: Support) -> tuple[Tensor, Tensor]:
    """Return the closest point of the support to each query, (Q, D), and a vertex beside it, (Q,).

    Only the cells around the few nearest vertices are searched. A support's cells are short, so
    a miss is rare and overstates the distance by a fraction of an edge.
    """
    x, y = (
        np.pad(t.double().numpy(), ((0, 0), (0, 3 - t.shape[1]))) for t in (queries, support.points)
    )
    near = engine.nearest(x, y, 1 if support.is_cloud else CANDIDATE_VERTICES)[1]
    vertices = near[:, 0].copy()
    found = y[vertices]
    if not support.is_cloud:
        cells = support.cells.numpy()
        around = torch.sort(support.cells.flatten(), stable=True)[1].numpy() // cells.shape[1]
        starts = np.r_[0, np.cumsum(np.bincount(cells.ravel(), minlength=len(y)))]
        triangles = np.ascontiguousarray(cells[:, [0, 1, -1]])  # a segment is a flat triangle
        _search_cells(x, y, triangles, near, around, starts, found, vertices)
    return torch.from_numpy(found[:, : queries.shape[1]]).to(queries), torch.from_numpy(vertices)


@compiled
def _search_cells(
    x: Any, y: Any, triangles: Any, near: Any, around: Any, starts: Any, found: Any, vertices: Any
) -> None:
    """Improve `found` and `vertices`; vertex v has the cells `around[starts[v]:starts[v + 1]]`."""
    for i in range(len(x)):
        best = np.inf
        for rank in range(near.shape[1]):
            for slot in range(starts[near[i, rank]], starts[near[i, rank] + 1]):
                cell = around[slot]
                a, b, c = triangles[cell, 0], triangles[cell, 1], triangles[cell, 2]
                uu = uv = vv = uw = vw = ww = 0.0
                for k in range(3):
                    u, v, w = y[b, k] - y[a, k], y[c, k] - y[a, k], x[i, k] - y[a, k]
                    uu, uv, vv = uu + u * u, uv + u * v, vv + v * v
                    uw, vw, ww = uw + u * w, vw + v * w, ww + w * w
                gap, s, t = _closest_in_triangle(uu, uv, vv, uw, vw)
                if gap + ww < best:
                    best = gap + ww
                    vertices[i] = a if 1 - s - t >= max(s, t) else b if s >= t else c
                    for k in range(3):
                        found[i, k] = (1 - s - t) * y[a, k] + s * y[b, k] + t * y[c, k]


@compiled
def _closest_in_triangle(
    uu: float, uv: float, vv: float, uw: float, vw: float
) -> tuple[float, float, float]:
    """Minimise |s u + t v − w|² − |w|² over s, t ≥ 0 and s + t ≤ 1; return that, s and t."""
    determinant = uu * vv - uv * uv
    if determinant > 1e-12 * uu * vv:
        s, t = (vv * uw - uv * vw) / determinant, (uu * vw - uv * uw) / determinant
        if s >= 0 and t >= 0 and s + t <= 1:
            return -s * uw - t * vw, s, t
    on_u = min(max(uw / max(uu, 1e-300), 0.0), 1.0)
    on_v = min(max(vw / max(vv, 1e-300), 0.0), 1.0)
    across = min(max((vw - uw + uu - uv) / max(uu + vv - 2 * uv, 1e-300), 0.0), 1.0)
    best = (np.inf, 0.0, 0.0)
    for s, t in ((on_u, 0.0), (0.0, on_v), (1 - across, across)):
        gap = s * (s * uu + 2 * t * uv - 2 * uw) + t * (t * vv - 2 * vw)
        if gap < best[0]:
            best = (gap, s, t)
    return best
