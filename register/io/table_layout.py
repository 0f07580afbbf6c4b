"""Find the separator, the header and the coordinate columns of a table as people save it."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile
from typing import NamedTuple

from register.errors import ShapeError
from register.io.columns import AXES
from register.io.table_numbers import is_number

_SEPARATORS = "\t;|, "  # the later ones also occur inside numbers and labels
_SAMPLE_ROWS = 100
_NOT_COORDINATES = {"id", "index", "label", "name", "weight", "weights", "mass"}
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)
_ASK_FOR_HEADER = "add a header that names the coordinates x, y and, in 3-D, z"


class Row(NamedTuple):
    line: int
    cells: list[str]


class Table(NamedTuple):
    separator: str
    header: list[str]  # empty if there is none
    rows: list[Row]  # all of one width


def parse(text: str) -> Table:
    """Split text into rows, leaving out titles, comments and empty rows."""
    lines = [line + "\n" for line in text.split("\n")]
    try:
        separator = _separator(lines)
        rows = list(_rows(lines, separator))
    except csv.Error as error:
        raise ShapeError(f"this is not a table ({error})") from None
    header, rows = _split_off_header(rows)
    rows = [row for row in rows if row.cells != header and not _is_comment(row.cells)]
    if not rows:
        raise ShapeError("there are no rows with two or three coordinates")
    if _SUMMARY.fullmatch(rows[-1].cells[0]):
        line, cells = rows[-1]
        raise ShapeError(f"line {line}: {cells[0]!r} may not be a point; delete or rename the row")
    if header and re.fullmatch(r"#+|//", header[0]) and separator == " ":
        header = header[1:]  # NumPy's "# x y z"
    width = max(len(row.cells) for row in rows)
    if header and width > len(header):
        row = next(row for row in rows if len(row.cells) > len(header))
        raise ShapeError(
            f"line {row.line} has {len(row.cells)} values, but the header names {len(header)}"
        )
    for row in rows:
        row.cells.extend([""] * ((len(header) or width) - len(row.cells)))
    return Table(separator, header, rows)


def coordinate_columns(table: Table) -> list[int]:
    """Return the columns of x, y and perhaps z: by name, or else because no others could be."""
    if _names_axes(table.header):
        return _named_columns(table.header)
    columns = list(zip(*(row.cells for row in table.rows[:_SAMPLE_ROWS]), strict=True))
    numeric = [
        i
        for i, cells in enumerate(columns)
        if any(map(is_number, cells))
        and not (table.header and table.header[i].lower() in {"", *_NOT_COORDINATES})
    ]
    # A counter stands out only beside columns that hold fractions.
    fractions = any(not _is_whole(cell) for i in numeric[1:] for cell in columns[i])
    if len(numeric) > 2 and _counts_rows(columns[numeric[0]]):
        if len(numeric) == 4:
            return numeric[1:]
        if len(numeric) == 3 and fractions:
            raise ShapeError(f"the first numbers may be x or may count the rows; {_ASK_FOR_HEADER}")
    if len(numeric) not in (2, 3):
        raise ShapeError(f"{len(numeric)} columns hold numbers; {_ASK_FOR_HEADER}")
    first = table.rows[0]
    if not table.header and fractions and first.cells in (["0", "1"], ["0", "1", "2"]):
        raise ShapeError(f"line {first.line} may be a point or column numbers; {_ASK_FOR_HEADER}")
    return numeric


def _rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    if separator == " ":
        lines = (line.replace("\t", " ") for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for raw in reader:
        cells = [cell.strip() for cell in raw]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield Row(reader.line_num, cells)


def _separator(lines: list[str]) -> str:
    """Return the first separator that yields rows of numbers, preferring rows of nothing else."""
    samples = {
        separator: [row.cells for row in islice(_rows(lines, separator), _SAMPLE_ROWS)]
        for separator in _SEPARATORS
    }
    data = {separator: list(filter(_is_data, rows)) for separator, rows in samples.items()}
    enough = max(map(len, data.values())) / 2
    if not enough:  # follow the header, so that the message can name the first bad cell
        return max(_SEPARATORS, key=lambda s: any(map(_names_axes, samples[s])))
    return max(
        _SEPARATORS,
        key=lambda s: (len(data[s]) >= enough, sum(map(_all_numbers, data[s])) > enough),
    )


def _split_off_header(rows: list[Row]) -> tuple[list[str], list[Row]]:
    top = list(takewhile(lambda row: not _all_numbers(row.cells), rows[:_SAMPLE_ROWS]))
    named = [i for i, row in enumerate(top) if _names_axes(row.cells) and not _is_data(row.cells)]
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


def _axis_matches(header: list[str], axis: str) -> tuple[list[int], bool]:
    """Return the columns named after an axis, and whether they are named nothing more."""
    words = [_words(name) for name in header]
    exact = [i for i, parts in enumerate(words) if parts == [axis]]
    return exact or [i for i, parts in enumerate(words) if axis in parts], bool(exact)


def _words(name: str) -> list[str]:
    """Split a column's name into lower-case words, without any unit in brackets."""
    name = re.sub(r"^Points[:_]([012])$", lambda match: AXES[int(match[1])], name)  # ParaView
    return re.findall(r"[^\W_]+", re.sub(r"\(.*\)|\[.*\]", "", name).lower())


def _names_axes(cells: list[str]) -> bool:
    x, y = (_axis_matches(cells, axis)[0] for axis in "xy")
    return bool(x and y and x != y)


def _named_columns(header: list[str]) -> list[int]:
    columns = []
    for axis in AXES:
        matches = _axis_matches(header, axis)[0]
        if len(matches) > 1:
            names = " or ".join(repr(header[i]) for i in matches)
            raise ShapeError(f"{axis} may be column {names}; name only one of them {axis}")
        columns += matches
    x_exact, z_exact = (_axis_matches(header, axis)[1] for axis in "xz")
    if len(columns) == 3 and x_exact and not z_exact:
        raise ShapeError(f"column {header[columns[2]]!r} may be z; name it z, or something else")
    return columns


def _is_data(cells: list[str]) -> bool:
    return sum(map(is_number, cells)) >= 2


def _all_numbers(cells: list[str]) -> bool:
    return len(cells) >= 2 and all(map(is_number, cells))


def _is_comment(cells: list[str]) -> bool:
    """Tell a comment from a point with a label such as "#12"."""
    return cells[0].startswith("#") and not (re.match(r"#\S", cells[0]) and _is_data(cells))


def _is_whole(cell: str) -> bool:
    return cell.lstrip("+-").isdecimal()


def _counts_rows(cells: tuple[str, ...]) -> bool:
    counters = (tuple(str(start + i) for i in range(len(cells))) for start in (0, 1))
    return len(cells) > 1 and cells in counters
