"""How sharply a surface or a plane curve bends, seen at a given scale."""

import torch
from torch import Tensor

from register import engine
from register.shapes.measure import Measure

SATURATION = 4.0  # a radius of curvature below this many blurs counts as a corner


def bending(samples: Measure, blur: float) -> Tensor:
    """Return the mean curvature, squashed into −1 (a crease) to 1 (a ridge), (N,).

    It is the slope of the normal against the position, Cov(n, x) / Var(x), over a Gaussian
    neighbourhood that leaves out the far side of a thin part.
    """
    x, n = samples.points, samples.directions
    assert n is not None
    places = torch.cat([x, 0.7 * blur * n], dim=1)
    products = torch.stack([(n * x).sum(1), x.square().sum(1), torch.ones_like(x[:, 0])], dim=1)
    moments = samples.weights[:, None] * torch.cat([n, x, products], dim=1)
    sums = engine.kernel_sum(engine.gaussian(0.7 * blur), places, places, moments)
    mean_n, mean_x, rest = (sums / sums[:, -1:]).split([x.shape[1], x.shape[1], 3], dim=1)
    covariance = rest[:, 0] - (mean_n * mean_x).sum(1)
    variance = (rest[:, 1] - mean_x.square().sum(1)).clamp(min=0) + (0.2 * blur) ** 2
    return (SATURATION * blur * covariance / variance).tanh()
