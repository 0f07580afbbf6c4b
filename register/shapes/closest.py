"""Closest points on triangles, segments or bare points."""

import torch
from torch import Tensor

from register import engine
from register.shapes.support import Support


def closest_points(queries: Tensor, support: Support) -> tuple[Tensor, Tensor]:
    """Return the closest point of the support to each query, (Q, D), and a vertex beside it, (Q,).

    It is quickest for queries in `spatial_order`.
    """
    found, vertices = engine.closest_on_cells(
        queries.numpy(), support.points.numpy(), support.cells.numpy()
    )
    return torch.from_numpy(found).to(queries), torch.from_numpy(vertices)
