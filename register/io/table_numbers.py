"""Numbers as spreadsheets spell them, with a decimal point or a decimal comma."""

import re
from collections.abc import Sequence

import numpy as np

_SPACERS = " \u00a0\u202f'’"  # between thousands, whatever the decimal mark


def _spelling(mark: str, other: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{other}{_SPACERS}]\d{{3}})+)"
    digits = rf"(?:{whole}(?:[{mark}]\d+|\.)?|[{mark}]\d+)"
    return re.compile(rf"[-+−]?(?:{digits}(?:e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}
_TO_PLAIN = {
    ".": str.maketrans("−", "-", "," + _SPACERS),
    ",": str.maketrans("−,", "-.", "." + _SPACERS),
}


def is_number(cell: str, marks: str = ".,") -> bool:
    """Tell whether the cell is a number under one of the decimal marks."""
    return any(_SPELLINGS[mark].fullmatch(cell) for mark in marks)


def plain_numbers(cells: Sequence[str], mark: str) -> np.ndarray | None:
    """Convert a whole column at once, if it has nothing but digits, signs, marks and exponents."""
    if not re.fullmatch(rf"[-+0-9eE{mark}]*", "".join(cells)):
        return None
    try:
        return np.array(cells if mark == "." else [c.replace(",", ".") for c in cells], np.float64)
    except ValueError:
        return None


def to_float(cell: str, mark: str) -> float:
    return float(cell.translate(_TO_PLAIN[mark]))
