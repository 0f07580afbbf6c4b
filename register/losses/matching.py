"""What passes between a fit and its data term. Lengths here are relative to the target's size."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from register.shapes.lengths import Length, in_units
from register.shapes.measure import Measure
from register.shapes.sampling import Pooling
from register.shapes.support import Support

LIFT = 2.0  # a unit of normal, or a standard deviation of a feature, costs this many blurs


@dataclass(frozen=True)
class Level:
    """The scale at which to compare the shapes, and how."""

    blur: float
    reach: float
    coarsening: float  # `blur` over the blur on which the fit will end
    size: float  # of the target, in the user's units
    sliding: float  # τ, the weight of a gap along the target beside a gap across it
    overshoot: float  # the share of its previous move that is added to each goal
    exact: bool  # compare the supports themselves, not their samples
    plain: bool  # step on the loss as it is defined, not on a model of it

    def scaled(self, chosen: Length | None, default: float) -> float:
        """Return a term's own length, which holds at the end of the fit, or else `default`."""
        if chosen is None:
            return default
        return in_units(chosen, self.size) / self.size * self.coarsening


@dataclass(frozen=True, eq=False)
class Samples:
    """A shape at one matching: its samples, and the vertices that they were pooled from."""

    measure: Measure
    pooling: Pooling
    support: Callable[[], Support]  # a call, since moving every vertex is seldom needed
    outward: bool  # whether both shapes' directions are normals whose signs agree


def lifted(measure: Measure, blur: float, normals: bool = False) -> Tensor:
    """Return the points with normals and features as more coordinates, so that like meets like."""
    extras = [measure.directions if normals else None, measure.features]
    return torch.cat([measure.points, *(LIFT * blur * e for e in extras if e is not None)], dim=1)


Objective = Callable[[Measure], Tensor]  # of the moved source
Matcher = Callable[[Samples, Samples, Level], Objective]
