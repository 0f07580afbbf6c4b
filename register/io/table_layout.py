"""Find the separator, the header and the rows of a table as people save it."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile
from typing import NamedTuple

from register.errors import ShapeError
from register.io.table_names import names_axes
from register.io.table_numbers import is_number

_SEPARATORS = "\t;|, "  # the later ones also occur inside numbers and labels
SAMPLE_ROWS = 100
_HEAD_LINES = 1000
_MOST_CELLS_PER_CHARACTER = 10  # once short rows are filled up
_UNIT = re.compile(r"[(\[]?([kcmµμun]?m|px|pixels?|voxels?)[)\]]?")
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[str]


class Table(NamedTuple):
    separator: str
    header: list[str]  # empty if there is none
    lines: list[int]  # where each row is in the file
    columns: list[list[str]]


def parse(text: str) -> Table:
    """Split text into rows, leaving out titles, comments and empty rows."""
    lines = io.StringIO(text.rstrip(), newline=None).readlines()
    head, rest = lines[:_HEAD_LINES], lines[_HEAD_LINES:]
    if rest and re.fullmatch(r"[-+0-9eE.,;|\s]*", bulk := "".join(rest)):
        # A big cloud is nothing but numbers below its head, and can be split in one go.
        table = _parse_lines(head)
        separator, width = table.separator, len(table.columns)
        cells = list(map(str.strip, bulk.replace("\n", separator).split(separator)))
        if all(cells) and {line.count(separator) for line in rest} == {width - 1}:
            table.lines.extend(range(len(head) + 1, len(lines) + 1))
            for i, column in enumerate(table.columns):
                column += cells[i::width]
            return table
    return _parse_lines(lines)


def _parse_lines(lines: list[str]) -> Table:
    try:
        separator = _separator(lines)
        rows = list(split_rows(lines, separator))
    except csv.Error as error:
        raise ShapeError(f"this is not a table ({error})") from None
    header, rows = _split_off_header(rows)
    if header and rows and sum(bool(_UNIT.fullmatch(cell)) for cell in rows[0].cells) >= 2:
        rows = rows if _is_data(rows[0].cells) else rows[1:]
    rows = [row for row in rows if row.cells != header and not _is_comment(row.cells)]
    if not rows:
        raise ShapeError("there are no rows with two or three coordinates")
    if _SUMMARY.fullmatch(rows[-1].cells[0]):
        line, cells = rows[-1]
        raise ShapeError(f"line {line}: {cells[0]!r} may not be a point; delete or rename the row")
    if header and re.fullmatch(r"#+|//", header[0]) and separator == " ":
        header = header[1:]  # NumPy's "# x y z"
    width = max(len(row.cells) for row in rows)
    if header and separator in " \t" and _have_row_names(rows, len(header)):
        header = ["", *header]
    if header and width > len(header):
        row = next(row for row in rows if len(row.cells) > len(header))
        raise ShapeError(
            f"line {row.line} has {len(row.cells)} values, but the header names {len(header)}"
        )
    width = len(header) or width
    if width * len(rows) > _MOST_CELLS_PER_CHARACTER * sum(map(len, lines)):
        raise ShapeError(f"one line has {width} values, and most have far fewer")
    columns = [[cells[i] if i < len(cells) else "" for _, cells in rows] for i in range(width)]
    return Table(separator, header, [row.line for row in rows], columns)


def split_rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    if separator == " ":
        lines = (line.replace("\t", " ") for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for raw in reader:
        cells = list(map(str.strip, raw))
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield Row(reader.line_num, cells)


def _separator(lines: list[str]) -> str:
    """Return the first separator that yields rows of numbers, preferring rows of nothing else."""
    samples = {
        separator: [row.cells for row in islice(split_rows(lines, separator), SAMPLE_ROWS)]
        for separator in _SEPARATORS
    }
    data = {separator: list(filter(_is_data, rows)) for separator, rows in samples.items()}
    enough = max(map(len, data.values())) / 2
    if not enough:  # follow the header, so that the message can name the first bad cell
        return max(_SEPARATORS, key=lambda s: any(map(names_axes, samples[s])))
    return max(
        _SEPARATORS,
        key=lambda s: (len(data[s]) >= enough, sum(map(_all_numbers, data[s])) > enough),
    )


def _split_off_header(rows: list[Row]) -> tuple[list[str], list[Row]]:
    top = list(takewhile(lambda row: not _all_numbers(row.cells), rows[:SAMPLE_ROWS]))
    named = [i for i, row in enumerate(top) if names_axes(row.cells) and not _is_data(row.cells)]
    if named:
        last = named[0]
        while last + 1 in named:  # a title may mention x and y too
            last += 1
        return rows[last].cells, rows[last + 1 :]
    data = (i for i, row in enumerate(rows) if _is_data(row.cells) and not _is_comment(row.cells))
    start = next(data, len(rows))
    if start < len(rows) and rows[start].cells in (["", "0", "1"], ["", "0", "1", "2"]):
        return rows[start].cells, rows[start + 1 :]  # pandas, with its index
    if 0 < start < len(rows):
        above = rows[start - 1].cells
        if len(above) == len(rows[start].cells) and not _is_comment(above):
            # With a number in it, it is a damaged point, which must not pass for a header.
            return ([], rows[start - 1 :]) if any(map(is_number, above)) else (above, rows[start:])
    return [], rows[start:]


def _have_row_names(rows: list[Row], named: int) -> bool:
    """R's `write.table` numbers the rows, and gives that column no place in the header."""
    return all(
        len(cells) == named + 1 and cells[0] == str(count)
        for count, (_, cells) in enumerate(rows, start=1)
    )


def _is_data(cells: list[str]) -> bool:
    return sum(map(is_number, cells)) >= 2


def _all_numbers(cells: list[str]) -> bool:
    return len(cells) >= 2 and all(map(is_number, cells))


def _is_comment(cells: list[str]) -> bool:
    """Tell a comment from a point with a label such as "#12"."""
    return cells[0].startswith("#") and not (re.match(r"#\S", cells[0]) and _is_data(cells))
