"""Errors that a user can cause and mend. Each message is one line that names the cause."""

from collections.abc import Iterator
from contextlib import contextmanager


class RegisterError(Exception):
    """The base of every error that is not a bug."""


class ShapeError(RegisterError, ValueError):
    """Points, cells or weights that cannot be used as asked."""


class OptionError(RegisterError, ValueError):
    """An option with a value that makes no sense."""


class FileError(RegisterError, OSError):
    """A file that cannot be read or written."""


class NotEnoughMemoryError(RegisterError, MemoryError):
    """Work that is too large for this computer."""


class ConvergenceWarning(UserWarning):
    """An iteration stopped before it reached its tolerance."""


class ResultWarning(UserWarning):
    """A result that may not be what was wanted."""


@contextmanager
def needing_memory(work: str) -> Iterator[None]:
    """Turn NumPy's and torch's failures to allocate into one error. It also decorates."""
    try:
        yield
    except RegisterError:
        raise
    except (MemoryError, RuntimeError) as error:
        on_gpu = type(error).__name__ == "OutOfMemoryError"  # torch's, which is slow to import
        if not (on_gpu or isinstance(error, MemoryError) or "DefaultCPUAllocator" in str(error)):
            raise
        where = " on the GPU; try --device cpu" if on_gpu else ""
        raise NotEnoughMemoryError(f"{work} ran out of memory{where}") from error
