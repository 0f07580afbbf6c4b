"""The innermost loop of the Numba kernels: a formula, run on `Lanes`, over a range of columns."""

import functools
import hashlib
import inspect
import math
import sys
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from register.engine import formulas, lanes
from register.engine.formulas import Formula
from register.engine.lanes import Lanes, SimdAlgebra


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

    Numba's disk cache works for a closure over a string, but not over a function, and it misses
    edits to other files. So the name also changes with the source that generates the loop.
    """
    (pair, profile, reduction), *sizes = layout
    identity = f"{profile.__name__} {reduction} {sizes} {_generator_source()}"
    name = f"{pair.__name__}_{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
    _declared[name] = layout
    return name


@functools.cache
def _generator_source() -> str:
    return "".join(map(inspect.getsource, (formulas, lanes, sys.modules[__name__])))


@intrinsic(prefer_literal=True)
def sweep(
    _: Any, name: Any, totals: Any, tile: Any, constants: Any, columns: Any, start: Any, stop: Any
) -> Any:
    """Reduce columns `start` to `stop` into `totals`, (outputs, LANES).

    `tile`, (Σ layout.rows, LANES), stacks the rows' variables; `columns` holds (M, size) arrays.
    """
    signature = types.void(name, totals, tile, constants, columns, types.intp, types.intp)
    return signature, functools.partial(_generate, _declared[name.literal_value])


def _generate(
    layout: Layout, context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any
) -> None:
    def data(kind: Any, array: ir.Value) -> ir.Value:
        return context.make_array(kind)(context, builder, array).data

    totals, tile, numbers = map(data, signature.args[1:4], arguments[1:4])
    columns = list(map(data, signature.args[4], cgutils.unpack_tuple(builder, arguments[4])))
    op = SimdAlgebra(builder, 8 * layout.dtype.itemsize)
    constants = [op.broadcast(numbers, k, 1) for k in range(layout.constants)]
    rows = [
        Lanes(op, [builder.load(op.address(tile, k), align=4) for k in range(first, last)])
        for first, last in pairwise(accumulate(layout.rows, initial=0))
    ]
    summing = layout.formula.reduction == "sum"
    combine = functools.partial(builder.fadd, flags=lanes.FUSE) if summing else op.larger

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
