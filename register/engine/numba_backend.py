"""Pair reductions on the CPU: one fused Numba kernel for each formula, size and precision."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from register.engine import threads, tiled_backend
from register.engine.formulas import Formula
from register.engine.jit import compiled
from register.engine.lanes import LANES
from register.engine.sweep import Layout, declare, is_remote, sweep

GROUP = 16  # columns that are skipped or taken together
GROUPS = 32  # in a block, which is tested before them, and summed on its own to limit rounding
BLOCK = GROUP * GROUPS
FEWEST_TO_SKIP = 128  # columns; among fewer, boxes cost more than they save


def reduce(
    formula: Formula,
    constants: tuple[float, ...],
    rows: Sequence[np.ndarray],
    columns: Sequence[np.ndarray],
    limit: float,
) -> list[np.ndarray]:
    count, width, dtype = len(rows[0]), len(columns[0]), rows[0].dtype
    sizes = tuple([row.shape[1] for row in rows]), tuple([column.shape[1] for column in columns])
    kernel, output_sizes, slots = _kernel(formula, len(constants), *sizes, dtype)
    outputs = [np.empty((count, size), dtype) for size in output_sizes]
    blocks = -(-width // BLOCK) if limit < math.inf and width >= FEWEST_TO_SKIP else 0
    boxes = np.empty((blocks * (1 + GROUPS), 2 * sizes[0][0] + 1), dtype)
    if blocks:
        _enclose(columns[0], columns[1], boxes)
    arguments = np.array((*constants, limit), dtype), (*rows,), (*columns,), boxes, (*outputs,)

    def work(start: int, stop: int) -> None:
        kernel(*arguments, np.empty((slots, LANES), dtype), start, stop)

    threads.over_rows(work, count, width)
    return outputs


@compiled
def _enclose(places: Any, levels: Any, boxes: Any) -> None:
    """Fill in each block's box, followed by those of its groups."""
    width, size = places.shape
    for first in range(0, width, GROUP):
        block = first // BLOCK * (1 + GROUPS)
        group = block + 1 + first % BLOCK // GROUP
        has_nan = False  # which must reach every row
        for j in range(first, min(first + GROUP, width)):
            for k in range(size + 1):
                has_nan |= np.isnan(places[j, k] if k < size else levels[j, 0])
        for k in range(size + 1):
            values = places[first : first + GROUP, k] if k < size else levels[first:, 0][:GROUP]
            low = high = values[0]
            for value in values:
                low, high = min(low, value), max(high, value)
            if has_nan:
                low, high = -np.inf, np.inf
            opens = first % BLOCK == 0
            if k < size:
                boxes[group, k] = low
                boxes[block, k] = low if opens else min(low, boxes[block, k])
            boxes[group, size + k] = high
            boxes[block, size + k] = high if opens else max(high, boxes[block, size + k])


@functools.cache
def _kernel(*fields: Any) -> tuple[Callable[..., None], tuple[int, ...], int]:
    """Return the reduction for a layout, the length of each output, and the scratch it needs."""
    layout = Layout(*fields)
    one_pair = [[torch.zeros(1, n) for n in sizes] for sizes in (layout.rows, layout.columns)]
    outputs = tiled_backend.reduce(layout.formula, [0] * layout.constants, *one_pair)
    output_sizes = tuple(output.shape[1] for output in outputs)
    inputs, results = sum(layout.rows), sum(output_sizes)
    neutral = 0.0 if layout.formula.reduction == "sum" else -math.inf
    name = declare(layout)

    def reduce_rows(
        constants: Any,
        rows: Any,
        columns: Any,
        boxes: Any,
        outputs: Any,
        scratch: Any,
        start: int,
        stop: int,
    ) -> None:
        tile, totals = scratch[:inputs], scratch[inputs:]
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
            for begin in range(0, width, BLOCK):
                box, end = begin // BLOCK * (1 + GROUPS), min(begin + BLOCK, width)
                if len(boxes) and is_remote(name, tile, constants, boxes, box):
                    continue
                while begin < end:  # take a run of groups, and step over the remote one after it
                    until = begin if len(boxes) else end
                    while until < end and not is_remote(
                        name, tile, constants, boxes, box + 1 + until % BLOCK // GROUP
                    ):
                        until += GROUP
                    if until > begin:
                        sweep(name, totals, tile, constants, columns, begin, min(until, end))
                    begin = until + GROUP
            slot = 0
            for output in outputs:
                for k in range(output.shape[1]):
                    for lane in range(min(LANES, stop - first)):
                        output[first + lane, k] = totals[slot, lane]
                    slot += 1

    reduce_rows.__qualname__ = name  # names the files in Numba's disk cache
    return compiled(reduce_rows), output_sizes, inputs + results
