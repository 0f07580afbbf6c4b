"""The points of one object that a stage sends through the flow, and the measure that they make."""

from dataclasses import replace

import torch
from torch import Tensor

from register.shapes.measure import Measure, cell_geometry, unit
from register.shapes.sampling import Pooling
from register.shapes.support import Support

EDGE = 0.002  # far below any kernel width, and far above float32's rounding


class Tracers:
    """The samples and then, for an oriented loss, the tips of short edges along the shape.

    Such a loss must see the samples turn and grow, so each becomes a small segment or triangle.
    """

    def __init__(self, support: Support, pooling: Pooling, oriented: bool) -> None:
        samples = pooling.measure(support)
        self.count, self.points = pooling.count, samples.points
        if oriented and samples.directions is not None:
            edges = _edges_along(samples.directions, support.cells.shape[1] - 1)
            tips = samples.points[:, None] + EDGE * edges
            self.points = torch.cat([samples.points, tips.flatten(0, 1)])

    def measure(self, moved: Tensor, template: Measure) -> Measure:
        """Return `template` with all that the moved tracers know about it."""
        if len(moved) == self.count:
            return replace(template, points=moved)
        points, tips = moved[: self.count], moved[self.count :]
        growth, directions = cell_geometry(tips.unflatten(0, (self.count, -1)) - points[:, None])
        masses = template.weights * growth
        return replace(
            template, points=points, weights=masses / masses.sum(), directions=directions
        )


def _edges_along(directions: Tensor, count: int) -> Tensor:
    """Return unit edges, (N, count, D), of the simplices that have these directions."""
    if directions.shape[1] == 2:
        return torch.stack([-directions[:, 1], directions[:, 0]], dim=1)[:, None]
    if count == 1:
        return directions[:, None]
    least_aligned_axis = torch.eye(3).to(directions)[directions.abs().argmin(dim=1)]
    first = unit(torch.linalg.cross(directions, least_aligned_axis))
    return torch.stack([first, torch.linalg.cross(directions, first)], dim=1)
