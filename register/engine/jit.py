"""The one way in which this project compiles a function with Numba."""

import functools
import hashlib
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core import event
from numba.core.caching import CompileResultCacheImpl, FunctionCache

OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, release the GIL, and keep the machine code on disk where possible.

    The function cannot allocate: it runs without Numba's runtime, which is slow to start. Only
    Python may call it; helpers are `inlined`.
    """
    dispatcher = numba.njit(function, **OPTIONS)
    with suppress(RuntimeError):  # neither the install nor the user's cache folder is writable
        dispatcher._cache = _QuickCache(function)
    return dispatcher


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper into its callers."""
    return numba.njit(function, forceinline=True, no_cpython_wrapper=True, **OPTIONS)


class _CodeAlone(CompileResultCacheImpl):
    def reduce(self, result: Any) -> tuple[Any, ...]:
        """Drop what only other compiled callers need, and is most of the time that loading takes.

        That is the bitcode, of which the names must stay, and the environments of inlined helpers.
        """
        (name, kind, (code, bitcode)), *rest, _ = super().reduce(result)
        module = llvm.parse_bitcode(bitcode)
        defined = [v for v in (*module.functions, *module.global_variables) if not v.is_declaration]
        names = llvm.parse_assembly("".join(f'@"{v.name}" = global i8 0\n' for v in defined))
        return (name, kind, (code, names.as_bitcode())), *rest, ()


class _QuickCache(FunctionCache):
    """Loads machine code without first setting up the compiler, which takes as long as a draft fit.

    It rests on Numba's internals, which is why `pyproject.toml` holds Numba to one series.
    """

    _impl_class = _CodeAlone

    def load_overload(self, signature: Any, context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """Numba watches a function's own file alone, but the engine's files generate each other."""
        return super()._index_key(signature, codegen), _engine_digest()


@functools.cache
def _engine_digest() -> str:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def on_compile(callback: Callable[[], None]) -> AbstractContextManager[Any]:
    """Within the block, call back whenever a function is not found on disk and must be compiled."""

    class Listener(event.Listener):
        def on_start(self, _: Any) -> None:
            callback()

        def on_end(self, _: Any) -> None:
            pass

    return event.install_listener("numba:compile", Listener())
