"""Whether two sides can be compared at all."""

from collections.abc import Sequence

import numpy as np

from register.errors import ShapeError
from register.losses import Term
from register.shapes.adapters import in_space
from register.shapes.shape import Shape

FLAT = 1e-6  # the thickness in z, relative to the extent, of shapes that lie in a plane


def shared_dimension(
    sources: Sequence[Shape], targets: Sequence[Shape], landmarks: Sequence[Shape] = ()
) -> int:
    """Return 2 if each side lies in a plane of constant z, or else 3."""

    def is_flat(shapes: Sequence[Shape]) -> bool:
        used = [shape.points[np.flatnonzero(np.bincount(shape.cells.ravel()))] for shape in shapes]
        extent = np.ptp(np.concatenate([in_space(points) for points in used]), axis=0)
        return bool(extent[2] <= FLAT * extent.max())

    if is_flat(sources) and is_flat(targets):
        return 2
    for name, shapes in ("source", sources), ("target", targets), ("landmarks", landmarks):
        if any(shape.dimension == 2 for shape in shapes):
            raise ShapeError(f"2-D and 3-D do not mix: there is no z in the {name}")
    return 3


def check_kinds(loss: Term, source: Shape, target: Shape) -> None:
    """A curve's tangents do not compare with a surface's normals, and points have neither."""
    if loss.oriented and (source.kind != target.kind or source.kind == "points"):
        raise ShapeError(
            f"this loss needs two surfaces or two curve sets, not {source.kind} and {target.kind}"
        )
