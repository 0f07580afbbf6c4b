"""The loss between two shapes, with no fit."""

from dataclasses import replace
from typing import Any

import torch

from register import io
from register.engine import engine_threads
from register.errors import needing_memory
from register.fitting.checks import (
    check_kinds,
    in_one_frame,
    naming,
    shared_dimension,
    stated_frame,
)
from register.fitting.options import torch_device
from register.losses import MMD, Measure, Sinkhorn, Term
from register.losses.term import as_measures, resolve
from register.shapes.adapters import in_space

TOLERANCE = 1e-4  # of the residual; the value's error is of second order in it


@needing_memory("the distance")
def distance(
    first: Any,
    second: Any,
    loss: Term,
    *,
    weights: str | None = None,
    raw_masses: bool = False,
    device: str = "auto",
    threads: int | None = None,
) -> dict[str, Any]:
    """Return the `value` of a loss, whether it `converged`, and the lengths that it used."""
    shapes = [io.load(first), io.load(second)]
    frame = stated_frame(*shapes)
    shapes = [each.from_origin(shapes[0].origin) for each in in_one_frame(shapes, frame, frame)]
    with naming(first, second):
        if weights is not None:
            shapes = [shape.weighted_by(weights) for shape in shapes]
        shared_dimension(shapes[:1], shapes[1:])
        if loss.paired:  # every row counts alike, whatever cells join the rows
            shapes = [replace(shape, triangles=[], segments=[]) for shape in shapes]  # type: ignore[arg-type]
        check_kinds(loss, *shapes)
        where = torch_device(device, len(shapes[0].points) * len(shapes[1].points))
        a, b = as_measures(
            *(
                Measure.of(
                    shape.with_points(in_space(shape.points)),
                    oriented=loss.oriented,
                    normalise=not raw_masses,
                ).to(where)
                for shape in shapes
            )
        )
    lengths = {"blur": loss.blur or loss.default_blur} if isinstance(loss, MMD | Sinkhorn) else {}
    lengths |= {"reach": loss.reach} if loss.reach else {}
    used = {name: resolve(length, a, b) for name, length in lengths.items()}
    with torch.no_grad(), engine_threads(threads):
        if isinstance(loss, Sinkhorn):
            result = replace(loss, tolerance=loss.tolerance or TOLERANCE).solve(a, b)
            return {"value": result.value.item(), "converged": result.converged, **used}
        return {"value": loss(a, b).item(), "converged": True, **used}
