"""The index page of a batch: a line for each pair, with a link to its own page."""

from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple
from urllib.parse import quote

from register.view.page import Html, document, key_figures, section, table, tag, text, verdict

HEADER = ("pair", "status", "mean distance, % of size", "least Jacobian", "message")


class Line(NamedTuple):
    name: str
    link: str | None  # a relative path
    status: str  # ok, warning, failed or pending
    distance: float | None
    jacobian: float | None
    message: str


def index_page(title: str, lines: Sequence[Line], table_file: str) -> str:
    """Return the page, with the lines in the order given."""
    counts = Counter(line.status for line in lines)
    distances = [line.distance for line in lines if line.distance is not None]
    doubtful = len(lines) - counts["ok"]
    figures: list[tuple[str, object, object]] = [
        ("Fitted", len(distances), f"of {len(lines)}, {counts['pending']} pending"),
        ("With warnings", counts["warning"], "open each to see why"),
        ("Failed", counts["failed"], "no result was written"),
    ]
    if distances:
        worst = f"of size; the worst is {text(max(distances))}%"
        figures.append(("Median distance", f"{text(median(distances))}%", worst))
    return document(
        title,
        tag(
            "header",
            tag("h1", title),
            verdict(f"{doubtful} to check" if doubtful else "No warnings", good=not doubtful),
        ),
        key_figures(figures),
        section(
            "Worst first",
            tag("p", "All figures are in ", _link(table_file, table_file), ".", class_="note"),
            table(HEADER, map(_cells, lines)),
        ),
    )


def _cells(line: Line) -> tuple[object, ...]:
    name = _link(line.name, line.link) if line.link else line.name
    status = verdict(line.status, good=line.status == "ok")
    return name, status, line.distance, line.jacobian, line.message


def _link(words: str, path: str) -> Html:
    return tag("a", words, href=quote(path, errors="surrogateescape"))
