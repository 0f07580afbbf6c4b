"""Choose the columns of a table that hold the coordinates."""

from collections.abc import Sequence

from register.errors import ShapeError
from register.io.table_layout import SAMPLE_ROWS, Table
from register.io.table_names import named_columns, names_axes
from register.io.table_numbers import is_number

_NOT_COORDINATES = {"id", "index", "label", "name", "weight", "weights", "mass"}
_ASK_FOR_HEADER = "add a header that names the coordinates x, y and, in 3-D, z"


def coordinate_columns(table: Table, come_first: bool = False) -> list[int]:
    """Return the columns of x, y and perhaps z: by name, or else because no others could be.

    With `come_first`, as in XYZ files, any further columns of numbers are fields.
    """
    if names_axes(table.header):
        return named_columns(table.header)
    columns = [cells[:SAMPLE_ROWS] for cells in table.columns]
    numeric = [
        i
        for i, cells in enumerate(columns)
        if any(map(is_number, cells))
        and not (table.header and table.header[i].lower() in {"", *_NOT_COORDINATES})
    ]
    # A counter stands out only beside columns that hold fractions.
    fractions = any(not _is_whole(cell) for i in numeric[1:] for cell in columns[i])
    if len(numeric) > (3 if come_first else 2) and _counts_rows(columns[numeric[0]]):
        if len(numeric) == 4 and not come_first:
            return numeric[1:]
        if (len(numeric) == 3 or come_first) and fractions:
            raise ShapeError(f"the first numbers may be x or may count the rows; {_ASK_FOR_HEADER}")
    if come_first and numeric[:3] in ([0, 1, 2], [1, 2, 3]):  # perhaps after a label
        return numeric[:3]
    if len(numeric) not in (2, 3):
        raise ShapeError(f"{len(numeric)} columns hold numbers; {_ASK_FOR_HEADER}")
    first = [cells[0] for cells in columns]
    if not (table.header or come_first) and fractions and first in (["0", "1"], ["0", "1", "2"]):
        line = table.lines[0]
        raise ShapeError(f"line {line} may be a point or column numbers; {_ASK_FOR_HEADER}")
    return numeric


def _is_whole(cell: str) -> bool:
    return cell.lstrip("+-").isdecimal()


def _counts_rows(cells: Sequence[str]) -> bool:
    counters = ([str(start + i) for i in range(len(cells))] for start in (0, 1))
    return len(cells) > 1 and list(cells) in counters
