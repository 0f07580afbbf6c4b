"""The as-similar-as-possible penalty, which keeps points from sliding along a surface.

The samples' axis comes last in every array here, since torch is slow along axes of length three.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from register import engine
from register.gradient import with_gradient
from register.shapes.measure import Measure

NEIGHBOURS = 10
LOCAL_SCALE = 0.8  # the rest of each sample's scale is the whole shape's
ELASTIC_STRAIN = 0.05  # beyond it the cost grows linearly, so that joints can bend
POLAR_ITERATIONS = 8


class Stretch:
    """Compares the edges from each sample to its neighbours with those of the undeformed source."""

    def __init__(self, rest: Measure) -> None:
        points, (count, dimension) = rest.points.numpy(force=True), rest.points.shape
        nearest = engine.nearest(points, points, NEIGHBOURS + 1)[1][:, 1:]
        neighbours = torch.from_numpy(nearest).to(rest.points.device).T  # (K, N)
        axes = count * torch.arange(dimension, device=neighbours.device)[:, None, None]
        self.shape = dimension, *neighbours.shape
        self.ends = (neighbours + axes).flatten()  # into the flattened (D, N) coordinates
        self.masses = rest.weights
        self.rest_edges = self._edges(rest.points)  # (D, K, N)
        squares = self.rest_edges.square().sum(0)
        # Samples on the two sides of a thin part can all but coincide.
        squares = squares.clamp(min=max(0.01 * float(squares[:, ::7].nanmedian()), 1e-12))
        around = rest.weights[neighbours.contiguous()]
        self.weights = rest.weights * around / (around.sum(0) * squares)
        self.softness = 1 / (ELASTIC_STRAIN**2 * squares)
        weighted = self.weights * self.rest_edges
        self.duals = weighted / (weighted * self.rest_edges).sum((0, 1)).clamp(min=1e-30)

    @torch.no_grad()
    def about(self, points: Tensor) -> tuple[Callable[[Tensor], Tensor], Tensor]:
        """Fit a similarity around each sample; return the penalty under those, and their turns."""
        covariance = (self._edges(points)[:, None] * self.duals).sum(2)  # (D, D, N)
        rotations = closest_rotations(covariance)
        local = (rotations * covariance).sum((0, 1))
        scales = LOCAL_SCALE * local + (1 - LOCAL_SCALE) * (self.masses @ local)
        wanted = ((scales * rotations)[:, :, None] * self.rest_edges).sum(1)

        def penalty(moved: Tensor) -> Tensor:
            gaps = self._edges(moved.detach()).sub_(wanted)
            squares = (gaps * gaps).sum(0)
            roots = (self.softness * squares).add_(1).sqrt_()
            value = squares.div_(roots + 1).flatten() @ self.weights.flatten()
            forces = gaps.mul_(self.weights / roots)
            gradient = forces.sum(1).neg_()
            gradient.view(-1).scatter_add_(0, self.ends, forces.view(-1))
            return with_gradient(value, moved, gradient.T)

        return penalty, rotations

    def _edges(self, points: Tensor) -> Tensor:
        axes = points.T.contiguous()
        return axes.view(-1).gather(0, self.ends).view(self.shape).sub_(axes[:, None])


def closest_rotations(matrices: Tensor) -> Tensor:
    """Return the rotation R that maximises ⟨R, M⟩ for each of (D, D, N) matrices.

    Adding the cofactor matrix keeps the singular vectors, evens out the singular values and makes
    their product positive. It handles flat neighbourhoods, and is far faster than batched SVDs.
    """
    dimension = len(matrices)
    # A little of the identity settles the twist about a line, which the matrix leaves open.
    m = matrices + 1e-4 * torch.eye(dimension).to(matrices)[:, :, None]
    if dimension == 2:
        return _normalised(m + m.flip(0, 1) * m.new_tensor([[1, -1], [-1, 1]])[:, :, None])
    for _ in range(POLAR_ITERATIONS):
        m = _normalised(m)
        w = torch.cat([m, m[:2]])
        w = torch.cat([w, w[:, :2]], dim=1)
        m = m.addcmul(w[1:4, 1:4], w[2:5, 2:5]).addcmul_(w[1:4, 2:5], w[2:5, 1:4], value=-1)
    return _normalised(m)


def _normalised(m: Tensor) -> Tensor:
    return m * (m * m).sum((0, 1)).add_(1e-30).div_(len(m)).rsqrt_()
