"""The insides of the Numba kernels: a formula, run on `Lanes`, over a range of columns."""

import functools
import hashlib
import math
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from register.engine.formulas import Formula
from register.engine.lanes import FUSE, Lanes, SimdAlgebra, data_of


class Layout(NamedTuple):
    """All that is fixed when a kernel is compiled."""

    formula: Formula
    constants: int
    rows: tuple[int, ...]  # the length of each of a row's variables
    columns: tuple[int, ...]
    dtype: np.dtype


_declared: dict[str, Layout] = {}


def declare(layout: Layout) -> str:
    """Return the name by which `sweep` knows a layout.

    Numba's disk cache works for a closure over a string, but not over a function.
    """
    (pair, *others), *sizes = layout
    names = [getattr(part, "__name__", part) for part in others]
    identity = f"{names} {sizes}"
    name = f"{pair.__name__}_{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
    _declared[name] = layout
    return name


@intrinsic(prefer_literal=True)
def sweep(
    _: Any, name: Any, totals: Any, tile: Any, constants: Any, columns: Any, start: Any, stop: Any
) -> Any:
    """Reduce columns `start` to `stop` into `totals`, (outputs, LANES).

    `tile`, (Σ layout.rows, LANES), stacks the rows' variables; `columns` holds (M, size) arrays.
    """
    signature = types.void(name, totals, tile, constants, columns, types.intp, types.intp)
    return signature, functools.partial(_emit_sweep, _declared[name.literal_value])


@intrinsic(prefer_literal=True)
def is_remote(_: Any, name: Any, tile: Any, constants: Any, boxes: Any, index: Any) -> Any:
    """Return whether all the tile's rows may skip all the columns in `boxes[index]`.

    A box holds the lowest and highest places, and the highest level. The limit on remoteness
    follows the profile's constants.
    """
    signature = types.boolean(name, tile, constants, boxes, types.intp)
    return signature, functools.partial(_emit_is_remote, _declared[name.literal_value])


def _emit_is_remote(
    layout: Layout, context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any
) -> ir.Value:
    if layout.formula.remoteness is None:
        return cgutils.false_bit
    data = data_of(context, builder)
    tile, numbers, boxes = map(data, signature.args[1:4], arguments[1:4])
    op, constants, rows = _load(layout, builder, tile, numbers)
    size = layout.rows[0]
    box = op.broadcast(
        boxes, builder.mul(arguments[4], arguments[4].type(2 * size + 1)), 2 * size + 1
    )
    low, high, level = (box[k * size : (k + 1) * size] for k in range(3))
    remoteness = layout.formula.remoteness(
        op,
        layout.formula.radial(op, constants),
        op.outside(rows[0], low, high),
        rows[1] if len(rows) > 1 else None,
        level,
    )
    return op.none_below(remoteness, op.broadcast(numbers, layout.constants, 1))


def _load(
    layout: Layout, builder: ir.IRBuilder, tile: ir.Value, numbers: ir.Value
) -> tuple[SimdAlgebra, list[Lanes], list[Lanes]]:
    """Return the algebra, the constants and the rows' variables."""
    op = SimdAlgebra(builder, 8 * layout.dtype.itemsize)
    constants = [op.broadcast(numbers, k, 1) for k in range(layout.constants)]
    rows = list(map(functools.partial(op.load, tile), accumulate([0, *layout.rows]), layout.rows))
    return op, constants, rows


def _emit_sweep(
    layout: Layout, context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any
) -> None:
    data = data_of(context, builder)
    totals, tile, numbers = map(data, signature.args[1:4], arguments[1:4])
    columns = list(map(data, signature.args[4], cgutils.unpack_tuple(builder, arguments[4])))
    op, constants, rows = _load(layout, builder, tile, numbers)
    summing = layout.formula.reduction == "sum"
    combine = functools.partial(builder.fadd, flags=FUSE) if summing else op.larger

    before_loop = builder.block
    with cgutils.for_range(builder, arguments[6], start=arguments[5]) as loop:
        column = [
            op.broadcast(pointer, builder.mul(loop.index, loop.index.type(size)), size)
            for pointer, size in zip(columns, layout.columns, strict=True)
        ]
        outputs = layout.formula.evaluate(op, constants, *rows, *column)
        running = []
        for term in (part for output in outputs for part in output.parts):
            running.append(slot := cgutils.alloca_once(builder, op.type))
            with builder.goto_block(before_loop):
                builder.store(op.vector(0 if summing else -math.inf), slot)
            builder.store(combine(term, builder.load(slot)), slot)

    for k, slot in enumerate(running):
        address = op.address(totals, k)
        builder.store(combine(builder.load(slot), builder.load(address, align=4)), address, align=4)
