"""Text files, and millions of numbers to and from their lines."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from register.errors import ShapeError
from register.io.ragged import Ragged

_ROWS_AT_ONCE = 50_000


def word_starts(text: bytes) -> np.ndarray:
    filled = np.frombuffer(b" " + text, np.uint8) > ord(" ")
    return np.flatnonzero(filled[1:] > filled[:-1])


def line_offsets(text: bytes) -> np.ndarray:
    """Return where each line starts, and then the length of the text."""
    breaks = np.flatnonzero(np.frombuffer(text, np.uint8)[:-1] == ord("\n"))
    return np.concatenate([[0], breaks + 1, [len(text)]])


def numbers(text: bytes, kind: type = float) -> Ragged:
    """Return the numbers of each line that has any."""
    starts = word_starts(text)
    values = _parsed(text, kind) if len(starts) else np.empty(0, kind)
    if values is None or len(values) != len(starts):
        raise ShapeError(
            f"cut short or damaged: {_first_bad(text, starts, kind)!r} is a bad number"
        )
    offsets = np.searchsorted(starts, line_offsets(text))
    return Ragged(values, offsets[np.diff(offsets, prepend=-1) > 0])


def formatted(row: str, table: np.ndarray) -> Iterator[str]:
    """Fill in a template for each row of a table; `%r` gives every digit of a number."""
    for start in range(0, len(table), _ROWS_AT_ONCE):
        rows = table[start : start + _ROWS_AT_ONCE]
        yield row * len(rows) % tuple(rows.ravel().tolist())


def _parsed(text: bytes, kind: type) -> np.ndarray | None:
    # Before NumPy 2.3 a bad word ends the array without an error, so a last number is added.
    try:
        return np.fromstring(text + b" 0", kind, sep=" ")[:-1]
    except ValueError:
        return None


def _first_bad(text: bytes, starts: np.ndarray, kind: type) -> str:
    """Find the word that is not a number, by halving."""
    bounds, low, high = np.append(starts, len(text)), 0, len(starts)
    while high - low > 1:
        middle = (low + high) // 2
        values = _parsed(text[bounds[low] : bounds[middle]], kind)
        is_sound = values is not None and len(values) == middle - low
        low, high = (middle, high) if is_sound else (low, middle)
    return text[bounds[low] : bounds[high]].strip()[:40].decode(errors="replace")


def read_text(path: Path) -> str:
    """Return a text file with its line ends as they are."""
    try:
        return path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ShapeError("this is not UTF-8 text; save it as UTF-8, or as CSV UTF-8") from None
