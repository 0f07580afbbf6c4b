"""Pair reductions compiled by PyKeOps: the default on CUDA. Importing this module starts KeOps."""

import contextlib
import functools
import math
import sys
from collections.abc import Sequence

from torch import Tensor

from register.engine.formulas import Formula, Vector

# KeOps reports on standard output, which belongs to our callers.
_to_stderr = functools.partial(contextlib.redirect_stdout, sys.stderr)

with _to_stderr():
    import pykeops
    from pykeops.torch import LazyTensor

    pykeops.set_verbose(False)


class LazyAlgebra:
    """Vectors are symbolic KeOps tensors."""

    def dot(self, a: Vector, b: Vector) -> Vector:
        return (a * b).sum(-1)

    def outer(self, a: Vector, b: Vector) -> Vector:
        return a.tensorprod(b)

    def exp2(self, a: Vector) -> Vector:
        return (a * math.log(2)).exp()

    def sqrt(self, a: Vector) -> Vector:
        return a.sqrt()

    def rsqrt(self, a: Vector) -> Vector:
        return a.rsqrt()

    def at_most(self, a: Vector, bound: float) -> Vector:
        return a.clamp(-1e30, bound)


def reduce(
    formula: Formula, constants: Sequence[float], rows: Sequence[Tensor], columns: Sequence[Tensor]
) -> list[Tensor]:
    first, *others = terms = formula.evaluate(
        LazyAlgebra(),
        [LazyTensor(constant) for constant in rows[0].new_tensor(constants).split(1)],
        *(LazyTensor(row.detach().contiguous(), axis=0) for row in rows),
        *(LazyTensor(column.detach().contiguous(), axis=1) for column in columns),
    )
    together = functools.reduce(LazyTensor.concat, others, first)
    result = together.sum(dim=1) if formula.reduction == "sum" else together.max(dim=1)
    return list(result.split([term.ndim for term in terms], dim=1))
