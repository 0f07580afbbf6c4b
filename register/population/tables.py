"""Read tables as spreadsheets save them, and write ones that are safe to open in any program."""

import csv
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from register.atomic import replacing
from register.errors import FileError, ShapeError
from register.io.table import escaped
from register.io.table_numbers import is_number


@contextmanager
def lines_of(path: str | os.PathLike[str]) -> Iterator[list[str]]:
    """Provide a table's lines, and name the file in any error about them."""
    try:
        yield [line + "\n" for line in Path(path).read_text(encoding="utf-8-sig").split("\n")]
    except UnicodeDecodeError:
        raise FileError(f"{path}: this is not UTF-8 text; save the table as CSV UTF-8") from None
    except (ShapeError, csv.Error) as error:
        raise FileError(f"{path}: {error}") from error
    except OSError as error:
        raise FileError(f"{path}: cannot be read: {error.strerror or error}") from error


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
    return escaped(cell) if isinstance(cell, str) and not is_number(cell) else cell
