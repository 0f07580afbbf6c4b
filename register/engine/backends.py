"""Choose which back end runs a pair reduction."""

import contextlib
import functools
import importlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from torch import Tensor

from register.engine.formulas import Formula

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
    formula: Formula, constants: Sequence[float], rows: Sequence[Tensor], columns: Sequence[Tensor]
) -> list[Tensor]:
    """Reduce over columns: (N, ·) and (M, ·) tensors of one dtype give (N, ·), with no gradient."""
    return _load(_forced or _choose(columns))(formula, constants, rows, columns)


def _choose(columns: Sequence[Tensor]) -> Backend:
    if max([column.shape[1] for column in columns]) > LONGEST_FUSED:
        return "tiled"
    if columns[0].is_cpu:
        return "numba"
    return "keops" if columns[0].is_cuda and _keops_has_cuda() else "tiled"


@functools.cache
def _load(name: Backend) -> Callable[..., list[Tensor]]:
    return importlib.import_module(f"register.engine.{name}_backend").reduce


@functools.cache
def _keops_has_cuda() -> bool:
    with contextlib.suppress(ImportError):
        _load("keops")
        if importlib.import_module("pykeops.config").gpu_available:
            return True
    warnings.warn("PyKeOps cannot use CUDA here, so a slower back end runs instead", stacklevel=2)
    return False
