"""Squared distances between points that are known to correspond."""

from dataclasses import dataclass

from torch import Tensor

from register.errors import ShapeError
from register.losses.term import Term, precision
from register.shapes.measure import Measure


@dataclass
class Landmarks(Term):
    """½ Σ a_k |x_k − y_k|², row by row: over the measures' landmarks, or else their points.

    Landmarks weigh equally and sum to one; points have the source's weights.
    """

    paired = True

    def compare(self, source: Measure, target: Measure) -> Tensor:
        x, y, weights = source.points, target.points, source.weights
        if source.landmarks is not None and target.landmarks is not None:
            x, y = source.landmarks, target.landmarks
            weights = x.new_full((len(x),), 1 / len(x))
        if x.shape != y.shape:
            raise ShapeError(f"landmarks must pair up, but there are {len(x)} and {len(y)}")
        return ((weights * (x - y).square().sum(1)).sum() / 2).to(precision(source, target))
