"""Pair reductions on the CPU: one fused Numba kernel for each formula, size and precision."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from register.engine import threads, tiled_backend
from register.engine.formulas import Formula
from register.engine.jit import compiled
from register.engine.lanes import LANES
from register.engine.sweep import Layout, declare, sweep

BLOCK = 1024  # columns summed on their own before joining the total, which limits rounding


def reduce(
    formula: Formula, constants: Sequence[float], rows: Sequence[Tensor], columns: Sequence[Tensor]
) -> list[Tensor]:
    row_arrays = tuple([np.ascontiguousarray(row.numpy(force=True)) for row in rows])
    column_arrays = tuple([np.ascontiguousarray(column.numpy(force=True)) for column in columns])
    count, dtype = len(row_arrays[0]), row_arrays[0].dtype
    kernel, output_sizes = _kernel(
        Layout(formula, len(constants), _sizes(row_arrays), _sizes(column_arrays), dtype)
    )
    outputs = tuple([np.empty((count, size), dtype) for size in output_sizes])
    work = functools.partial(kernel, np.array(constants, dtype), row_arrays, column_arrays, outputs)
    threads.over_rows(work, count, len(column_arrays[0]))
    return [torch.from_numpy(output) for output in outputs]


def _sizes(arrays: Sequence[Any]) -> tuple[int, ...]:
    return tuple([array.shape[1] for array in arrays])


@functools.cache
def _kernel(layout: Layout) -> tuple[Callable[..., None], tuple[int, ...]]:
    """Return the compiled reduction, and the length of each of its outputs."""
    one_pair = [[torch.zeros(1, n) for n in sizes] for sizes in (layout.rows, layout.columns)]
    output_sizes = _sizes(tiled_backend.reduce(layout.formula, [0] * layout.constants, *one_pair))
    inputs, results = sum(layout.rows), sum(output_sizes)
    neutral = 0.0 if layout.formula.reduction == "sum" else -math.inf
    name = declare(layout)

    def reduce_rows(
        constants: Any, rows: Any, columns: Any, outputs: Any, start: int, stop: int
    ) -> None:
        tile = np.empty((inputs, LANES), constants.dtype)
        totals = np.empty((results, LANES), constants.dtype)
        width = len(columns[0])
        for first in range(start, stop, LANES):
            slot = 0
            for variable in rows:
                for k in range(variable.shape[1]):
                    for lane in range(LANES):  # spare lanes repeat the last row
                        tile[slot, lane] = variable[min(first + lane, stop - 1), k]
                    slot += 1
            for slot in range(results):
                for lane in range(LANES):
                    totals[slot, lane] = neutral
            for block in range(0, width, BLOCK):
                sweep(name, totals, tile, constants, columns, block, min(block + BLOCK, width))
            slot = 0
            for output in outputs:
                for k in range(output.shape[1]):
                    for lane in range(min(LANES, stop - first)):
                        output[first + lane, k] = totals[slot, lane]
                    slot += 1

    reduce_rows.__qualname__ = name  # names the files in Numba's disk cache
    return compiled(reduce_rows), output_sizes
