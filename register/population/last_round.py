"""The full fit of the settled template to every subject, each stored as one pair is."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from register.deformation import Transform
from register.errors import FileError
from register.outputs import recorded
from register.population import folders, stored
from register.population.atlases import HEAD
from register.population.fitter import Fitter
from register.population.rounds import Estimate
from register.population.subjects import Subject, for_each
from register.population.summary import FIGURES
from register.population.template import Place, Template
from register.population.workers import Workers

Figures = dict[str, Any]
SHARED_FIGURES = "distance_percent", "scale", "mirrored", "jacobian_min"  # with a batch


class _Made(NamedTuple):
    transform: Transform
    report: dict[str, Any]
    files: dict[str, bytes]


@dataclass(frozen=True)
class LastRound:
    fitter: Fitter
    estimate: Estimate
    folder: Path | None
    pictures: bool
    stamp: str  # of the study's inputs and options
    resumed: bool

    @cached_property
    def mark(self) -> str:
        """What tells this round's reports from those of any other atlas."""
        identity = f"{self.stamp} {self.pictures} {self.estimate.template.control_points.tolist()}"
        return hashlib.sha256(identity.encode()).hexdigest()

    def discard_earlier_atlas(self, inputs: list[Path]) -> None:
        """None of its shapes would correspond to the new ones, so none may stay among them."""
        if not self.folder:
            return
        at_risk = folders.inside(self.folder, inputs)
        if next(iter(recorded(self.folder)), None) == HEAD:
            folders.discard(self.folder, at_risk)
        for path in list(self.folder.glob("*/report.json")):
            with suppress(FileError):
                if stored.read_json(path).get("atlas", self.mark) != self.mark:
                    folders.discard(path.parent, at_risk)

    def run(
        self, team: Workers, subjects: Sequence[Subject], tick: Callable[[], None]
    ) -> list[tuple[Tensor, Figures]]:
        """Return each subject's momenta and figures. Those of an interrupted run are kept."""
        assert self.estimate.poses is not None
        template = self.estimate.template
        kept = [self._earlier(subject) for subject in subjects]
        waiting = [row for row, found in enumerate(kept) if found is None]
        for _ in range(len(subjects) - len(waiting)):
            tick()
        work = partial(_fit, self.fitter, template, self.mark, bool(self.folder), self.pictures)
        poses = self.estimate.poses[waiting].tolist()
        for index, made in for_each(team, work, [subjects[row] for row in waiting], poses):
            subject = subjects[waiting[index]]
            if self.folder:
                folders.put(self.folder / subject.name, made.files, subject.paths)
            kept[waiting[index]] = self._essence(subject, made.transform, made.report)
            tick()
        return list(filter(None, kept))

    def _earlier(self, subject: Subject) -> tuple[Tensor, Figures] | None:
        if not (self.folder and self.resumed):
            return None
        folder = self.folder / subject.name
        with suppress(FileError):
            report = stored.read_json(folder / "report.json")
            names = recorded(folder)
            is_whole = all((folder / name).exists() for name in names)
            is_whole = is_whole and not folders.edited(folder, names)
            if is_whole and report.get("atlas") == self.mark:
                return self._essence(subject, Transform.load(folder / "transform.npz"), report)
        return None

    def _essence(
        self, subject: Subject, transform: Transform, report: dict[str, Any]
    ) -> tuple[Tensor, Figures]:
        (geodesic,) = transform.geodesics
        return self.estimate.template.momenta_of(geodesic, transform.alignment), {
            "name": subject.name,
            **{name: FIGURES[name](report) for name in SHARED_FIGURES},
            "time_steps": geodesic.steps,
            "frame": transform.target_frame,
            "origin": transform.target_origin,
            "warnings": " ".join(report["warnings"]),
        }


def _fit(
    fitter: Fitter,
    template: Template,
    mark: str,
    saving: bool,
    pictures: bool,
    subject: Subject,
    pose: list[list[float]],
) -> _Made:
    shapes = subject.load()
    to_own_frame = template.place.to(Place.of(*shapes))
    with fitter.computing():
        result = fitter.final(template, shapes, to_own_frame @ to_own_frame.new_tensor(pose))
    result = subject.credited(result, "register atlas, with the settings in ../atlas.json")
    result.report["atlas"] = mark
    files = folders.files_of(result, pictures=pictures) if saving else {}
    return _Made(result.transform, result.report, files)
