"""Read the pairs of a batch from a table, as spreadsheets save it."""

import re
from collections import Counter
from pathlib import Path

from register.errors import ShapeError
from register.io.table_layout import Row, split_rows
from register.population.jobs import Job, names_for
from register.population.tables import lines_of

PAIR = ("source", "target")
LANDMARKS = ("source_landmarks", "target_landmarks")
KNOWN = (*PAIR, *LANDMARKS, "name")


def read_manifest(path: Path) -> list[Job]:
    """Return a job for each row. Relative paths start from the manifest's folder."""
    with lines_of(path) as lines:
        header, rows = _table(lines)
        records = [_record(header, row) for row in rows]

    def located(cell: str) -> Path:
        return path.parent / Path(cell.replace("\\", "/")).expanduser()

    sources, targets = ([located(record[side]) for record in records] for side in PAIR)
    names = _default_names(sources, targets, [record.get("name", "") for record in records])
    return [
        Job(
            name,
            source,
            target,
            landmarks=tuple(located(record[side]) for side in LANDMARKS if record.get(side)),
            notes={column: cell for column, cell in record.items() if column not in KNOWN},
        )
        for name, source, target, record in zip(names, sources, targets, records, strict=True)
    ]


def _table(lines: list[str]) -> tuple[list[str], list[Row]]:
    """Return the header, and the rows below it. The separator is the one that reveals a header."""
    for separator in "\t;|,":
        rows = split_rows(lines, separator)
        header = next(filter(_is_header, rows), None)
        if header:
            break
    else:
        raise ShapeError("a manifest needs a header with the columns source and target")
    columns = list(map(_column, header.cells))
    for column in filter(None, columns):
        if columns.count(column) > 1:
            raise ShapeError(f"line {header.line}: two columns are named {column!r}")
    below = [row for row in rows if not _is_header(row) and not _is_comment(row)]
    if not below:
        raise ShapeError("there are no pairs below the header")
    return columns, below


def _column(heading: str) -> str:
    plain = re.sub(r"[\s_-]+", "_", heading.lower())
    return plain if plain in KNOWN else heading


def _is_header(row: Row) -> bool:
    return set(PAIR) <= set(map(_column, row.cells))


def _is_comment(row: Row) -> bool:
    """Tell a comment from a pair with a name such as "#12"."""
    return row.cells[0].startswith("# " if len(row.cells) > 1 else "#")


def _record(header: list[str], row: Row) -> dict[str, str]:
    if len(row.cells) > len(header):
        counts = f"{len(row.cells)} values, but the header names {len(header)}"
        raise ShapeError(f"line {row.line} has {counts}; quote any that hold the separator")
    cells = row.cells + [""] * (len(header) - len(row.cells))
    record = {column: cell for column, cell in zip(header, cells, strict=True) if column}
    needed = PAIR + LANDMARKS if any(map(record.get, LANDMARKS)) else PAIR
    for column in needed:
        if not record.get(column):
            raise ShapeError(f"line {row.line} has no {column}")
    return record


def _default_names(sources: list[Path], targets: list[Path], given: list[str]) -> list[str]:
    """Name each unnamed pair after its target or, if that recurs, after both its shapes."""
    unnamed = [index for index, name in enumerate(given) if not name]
    starts, ends = (names_for([side[index] for index in unnamed]) for side in (sources, targets))
    counts = Counter(ends)
    names = list(given)
    for index, start, end in zip(unnamed, starts, ends, strict=True):
        names[index] = end if counts[end] == 1 else f"{start}_to_{end}"
    return names
