"""Limits on size, and the turning of whatever goes wrong with a file into one line.

A reader or writer raises `ShapeError` with the cause alone; `blaming` puts the path in front.
"""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from register.errors import FileError, RegisterError, ShapeError

MOST_POINTS = 50_000_000
MOST_BYTES = 4 * 2**30  # of a file, and of what it expands to
_CHUNK = 2**20
_QUIET_LOCK = threading.RLock()  # warnings and logging are set for the whole process


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except ShapeError as error:
        raise FileError(f"{path}: {error}") from error
    except FileError:
        raise
    except OSError as error:
        raise FileError(f"{path}: cannot be read: {error.strerror or error}") from error
    except MemoryError as error:
        raise FileError(f"{path}: does not fit in memory") from error


@contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Run another library's parser, which may fail on a bad file in any way that it likes."""
    try:
        with _quiet():
            yield
    except (RegisterError, MemoryError):
        raise
    except Exception as error:
        raise damaged(kind, str(error)) from error


@contextmanager
def _quiet() -> Iterator[None]:
    with _QUIET_LOCK, warnings.catch_warnings(action="ignore"):
        before = logging.root.manager.disable
        logging.disable()
        try:
            yield
        finally:
            logging.disable(before)


def damaged(kind: str, detail: str = "") -> ShapeError:
    detail = printable(detail)
    return ShapeError(f"cut short, damaged or not {kind} file" + (detail and f" ({detail})"))


def printable(text: str) -> str:
    """Return a short line of text that may have come from a file, without control characters."""
    return "".join(filter(str.isprintable, " ".join(text[:500].split())))[:120]


def first_bytes(path: Path) -> bytes:
    """Return the start of a file, unless it is one that no reader should be given."""
    if path.exists() and not path.is_file():
        raise ShapeError("this is a folder or a device, not a file")
    check_bytes(path.stat().st_size)
    with path.open("rb") as file:
        start = file.read(512)
    if not start:
        raise ShapeError("the file is empty")
    if start.startswith(b"version https://git-lfs"):
        raise ShapeError("this is a Git LFS pointer, not the file itself; run `git lfs pull`")
    return start


def check_points(count: int) -> None:
    if count > MOST_POINTS:
        raise ShapeError(f"{count:,} points are over the limit of {MOST_POINTS:,}")


def check_bytes(count: int) -> None:
    if count > MOST_BYTES:
        raise ShapeError(f"{count:,} bytes of data are over the limit of {MOST_BYTES >> 30} GiB")


def check_claim(count: int, what: str, most: int) -> None:
    """Refuse a count from a header, before memory is set aside, if the file cannot hold it."""
    if count > most:
        raise ShapeError(f"cut short or damaged: too small for the header's {count:,} {what}")


def length_of(stream: Any, most: int) -> int:
    """Count the bytes left in a stream without keeping them, and stop soon after `most`."""
    length = 0
    while length <= most and (chunk := stream.read(_CHUNK)):
        length += len(chunk)
    return length
