"""The as-similar-as-possible penalty, which keeps points from sliding along a surface."""

from collections.abc import Callable

import torch
from torch import Tensor

from register import engine
from register.shapes.measure import Measure

NEIGHBOURS = 10
LOCAL_SCALE = 0.8  # the rest of each sample's scale is the whole shape's
ELASTIC_STRAIN = 0.05  # beyond it the cost grows linearly, so that joints can bend


class Stretch:
    """Compares the edges from each sample to its neighbours with those of the undeformed source."""

    def __init__(self, rest: Measure) -> None:
        points = rest.points.numpy(force=True)
        nearest = engine.nearest(points, points, NEIGHBOURS + 1)[1][:, 1:]
        self.neighbours = torch.from_numpy(nearest).to(rest.points.device).contiguous()  # (N, K)
        self.masses = rest.weights
        self.rest_edges = self._edges(rest.points)  # (N, K, D)
        squares = self.rest_edges.square().sum(2)
        # Samples on the two sides of a thin part can all but coincide.
        self.squares = squares.clamp(min=max(0.01 * float(squares.nanmedian()), 1e-12))
        around = rest.weights[self.neighbours]
        self.weights = rest.weights[:, None] * around / (around.sum(1, keepdim=True) * self.squares)

    def about(self, points: Tensor) -> tuple[Callable[[Tensor], Tensor], Tensor]:
        """Fit a similarity around each sample; return the penalty under those, and their turns."""
        weighted = self.weights[:, :, None] * self.rest_edges
        spread = (weighted * self.rest_edges).sum((1, 2)).clamp(min=1e-30)
        covariance = self._edges(points).mT @ weighted / spread[:, None, None]  # (N, D, D)
        rotations = closest_rotations(covariance)
        local = (rotations * covariance).sum((1, 2))
        scales = LOCAL_SCALE * local + (1 - LOCAL_SCALE) * (self.masses @ local)
        wanted = self.rest_edges @ (scales[:, None, None] * rotations).mT
        softness = 1 / (ELASTIC_STRAIN**2 * self.squares)

        def penalty(moved: Tensor) -> Tensor:
            squares = (self._edges(moved) - wanted).square().sum(2)
            return (self.weights * squares / (1 + (1 + softness * squares).sqrt())).sum()

        return penalty, rotations

    def _edges(self, points: Tensor) -> Tensor:
        ends = points.index_select(0, self.neighbours.flatten())
        return ends.view(*self.neighbours.shape, points.shape[1]) - points[:, None]


def closest_rotations(matrices: Tensor) -> Tensor:
    """Return the rotation R that maximises ⟨R, M⟩ for each of (N, D, D) matrices.

    Adding the cofactor matrix keeps the singular vectors, evens out the singular values and makes
    their product positive. It handles flat neighbourhoods, and is far faster than batched SVDs.
    """
    dimension = matrices.shape[1]
    # A little of the identity settles the twist about a line, which the matrix leaves open.
    m = (matrices + 1e-4 * torch.eye(dimension).to(matrices)).permute(1, 2, 0).contiguous()
    for _ in range(1 if dimension == 2 else 12):
        m = _normalised(m)
        if dimension == 2:
            cofactors = m.flip(0, 1) * m.new_tensor([[1, -1], [-1, 1]])[:, :, None]
        else:
            w = m.repeat(2, 2, 1)
            cofactors = w[1:4, 1:4] * w[2:5, 2:5] - w[1:4, 2:5] * w[2:5, 1:4]
        m = m + cofactors
    return _normalised(m).permute(2, 0, 1).contiguous()


def _normalised(m: Tensor) -> Tensor:
    return m * (len(m) / m.square().sum((0, 1)).clamp(min=1e-30)).sqrt()
