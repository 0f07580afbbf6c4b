"""Leave out specks far from the rest of a shape, which would shift its frame and drag a limb."""

from dataclasses import replace

import numpy as np

from register.shapes.measure import Measure
from register.shapes.shape import Shape

SHARE = 0.02  # of the mass, at most
GAP = 0.5  # of empty space all round the rest, relative to its size
FEWEST_POINTS = 20  # among fewer, a far one is more likely to be meant


def without_debris(shape: Shape) -> Shape:
    """Return the shape, less any such cells or, of a cloud, points."""
    measure = Measure.of(shape)
    radii, masses = (measure.points - measure.centroid).norm(dim=1).numpy(), measure.weights.numpy()
    inner = radii <= np.quantile(radii, 1 - SHARE, weights=masses, method="inverted_cdf")
    gap = GAP * Measure(measure.points[inner], measure.weights[inner]).size
    bulk = radii[inner].max()
    if inner.sum() < FEWEST_POINTS or not 0 < gap < radii.max() - bulk:
        return shape

    # Walk outwards through the cells, to the first that starts well beyond all before it.
    starts, ends = radii[shape.cells].min(axis=1), radii[shape.cells].max(axis=1)
    order = starts.argsort()
    reached = np.maximum.accumulate(ends[order])[:-1]
    breaks = (starts[order][1:] > reached + gap) & (reached >= bulk)
    if not breaks.any():
        return shape
    near = starts <= reached[breaks.argmax()]
    if shape.kind == "surface":
        return replace(shape, triangles=shape.triangles[near])
    if shape.kind == "curves":
        return replace(shape, segments=shape.segments[near])
    weights = None if shape.weights is None else shape.weights[near]
    fields = {name: values[near] for name, values in shape.fields.items()}
    return Shape(shape.points[near], weights=weights, fields=fields)
