"""Whether two sides can be compared at all."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from register.errors import ShapeError
from register.losses import Term
from register.shapes.adapters import in_space
from register.shapes.shape import Frame, Origin, Shape

FLAT = 1e-6  # the thickness in z, relative to the extent, of shapes that lie in a plane
FARTHEST = 1e50  # of a coordinate, so that squared areas stay finite


def shared_dimension(
    sources: Sequence[Shape], targets: Sequence[Shape], landmarks: Sequence[Shape] = ()
) -> int:
    """Return 2 if each side lies in a plane of constant z, or else 3."""

    def is_flat(shapes: Sequence[Shape]) -> bool:
        used = [shape.points[np.flatnonzero(np.bincount(shape.cells.ravel()))] for shape in shapes]
        extent = np.ptp(np.concatenate([in_space(points) for points in used]), axis=0)
        return bool(extent[2] <= FLAT * extent.max())

    if any(abs(shape.points).max() > FARTHEST for shape in (*sources, *targets, *landmarks)):
        raise ShapeError(f"a coordinate is beyond the limit of {FARTHEST:g}")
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


def stated_frame(*shapes: Shape) -> Frame | None:
    """Return the first frame that any of the shapes states."""
    return next((shape.frame for shape in shapes if shape.frame), None)


def stated_origin(*shapes: Shape) -> Origin | None:
    return next((shape.origin for shape in shapes if shape.origin), None)


def in_one_frame(shapes: Sequence[Shape], own: Frame | None, wanted: Frame | None) -> list[Shape]:
    """Convert shapes to the frame that is wanted. Those that state none are in their `own`."""
    if own is wanted is None:
        return list(shapes)
    return [(shape if shape.frame else shape.in_frame(own)).in_frame(wanted) for shape in shapes]


@contextmanager
def naming(*given: Any) -> Iterator[None]:
    """Say which files an error about shapes concerns, if any were given as paths."""
    try:
        yield
    except ShapeError as error:
        paths = [os.fspath(item) for item in given if isinstance(item, str | os.PathLike)]
        if not paths:
            raise
        raise ShapeError(f"{', '.join(paths)}: {error}") from error
