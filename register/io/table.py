"""Point clouds as CSV and other delimited text."""

import csv
import re
from collections.abc import Sequence
from csv import QUOTE_NONNUMERIC
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from register.errors import ShapeError
from register.io.columns import AXES, numeric, text_field, to_columns, to_fields, unused_name
from register.io.table_axes import coordinate_columns
from register.io.table_layout import Table, parse
from register.io.table_names import stated_frame
from register.io.table_numbers import is_number, plain_numbers, to_float
from register.io.text import read_text
from register.shapes.normals import are_unit
from register.shapes.shape import NORMALS, Shape

# Spreadsheets run text that starts like this as a formula, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_ROWS_AT_ONCE = 50_000


class Layout(NamedTuple):
    has_header: bool
    is_anatomical: bool  # whether the header names the axes l, p, s or r, a, s, as Slicer's does


def read(path: Path) -> Shape:
    table = parse(read_text(path))
    return _shape(table, coordinate_columns(table))


def read_xyz(path: Path) -> Shape:
    """Read a scanner's cloud, whose coordinates come before any colours or normals."""
    table = parse(read_text(path))
    shape = _shape(table, coordinate_columns(table, come_first=True))
    names = [] if table.header else list(numeric(shape.fields))
    for trio in zip(names, names[1:], names[2:], strict=False):
        if are_unit(np.column_stack([shape.fields[name] for name in trio])):
            renamed = dict(zip(trio, ("nx", "ny", "nz"), strict=True))
            fields = {renamed.get(name, name): values for name, values in shape.fields.items()}
            return replace(shape, fields=to_fields(fields))
    return shape


def write_csv(shape: Shape, path: Path) -> None:
    _write(shape, path, ",")


def write_tsv(shape: Shape, path: Path) -> None:
    _write(shape, path, "\t")


def write_txt(shape: Shape, path: Path) -> None:
    _write(shape, path, "\t", with_header=bool(shape.fields) or not _had_no_header(shape))


def write_xyz(shape: Shape, path: Path) -> None:
    is_plain = _had_no_header(shape) or (shape.dimension == 3 and set(shape.fields) <= {NORMALS})
    _write(shape, path, " ", with_header=bool(shape.fields) and not is_plain)


def _shape(table: Table, axes: list[int]) -> Shape:
    mark = decimal_mark(table, axes)
    points = np.column_stack([_coordinates(table, i, mark) for i in axes])
    others: dict[str, np.ndarray] = {}
    for i, cells in enumerate(table.columns):
        name = unescaped(table.header[i]) if table.header else ""
        if i not in axes and (name or any(cells)):
            others[unused_name(name or f"column_{i + 1}", others)] = _field(cells, mark)
    frame = stated_frame(table.header)
    layout = Layout(bool(table.header), frame is not None)
    return Shape(points, fields=to_fields(others), frame=frame, extras=layout)


def _had_no_header(shape: Shape) -> bool:
    return isinstance(shape.extras, Layout) and not shape.extras.has_header


def _write(shape: Shape, path: Path, separator: str, with_header: bool = True) -> None:
    is_anatomical = isinstance(shape.extras, Layout) and shape.extras.is_anatomical
    axes = shape.frame.lower() if shape.frame and is_anatomical else AXES
    columns = dict(zip(axes, shape.points.T, strict=False))
    for name, values in to_columns(shape.fields).items():
        columns[unused_name(name, columns)] = values
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=separator, lineterminator="\n")
        if with_header:  # readers of XYZ files skip a comment
            writer.writerow(["#"] * (separator == " ") + list(map(escaped, columns)))
        if separator == " " and len(numeric(columns)) < len(columns):  # or empty text is no cell
            writer = csv.writer(file, delimiter=" ", lineterminator="\n", quoting=QUOTE_NONNUMERIC)
        for start in range(0, len(shape.points), _ROWS_AT_ONCE):
            cells = (_cells(values[start : start + _ROWS_AT_ONCE]) for values in columns.values())
            writer.writerows(zip(*cells, strict=True))


def _cells(values: np.ndarray) -> list[Any]:
    if values.dtype.kind in "biu" or values.dtype == np.float64:
        return (values.astype(np.uint8) if values.dtype == bool else values).tolist()
    cells = values.astype(str).tolist()
    return cells if values.dtype.kind == "f" else list(map(escaped, cells))


def escaped(text: str) -> str:
    return "'" + text if _FORMULA.match(text) else text


def unescaped(text: str) -> str:
    return text.removeprefix("'") if _FORMULA.match(text) else text


def decimal_mark(table: Table, axes: list[int]) -> str:
    """Return the decimal mark of the coordinates: 1,234 alone could have either."""
    if not any("," in "".join(table.columns[i]) for i in axes):
        return "."
    cells = list(chain.from_iterable(zip(*(table.columns[i] for i in axes), strict=True)))
    with_comma = (i for i, cell in enumerate(cells) if "," in cell and is_number(cell))
    first = next(with_comma, None)
    if first is None:
        return "."
    for cell in cells:
        marks = [mark for mark in ".," if is_number(cell, mark)]
        if len(marks) == 1:
            return marks[0]
    # Spreadsheets separate with semicolons because the comma is their decimal mark.
    if table.separator == ";" and not any("." in cell for cell in cells):
        return ","
    line, cell = table.lines[first // len(axes)], cells[first]
    raise ShapeError(
        f"line {line}: the comma in {cell!r} may mark decimals or thousands; "
        "save the numbers with decimal points and no thousands separator"
    )


def _coordinates(table: Table, column: int, mark: str) -> np.ndarray:
    if (plain := plain_numbers(table.columns[column], mark)) is not None:
        return plain
    values = []
    for line, cell in zip(table.lines, table.columns[column], strict=True):
        if not cell:
            raise ShapeError(f"line {line} has no coordinate in column {column + 1}")
        if not is_number(cell, mark):
            hint = " with the decimal mark of the others" if is_number(cell) else ""
            raise ShapeError(f"line {line}: {cell[:40]!r} is not a number{hint}")
        values.append(to_float(cell, mark))
    return np.array(values)


def _field(cells: Sequence[str], mark: str) -> np.ndarray:
    """Return a column as whole numbers, as numbers with NaN for gaps, or as text."""
    filled = [cell for cell in cells if cell]
    # Codes such as 007, and serial numbers too long for a float, would not survive as numbers.
    text = "\n".join(["", *cells, ""])
    if filled and not re.search(r"\n(0\d+|\d{16,})\n", text):
        if (plain := plain_numbers(cells, mark)) is not None:
            is_whole = re.fullmatch(r"[-\d\n]*", text) and np.abs(plain).max() < 1e15
            return plain.astype(np.int64) if is_whole else plain
        # Whole-number coordinates say nothing about the mark, so the other is tried too.
        for candidate in (mark, *".,"):
            if all(is_number(cell, candidate) for cell in filled):
                return np.array([to_float(cell, candidate) if cell else np.nan for cell in cells])
    return text_field([unescaped(cell) for cell in cells] if "'" in text else cells)
