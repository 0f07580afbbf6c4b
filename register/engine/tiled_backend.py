"""Pair reductions in plain torch, a tile of rows at a time: slow, but right on any device."""

from collections.abc import Sequence

import torch
from torch import Tensor

from register.engine.formulas import Formula

TILE_NUMBERS = 2**20  # in the largest intermediate, unless a single row needs more


class TensorAlgebra:
    """Vectors are (components, rows, columns) tensors."""

    def dot(self, a: Tensor, b: Tensor) -> Tensor:
        return (a * b).sum(0, keepdim=True)

    def outer(self, a: Tensor, b: Tensor) -> Tensor:
        return (a[:, None] * b[None]).flatten(0, 1)

    def exp2(self, a: Tensor) -> Tensor:
        return a.exp2()

    def sqrt(self, a: Tensor) -> Tensor:
        return a.sqrt()

    def rsqrt(self, a: Tensor) -> Tensor:
        return a.rsqrt()

    def at_most(self, a: Tensor, bound: float) -> Tensor:
        return a.clamp(max=bound)


@torch.no_grad()
def reduce(
    formula: Formula, constants: Sequence[float], rows: Sequence[Tensor], columns: Sequence[Tensor]
) -> list[Tensor]:
    combine = torch.sum if formula.reduction == "sum" else torch.amax
    across = [column.T.contiguous()[:, None, :] for column in columns]
    height = max(1, TILE_NUMBERS // max(1, *(column.numel() for column in columns)))
    outputs: list[Tensor] = []
    for start in range(0, max(1, len(rows[0])), height):
        down = [row[start : start + height].T.contiguous()[:, :, None] for row in rows]
        terms = formula.evaluate(TensorAlgebra(), constants, *down, *across)
        outputs = outputs or [term.new_empty(len(rows[0]), len(term)) for term in terms]
        for output, term in zip(outputs, terms, strict=True):
            output[start : start + height] = combine(term, dim=2).T
    return outputs
