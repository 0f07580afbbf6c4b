"""Which part of the source a partial target shows."""

import torch
from torch import Tensor

from register import engine
from register.shapes.measure import Measure
from register.shapes.sampling import spread_over
from register.shapes.support import Support

MARGIN = 0.3  # in blurs
NORMAL_LENGTH = 2.0
MOST_VERTICES = 10_000


def coverage(source: Measure, target: Support, blur: float, outward: bool) -> Tensor:
    """Return, for each sample, one where the target has a counterpart and nearly zero elsewhere.

    A sample is covered if no other sample is much closer to its nearest point of the target.
    Past the rim of the target, the samples at the rim always are.
    """
    x, y = source.points.cpu(), target.points
    if outward and source.directions is not None and target.directions is not None:
        x = torch.cat([x, NORMAL_LENGTH * blur * source.directions.cpu()], dim=1)
        y = torch.cat([y, NORMAL_LENGTH * blur * target.directions], dim=1)
    y = y[spread_over(len(y), MOST_VERTICES)]
    gaps, met = engine.nearest(x.numpy(), y.numpy())
    least = engine.nearest(y.numpy()[met[:, 0]], x.numpy())[0]
    excess = torch.from_numpy(gaps - least)[:, 0].to(source.points) / (MARGIN * blur)
    return (-excess.square()).exp().clamp(min=1e-8)
