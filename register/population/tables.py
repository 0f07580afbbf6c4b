"""Write tables that R, pandas and spreadsheets all open safely."""

import csv
import os
from collections.abc import Iterable, Sequence
from typing import Any

from register.atomic import replacing
from register.io.table import _escaped
from register.io.table_numbers import is_number


def write_table(
    path: str | os.PathLike[str], header: Sequence[str], rows: Iterable[Iterable[Any]]
) -> None:
    """Write a CSV file, whole or not at all. Text cannot run as a formula; None is left empty."""
    with (
        replacing(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        for row in (header, *rows):
            writer.writerow(map(_harmless, row))


def _harmless(cell: Any) -> Any:
    return _escaped(cell) if isinstance(cell, str) and not is_number(cell) else cell
