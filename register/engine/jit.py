"""The one way in which this project compiles a function with Numba."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numba
from numba.core import event


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, release the GIL, and keep the machine code on disk where possible."""
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        return numba.njit(function, **options)


def on_compile(callback: Callable[[], None]) -> AbstractContextManager[Any]:
    """Within the block, call back whenever a function is not found on disk and must be compiled."""

    class Listener(event.Listener):
        def on_start(self, _: Any) -> None:
            callback()

        def on_end(self, _: Any) -> None:
            pass

    return event.install_listener("numba:compile", Listener())
