"""Measure a fit: how close it is, and how regular. Lengths are relative to the target's size."""

from dataclasses import dataclass

import torch
from torch import Tensor

from register import engine
from register.deformation import Geodesic
from register.deformation.shooting import jacobian_through
from register.fitting.scene import Scene
from register.losses import Divergence, Sinkhorn
from register.shapes.closest import closest_points
from register.shapes.measure import Measure, cell_geometry, edges_of
from register.shapes.sampling import Pooling, spread_over

MOST_QUERIES = 20_000
GRID_POINTS = 8000
FACES_AT_ONCE = 2**18
YARDSTICK_BLUR = 0.05


@dataclass(frozen=True, eq=False)
class Gaps:
    """Distances from points of one shape to the other shape, with the mass that each stands for."""

    distances: Tensor
    weights: Tensor

    @classmethod
    def between(
        cls, source: Scene, target: Scene, *, both_ways: bool, most: int = MOST_QUERIES
    ) -> "Gaps":
        """Measure from the target to the source and, unless told not to, back."""
        distances, weights = [], []
        for ours, theirs, share in zip(source.objects, target.objects, target.shares, strict=True):
            for a, b in [(theirs, ours), (ours, theirs)][: 1 + both_ways]:
                chosen = spread_over(len(a.points), most)
                distances.append(
                    (closest_points(a.points[chosen], b)[0] - a.points[chosen]).norm(dim=1)
                )
                weights.append(share * a.masses[chosen] / a.masses[chosen].sum())
        return cls(torch.cat(distances), torch.cat(weights) / (1 + both_ways))

    @property
    def mean(self) -> float:
        return float(self.weights @ self.distances)

    def quantile(self, share: float) -> float:
        ranked, order = self.distances.sort()
        return float(
            ranked[(self.weights[order].cumsum(0) < share).sum().clamp(max=len(order) - 1)]
        )


def divergence(source: Scene, target: Scene) -> Divergence:
    """Return the plain, balanced Sinkhorn divergence at a blur of 5%, between samples."""

    def sampled(scene: Scene) -> Measure:
        parts = [Pooling.of(o, 0.02, 1000).measure(o) for o in scene.objects]
        weights = [share * part.weights for share, part in zip(scene.shares, parts, strict=True)]
        return Measure(torch.cat([part.points for part in parts]), torch.cat(weights))

    return Sinkhorn(YARDSTICK_BLUR).solve(sampled(source), sampled(target))


def flow_jacobians(geodesics: tuple[Geodesic, ...], points: Tensor) -> Tensor:
    """Return the derivative of the geodesics' flow, without the alignment, (N, D, D)."""
    x = points.to(geodesics[0].momenta)
    flows = [geodesic.flow(x) for geodesic in geodesics]
    return engine.in_order(lambda chunk: jacobian_through(flows, chunk)[1], x).cpu()


def grid_around(points: Tensor) -> Tensor:
    """Return a lattice on the bounding box, widened by a tenth of the size on every side."""
    count = round(GRID_POINTS ** (1 / points.shape[1]))
    bounds = zip(points.amin(0).tolist(), points.amax(0).tolist(), strict=True)
    return torch.cartesian_prod(*(torch.linspace(a - 0.1, b + 0.1, count) for a, b in bounds))


def flipped_faces(triangles: Tensor, before: Tensor, after: Tensor, jacobians: Tensor) -> int:
    """Count straight-edged triangles that face against the surface that the flow really makes."""
    count, across = 0, jacobians.permute(1, 2, 0).contiguous()  # (D, D, N)
    for cells in triangles.split(FACES_AT_ONCE) if len(triangles) else ():
        edges, moved = (edges_of(p, cells).permute(1, 2, 0) for p in (before, after))  # (2, D, C)
        mean = sum(across.index_select(2, corner) for corner in cells.T)
        carried = (mean * edges[:, None]).sum(2)
        (a, b), (c, d) = (carried[:, None] * moved).sum(2)
        area = cell_geometry(edges.permute(2, 0, 1))[0]
        real = area > 1e-4 * edges.square().sum((0, 1))  # slivers face nowhere
        count += int((real & (a * d < b * c)).sum())
    return count
