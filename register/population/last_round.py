"""The full fit of the settled template to every subject, each stored as one pair is."""

import hashlib
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from register.deformation import Transform
from register.deformation.transform import conversion
from register.errors import FileError
from register.outputs import _recorded, write_folder
from register.population import stored
from register.population.fitter import Fitter
from register.population.rounds import Estimate
from register.population.subjects import Subject, for_each
from register.population.template import Template
from register.population.workers import Workers

Figures = dict[str, Any]


class _Made(NamedTuple):
    transform: Transform
    report: dict[str, Any]
    files: dict[str, bytes]  # workers never write to the output folder


@dataclass(frozen=True)
class LastRound:
    fitter: Fitter
    estimate: Estimate
    folder: Path | None
    pictures: bool
    stamp: str  # of the study's inputs and options
    resumed: bool

    def run(
        self, team: Workers, subjects: Sequence[Subject], tick: Callable[[], None]
    ) -> list[tuple[Tensor, Figures]]:
        """Return each subject's momenta and figures. Those of an interrupted run are kept."""
        assert self.estimate.poses is not None
        template = self.estimate.template
        identity = f"{self.stamp} {self.pictures} {template.control_points.tolist()}"
        mark = hashlib.sha256(identity.encode()).hexdigest()
        kept = [self._earlier(subject, mark) for subject in subjects]
        waiting = [row for row, found in enumerate(kept) if found is None]
        for _ in range(len(subjects) - len(waiting)):
            tick()
        work = partial(_fit, self.fitter, template, mark, bool(self.folder), self.pictures)
        poses = self.estimate.poses[waiting].tolist()
        for index, made in for_each(team, work, [subjects[row] for row in waiting], poses):
            subject = subjects[waiting[index]]
            if self.folder:
                writers = {n: partial(Path.write_bytes, data=d) for n, d in made.files.items()}
                write_folder(self.folder / subject.name, writers, force=True, inputs=subject.paths)
            kept[waiting[index]] = self._essence(subject, made.transform, made.report)
            tick()
        return list(filter(None, kept))

    def _earlier(self, subject: Subject, mark: str) -> tuple[Tensor, Figures] | None:
        if not (self.folder and self.resumed):
            return None
        folder = self.folder / subject.name
        with suppress(FileError):
            report = stored.read_json(folder / "report.json")
            is_whole = all((folder / name).exists() for name in _recorded(folder))
            if is_whole and report.get("atlas") == mark:
                return self._essence(subject, Transform.load(folder / "transform.npz"), report)
        return None

    def _essence(
        self, subject: Subject, transform: Transform, report: dict[str, Any]
    ) -> tuple[Tensor, Figures]:
        (geodesic,) = transform.geodesics
        return self.estimate.template.momenta_of(geodesic, transform.alignment), {
            "name": subject.name,
            "distance_percent": 100 * report["distance"]["after"]["mean"] / report["size"],
            "scale": report["alignment"]["scale"],
            "mirrored": report["alignment"]["mirrored"],
            "jacobian_min": report["jacobian"]["min"],
            "time_steps": geodesic.steps,
            "frame": transform.target_frame,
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
    to_own_frame = conversion(template.anatomical_frame, shapes[0].frame)
    with fitter.computing():
        result = fitter.final(template, shapes, to_own_frame @ to_own_frame.new_tensor(pose))
    result = subject.credited(result, "register atlas, with the settings in ../atlas.json")
    result.report["atlas"] = mark
    with tempfile.TemporaryDirectory(prefix="register-") as scratch:
        if saving:
            result.save(scratch, pictures=pictures)
        files = {name: Path(scratch, name).read_bytes() for name in _recorded(Path(scratch))}
    return _Made(result.transform, result.report, files)
