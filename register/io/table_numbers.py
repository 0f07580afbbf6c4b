"""Numbers as spreadsheets spell them, with a decimal point or a decimal comma."""

import re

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


def to_float(cell: str, mark: str) -> float:
    return float(cell.translate(_TO_PLAIN[mark]))
