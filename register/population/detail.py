"""Rid a template of its start's own detail, which is too fine for the momenta to average away.

Such detail shows as a gap that the fits leave at the same place on every subject.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from register.deformation import Geodesic
from register.fitting.pair import Pair
from register.population.poses import unscaled
from register.population.template import Template
from register.shapes.closest import closest_points
from register.shapes.sampling import farthest_points
from register.shapes.shape import Shape

NARROWER = 0.6  # than the template's finest kernel
SPACING = 0.7  # of the probes, over that width
MOST_PROBES = 1500
LONGEST_GAP = 0.02  # a longer one is a mismatch, and counts no more
RIDGE = 0.05


@dataclass(frozen=True, eq=False)
class Probes:
    """Points spread over each of a template's objects, in its unit frame."""

    points: tuple[Tensor, ...]
    width: float

    @classmethod
    def on(cls, template: Template) -> "Probes":
        width, most = NARROWER * template.widths[-1], MOST_PROBES // len(template.objects) + 1
        points = []
        for shape in template.objects:
            vertices = template.frame.of(shape.points)
            chosen, _, reached = farthest_points(vertices, SPACING * width, most)
            points.append(vertices[chosen])
            width = max(width, reached / SPACING)  # no vertex may lie beyond the probes' reach
        return cls(tuple(points), width)

    def gaps(self, pair: Pair, geodesic: Geodesic, *, partial: bool) -> Tensor:
        """Return the (P, D) steps from the deformed probes to a subject, in the template's axes."""
        if partial or pair.cloud_spacing is not None:  # closest points would say nothing
            return torch.zeros_like(torch.cat(self.points))
        linear = unscaled(pair.alignment, pair.frame.dimension).T
        flow = geodesic.flow(geodesic.momenta)
        arrived = [flow.push((x @ linear).to(geodesic.momenta)).cpu() for x in self.points]
        sides = zip(arrived, pair.target.objects, strict=True)
        gaps = torch.cat([closest_points(x, target)[0] - x for x, target in sides])
        return gaps.renorm(2, 0, LONGEST_GAP).double() @ linear.inverse()

    def closed(self, template: Template, gaps: Tensor) -> list[Shape]:
        """Return the template's objects after a flow that closes the gaps."""
        q = torch.cat(self.points)
        fine = replace(template, control_points=q, widths=(self.width,), weights=(1.0,))
        return fine.shapes(torch.linalg.solve(fine.kernel_matrix + RIDGE * torch.eye(len(q)), gaps))
