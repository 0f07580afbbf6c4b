"""Point clouds as CSV and other delimited text."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from register.errors import ShapeError
from register.io.columns import AXES, to_columns, to_fields, unused_name
from register.io.table_layout import Table, coordinate_columns, parse
from register.io.table_numbers import is_number, to_float
from register.shapes.shape import Shape

# Spreadsheets run text that starts like this as a formula, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def read(path: Path) -> Shape:
    try:
        table = parse(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise ShapeError("this is not UTF-8 text; save the table as CSV UTF-8") from None
    axes = coordinate_columns(table)
    columns = list(zip(*(row.cells for row in table.rows), strict=True))
    mark = _decimal_mark(table, axes)
    points = np.column_stack([_coordinates(table, i, mark) for i in axes])
    others: dict[str, np.ndarray] = {}
    for i, cells in enumerate(columns):
        name = _unescaped(table.header[i]) if table.header else ""
        if i not in axes and (name or any(cells)):
            others[unused_name(name or f"column_{i + 1}", others)] = _field(cells, mark)
    return Shape(points, fields=to_fields(others))


def write_csv(shape: Shape, path: Path) -> None:
    _write(shape, path, ",")


def write_tsv(shape: Shape, path: Path) -> None:
    _write(shape, path, "\t")


def _write(shape: Shape, path: Path, separator: str) -> None:
    columns = dict(zip(AXES, shape.points.T, strict=False)) | to_columns(shape.fields)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=separator, lineterminator="\n")
        writer.writerow(map(_escaped, columns))
        writer.writerows(zip(*map(_cells, columns.values()), strict=True))


def _cells(values: np.ndarray) -> list[str]:
    cells = values.astype(np.uint8 if values.dtype == bool else values.dtype).astype(str).tolist()
    return cells if values.dtype.kind in "biuf" else list(map(_escaped, cells))


def _escaped(text: str) -> str:
    return "'" + text if _FORMULA.match(text) else text


def _unescaped(text: str) -> str:
    return text.removeprefix("'") if _FORMULA.match(text) else text


def _decimal_mark(table: Table, axes: list[int]) -> str:
    """Return the decimal mark of the coordinates: 1,234 alone could have either."""
    cells = [(row.line, row.cells[i]) for row in table.rows for i in axes]
    with_comma = [(line, cell) for line, cell in cells if "," in cell and is_number(cell)]
    if not with_comma:
        return "."
    for _, cell in cells:
        marks = [mark for mark in ".," if is_number(cell, mark)]
        if len(marks) == 1:
            return marks[0]
    # Spreadsheets separate with semicolons because the comma is their decimal mark.
    if table.separator == ";" and not any("." in cell for _, cell in cells):
        return ","
    line, cell = with_comma[0]
    raise ShapeError(
        f"line {line}: the comma in {cell!r} may mark decimals or thousands; "
        "save the numbers with decimal points and no thousands separator"
    )


def _coordinates(table: Table, column: int, mark: str) -> list[float]:
    values = []
    for line, cells in table.rows:
        cell = cells[column]
        if not cell:
            raise ShapeError(f"line {line} has no coordinate in column {column + 1}")
        if not is_number(cell, mark):
            hint = " with the decimal mark of the others" if is_number(cell) else ""
            raise ShapeError(f"line {line}: {cell[:40]!r} is not a number{hint}")
        values.append(to_float(cell, mark))
    return values


def _field(cells: Sequence[str], mark: str) -> np.ndarray:
    """Return a column as whole numbers, as numbers with NaN for gaps, or as text."""
    filled = [cell for cell in cells if cell]
    # Codes such as 007, and serial numbers too long for a float, would not survive as numbers.
    is_code = any(re.fullmatch(r"0\d+|\d{16,}", cell) for cell in filled)
    if filled and not is_code:
        if all(re.fullmatch(r"-?\d{1,15}", cell) for cell in cells):
            return np.array([int(cell) for cell in cells])
        # Whole-number coordinates say nothing about the mark, so the other is tried too.
        for candidate in (mark, *".,"):
            if all(is_number(cell, candidate) for cell in filled):
                return np.array([to_float(cell, candidate) if cell else np.nan for cell in cells])
    return np.array([_unescaped(cell) for cell in cells])
