"""Read one column about the subjects from a table, as spreadsheets save it."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from register.errors import OptionError, ShapeError
from register.io.table import decimal_mark, unescaped
from register.io.table_layout import Row, Table, split_rows
from register.io.table_numbers import is_number, to_float
from register.paths import stem_of
from register.population.tables import lines_of

MISSING = {"", "na", "n/a", "nan", "#n/a"}
UNKNOWN = {"nan", "NaT", "<NA>"}  # as NumPy and pandas print a missing value


def read_column(path: str | os.PathLike[str], column: str, names: Sequence[str]) -> dict[str, Any]:
    """Return each subject's number, date or text in a column, or None where the cell is empty.

    The column that holds the subjects' names, or their files' names, is found by its contents.
    """
    with lines_of(path) as lines:
        separator, header, rows = _table(lines, column)
        index = header.index(column.strip().casefold())
        rows = _rows_of(names, rows, len(header), index)
        cells = [row.cells[index] for row in rows]
        table = Table(separator, [column], [row.line for row in rows], [cells])
        return dict(zip(names, _values(table), strict=True))


def known_values(values: Any, names: Sequence[str]) -> tuple[list[int], list[Any]]:
    """Take values by name or in the subjects' order; return the rows that have one, and those."""
    keys = list(values.keys()) if hasattr(values, "keys") else []  # a pandas Series has them too
    if isinstance(values, Mapping) or keys not in ([], list(range(len(keys)))):
        values = {str(key): value for key, value in values.items()}
        for name in (name for name in names if name not in values):
            raise OptionError(f"there is no value for the subject {name!r}")
        values = [values[name] for name in names]
    values = list(values)
    if len(values) != len(names):
        raise OptionError(f"there are {len(names)} subjects, but {len(values)} values")
    rows = [k for k, value in enumerate(values) if value is not None and str(value) not in UNKNOWN]
    return rows, [values[row] for row in rows]


def _table(lines: list[str], column: str) -> tuple[str, list[str], list[Row]]:
    """Return the separator that reveals the column, the header in lower case, and the rows."""
    wanted = column.strip().casefold()
    for separator in "\t;|, ":
        rows = split_rows(lines, separator)
        for line, cells in rows:
            headings = [cell.casefold() for cell in cells]
            if wanted in headings and len(cells) > 1:
                if headings.count(wanted) > 1:
                    raise ShapeError(f"line {line}: two columns are named {column!r}")
                return separator, headings, list(rows)
    raise ShapeError(f"there is no column {column!r} beside one with the subjects' names")


def _rows_of(names: Sequence[str], rows: list[Row], width: int, wanted: int) -> list[Row]:
    """Return each subject's row, from the column that names most of them."""
    rows = [Row(line, cells + [""] * (width - len(cells))) for line, cells in rows]
    keys = {name.casefold() for name in names}

    def by_name(column: int) -> dict[str, list[Row]]:
        found: dict[str, list[Row]] = {}
        for row in rows:
            cell = unescaped(row.cells[column]).casefold()
            key = cell if cell in keys else stem_of(cell.replace("\\", "/"))
            if key in keys:
                found.setdefault(key, []).append(row)
        return found

    columns = [by_name(column) for column in range(width) if column != wanted]
    found = max(columns, key=len)
    for name in (name for name in names if name.casefold() not in found):
        raise ShapeError(f"there is no row for the subject {name!r}")
    if any(len(other) == len(found) and other != found for other in columns):
        raise ShapeError("two columns could hold the subjects' names; delete one of them")
    for first, *others in found.values():
        if len(first.cells) > width:
            raise ShapeError(f"line {first.line} has more values than the header names")
        for other in (row for row in others if row.cells[wanted] != first.cells[wanted]):
            raise ShapeError(f"lines {first.line} and {other.line} disagree about one subject")
    return [found[name.casefold()][0] for name in names]


def _values(table: Table) -> list[Any]:
    (name,), (cells,) = table.header, table.columns
    filled = [cell for cell in cells if cell.casefold() not in MISSING]
    meaning: dict[str, Any]
    if all(map(is_number, filled)):
        mark = decimal_mark(table, [0])
        if not all(is_number(cell, mark) for cell in filled):
            raise ShapeError(f"column {name!r} mixes decimal points and commas")
        meaning = {cell: to_float(cell, mark) for cell in filled}
    else:
        spelling = {cell.casefold(): unescaped(cell) for cell in reversed(filled)}
        meaning = {cell: spelling[cell.casefold()] for cell in filled}  # "Male" is "male"
        with suppress(ValueError):
            meaning = {cell: datetime.fromisoformat(cell) for cell in filled}
    return list(map(meaning.get, cells))
