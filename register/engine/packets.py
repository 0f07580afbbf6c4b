"""The SIMD steps of a nearest-neighbour search, for a packet of queries with one in each lane.

Each query keeps a ranking of records: a squared distance, a cell, and how far along two of that
cell's edges, s and t, the distance is reached.
"""

import functools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from register.engine.lanes import Lanes, SimdAlgebra, data_of
from register.engine.profiles import TINY

RECORD = 4


@intrinsic
def is_beyond(_: Any, axes: Any, packet: Any, squares: Any, box: Any) -> Any:
    """Return whether a box, (2, D), is farther from every query than its `squares`, (LANES,)."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        op, data = SimdAlgebra(builder, packet.dtype.bitwidth), data_of(context, builder)
        queries, limits, corners = map(data, signature.args[1:], arguments[1:])
        low, high = (op.broadcast(corners, k * len(axes), len(axes)) for k in range(2))
        gap = op.outside(op.load(queries, 0, len(axes)), low, high)
        return op.none_below(op.dot(gap, gap), op.load(limits, 0, 1))

    return types.boolean(axes, packet, squares, box), emit


@intrinsic
def offer(_: Any, axes: Any, packet: Any, best: Any, cell: Any, corners: Any) -> Any:
    """Enter a point or a triangle into the rankings in `best`, (count · RECORD, LANES)."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        op, data = SimdAlgebra(builder, packet.dtype.bitwidth), data_of(context, builder)
        arrays = map(data, corners, cgutils.unpack_tuple(builder, arguments[4]))
        a, *others = (op.broadcast(array, 0, len(axes)) for array in arrays)
        gap, along = op.load(data(packet, arguments[1]), 0, len(axes)) - a, op.constant(0, 0)
        if others:
            u, v = (corner - a for corner in others)
            s, t = along = _closest_in_triangle(op, u, v, gap)
            gap = gap - s * u - t * v
        index = op.splat(builder.sitofp(arguments[3], op.type.element))
        entry = cgutils.alloca_once(builder, op.type, RECORD)
        op.store(entry, op.joined(op.dot(gap, gap), index, *along))

        array = context.make_array(best)(context, builder, arguments[2])
        rows, whole = builder.extract_value(array.shape, 0), ir.IntType(64)
        with cgutils.for_range_slice(builder, whole(0), rows, whole(RECORD)) as (row, _):
            slot = op.address(array.data, row)
            new, old = op.load(entry, 0, RECORD), op.load(slot, 0, RECORD)
            op.store(slot, op.choose(new[0], old[0], new, old))
            op.store(entry, op.choose(new[0], old[0], old, new))

    return types.void(axes, packet, best, types.intp, corners), emit


def _closest_in_triangle(op: SimdAlgebra, u: Lanes, v: Lanes, w: Lanes) -> Lanes:
    """Return the s and t that minimise |s u + t v − w|² over s, t ≥ 0 and s + t ≤ 1."""
    zero, one, across = op.constant(0), op.constant(1), v - u
    uu, uv, vv, uw, vw = (op.dot(*pair) for pair in ((u, u), (u, v), (v, v), (u, w), (v, w)))

    def along(product: Lanes, square: Lanes) -> Lanes:
        share = product / (square + TINY)
        return op.at_most(op.choose(zero, share, share, zero), 1)

    def candidate(s: Lanes, t: Lanes) -> Lanes:
        gap = w - s * u - t * v
        return op.joined(op.dot(gap, gap), s, t)

    # The foot on the plane, drawn inside if it is not. Any point of the triangle is a safe guess.
    determinant = uu * vv - uv * uv
    s = along(vv * uw - uv * vw, determinant)
    t = along(uu * vw - uv * uw, determinant)
    share = along(op.dot(across, w - u), op.dot(across, across))
    candidates = [
        candidate(s, op.choose(t, one - s, t, one - s)),
        candidate(along(uw, uu), zero),
        candidate(zero, along(vw, vv)),
        candidate(one - share, share),
    ]
    return functools.reduce(lambda a, b: op.choose(a[0], b[0], a, b), candidates)[1:]
