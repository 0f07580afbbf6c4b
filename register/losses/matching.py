"""What passes between a fit and its data term. Lengths here are relative to the target's size."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from register import engine
from register.shapes.lengths import Length, in_units
from register.shapes.measure import Measure
from register.shapes.sampling import Pooling
from register.shapes.support import Support

LIFT = 3.5  # in blurs: the length of a unit normal, or of one standard deviation of a feature
NARROWEST = 1.5  # in gaps between vertices; a narrower kernel makes them slide onto each other


@dataclass(frozen=True)
class Level:
    """The scale at which to compare the shapes, and how."""

    blur: float
    reach: float
    coarsening: float  # `blur` over the blur on which the fit will end
    size: float  # of the target, in the user's units
    sliding: float  # τ, the weight of a gap along the target beside a gap across it
    emphasis: float  # how much more mass a corner has than a flat part, less one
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
    # Clues to where a sample belongs, (N,) each, from the undeformed shape, where a stage has them:
    bending: Tensor | None
    remoteness: Tensor | None


def lifted(measure: Measure, blur: float, *extras: Tensor | None) -> Tensor:
    """Return the points with extras and features as more coordinates, so that like meets like."""
    present = [extra for extra in (*extras, measure.features) if extra is not None]
    return torch.column_stack([measure.points, *(LIFT * blur * extra for extra in present)])


def narrowest(source: Samples, target: Samples) -> float:
    """Return the width below which a kernel would see the samples, and not the shapes."""
    widths = [source.pooling.radius, target.pooling.radius]
    whole = target.support()
    if not (whole.is_cloud or whole.is_bundle):  # whose schedule follows their spacing
        for side in source, target:  # a coarse mesh has patches of one vertex, and no radius
            points = side.measure.points.numpy(force=True)
            gaps = engine.nearest(points, points, 2)[0][:, -1]
            widths.append(NARROWEST * float(np.median(gaps)))
    return max(widths)


Objective = Callable[[Measure], Tensor]  # of the moved source
Matcher = Callable[[Samples, Samples, Level], Objective]
