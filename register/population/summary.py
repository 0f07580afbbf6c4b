"""How each pair of a batch went: as an object, in `summary.csv` and on the index page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from register.atomic import recover, writing
from register.io.columns import unused_name
from register.outputs import check_writable, write_folder
from register.population import resuming
from register.population.folders import Writers, edited, text_writer
from register.population.jobs import Job, label
from register.population.tables import write_table
from register.view.index import Line, index_page

TABLE, PAGE = FILES = "summary.csv", "index.html"
WORST_FIRST = ("failed", "pending", "warning", "ok")

FIGURES: dict[str, Callable[[dict[str, Any]], Any]] = {
    "distance_percent": lambda report: 100 * report["distance"]["after"]["mean"] / report["size"],
    "distance_mean": lambda report: report["distance"]["after"]["mean"],
    "distance_p95": lambda report: report["distance"]["after"]["p95"],
    "distance_max": lambda report: report["distance"]["after"]["max"],
    "distance_before": lambda report: report["distance"]["before"]["mean"],
    "size": lambda report: report["size"],
    "scale": lambda report: report["alignment"]["scale"],
    "mirrored": lambda report: report["alignment"]["mirrored"],
    "path_length": lambda report: report["path_length"],
    "jacobian_min": lambda report: report["jacobian"]["min"],
    "jacobian_max": lambda report: report["jacobian"]["max"],
    "flipped_faces": lambda report: report["flipped_faces"],
    "inverse_error": lambda report: report["inverse_error"],
    "converged": lambda report: report["converged"],
    "seconds": lambda report: report["seconds"]["fit"],
}


@dataclass(frozen=True)
class Outcome:
    """How one pair went.

    Attributes
    ----------
    folder : where its results are
    report : the figures of its `report.json`, if it was fitted
    error : why it failed, if it did
    reused : whether an earlier run fitted it
    """

    job: Job = field(repr=False)
    folder: Path
    report: dict[str, Any] | None = field(default=None, repr=False)
    error: str | None = None
    reused: bool = False

    @property
    def name(self) -> str:
        return self.job.name

    @property
    def status(self) -> Literal["ok", "warning", "failed", "pending"]:
        if self.report is None:
            return "pending" if self.error is None else "failed"
        return "warning" if self.report["warnings"] else "ok"

    @property
    def message(self) -> str:
        return " ".join(self.report["warnings"]) if self.report else self.error or ""

    @property
    def row(self) -> dict[str, Any]:
        """Its row of `summary.csv`, by column."""
        row: dict[str, Any] = {
            "name": self.name,
            "status": self.status,
            **{name: self.report and figure(self.report) for name, figure in FIGURES.items()},
            "source": label(self.job.source),
            "target": label(self.job.target),
            "message": self.message,
        }
        for column, note in self.job.notes.items():
            row[unused_name(column, row)] = note
        return row


def check(folder: Path, *, force: bool, inputs: list[Path]) -> None:
    """Make sure that writing the summary will lose nothing, such as notes added to it."""
    recover(folder)
    check_writable([folder / name for name in FILES], force=True, inputs=inputs)
    for name in [] if force else edited(folder, FILES):
        raise resuming.not_from_batch(folder / name)


def remove(folder: Path) -> None:
    for name in FILES:
        with writing(folder / name):
            (folder / name).unlink(missing_ok=True)


def write(folder: Path, outcomes: Sequence[Outcome]) -> None:
    rows = [outcome.row for outcome in outcomes]
    lines = sorted(map(_line, outcomes), key=_rank)
    page = index_page(f"Batch: {folder.resolve().name}", lines, TABLE)
    writers: Writers = {
        TABLE: lambda path: write_table(path, list(rows[0]), (row.values() for row in rows)),
        PAGE: text_writer(page),
    }
    write_folder(folder, writers, force=True)


def _line(outcome: Outcome) -> Line:
    shown = "report.html" if (outcome.folder / "report.html").is_file() else "report.json"
    link = f"{outcome.name}/{shown}" if outcome.report else None
    distance, jacobian = map(outcome.row.get, ("distance_percent", "jacobian_min"))
    return Line(outcome.name, link, outcome.status, distance, jacobian, outcome.message)


def _rank(line: Line) -> tuple[int, float]:
    return WORST_FIRST.index(line.status), -(line.distance or 0)
