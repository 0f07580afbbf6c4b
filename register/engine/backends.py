"""Choose which back end runs a pair reduction."""

import contextlib
import functools
import importlib
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from register.engine.formulas import Formula

Array = Any  # tensors, or else what `lightest` makes of them
Backend = Literal["numba", "keops", "tiled"]
LONGEST_FUSED = 32  # longer vectors do not fit in registers, and take long to compile

# Not a context variable, which autograd's threads would not see.
_forced: Backend | None = None


@contextlib.contextmanager
def use_backend(name: Backend) -> Iterator[None]:
    """Run every reduction in this process on one back end, for tests and benchmarks."""
    global _forced
    previous, _forced = _forced, name
    try:
        yield
    finally:
        _forced = previous


def reduce(
    formula: Formula,
    constants: tuple[float, ...],
    rows: Sequence[Array],
    columns: Sequence[Array],
    limit: float = math.inf,
) -> list[Array]:
    """Reduce over columns: (N, ·) and (M, ·) arrays of one dtype give (N, ·), with no gradient.

    Pairs whose remoteness is above the limit may be left out. That pays when both sides are in
    `spatial_order`.
    """
    if isinstance(rows[0], np.ndarray):
        return _load("numba")(formula, constants, rows, columns, limit)
    if (backend := _choose(columns)) != "numba":
        return _load(backend)(formula, constants, rows, columns)
    arrays = [_contiguous(row) for row in rows], [_contiguous(column) for column in columns]
    return list(map(torch.from_numpy, reduce(formula, constants, *arrays, limit)))


def lightest(points: Tensor) -> Array:
    """Return (…, D) points without their gradient, as what is quickest to reduce and to add.

    On the CPU that is a NumPy view, which halves the cost of a call on a few hundred points.
    """
    return _contiguous(points) if _choose([points]) == "numba" else points.detach()


def _contiguous(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy(force=True))


def _choose(columns: Sequence[Tensor]) -> Backend:
    if _forced:
        return _forced
    if max([column.shape[-1] for column in columns]) > LONGEST_FUSED:
        return "tiled"
    if columns[0].is_cpu:
        return "numba"
    return "keops" if columns[0].is_cuda and _keops_has_cuda() else "tiled"


@functools.cache
def _load(name: Backend) -> Callable[..., list[Array]]:
    return importlib.import_module(f"register.engine.{name}_backend").reduce


@functools.cache
def _keops_has_cuda() -> bool:
    with contextlib.suppress(ImportError):
        _load("keops")
        if importlib.import_module("pykeops.config").gpu_available:
            return True
    warnings.warn("PyKeOps cannot use CUDA here, so a slower back end runs instead", stacklevel=2)
    return False
