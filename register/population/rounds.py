"""Move a template to the mean of its subjects, one round of draft fits at a time.

The template only ever moves along a flow, so it stays the clean mesh that it started as. It also
takes the subjects' mean position, orientation and scale, so that none of them sets its frame.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from register.atomic import writing
from register.errors import FileError
from register.population import stored
from register.population.detail import Probes
from register.population.fitter import Fitter
from register.population.poses import mean_pose
from register.population.subjects import Subject, for_each
from register.population.template import Template, posed
from register.population.workers import Workers
from register.shapes.shape import Shape

SETTLED = 0.005  # of the size; after a round that moves less, the next would move far less still
FEWEST_ROUNDS, MOST_ROUNDS = 2, 6
QUANTUM = 2.0**-36  # sums of whole numbers do not depend on the order in which workers finish
CHECKPOINT = ".checkpoint.npz"


@dataclass(frozen=True, eq=False)
class Estimate:
    """A template, the subjects' (N, 4, 4) poses, and how far each round so far has moved it."""

    template: Template
    poses: Tensor | None = None
    moves: tuple[float, ...] = ()

    @property
    def settled(self) -> bool:
        return len(self.moves) >= FEWEST_ROUNDS and self.moves[-1] < SETTLED

    @property
    def finished(self) -> bool:
        return self.settled or len(self.moves) >= MOST_ROUNDS

    def save(self, folder: Path, stamp: str) -> None:
        entries = stored.template_entries(self.template) | {"poses": self.poses}
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        stored.write(folder / CHECKPOINT, stamp=stamp, moves=self.moves, **entries)

    def resumed(self, folder: Path, stamp: str) -> "Estimate":
        """Return what an interrupted run with this stamp has reached, or else this estimate."""

        def build(arrays: stored.Arrays) -> Estimate:
            if str(arrays["stamp"]) != stamp:
                return self
            saved = stored.template_from(arrays)
            objects = tuple(  # the fields that the fits use are not stored
                replace(ours, points=theirs.points, triangles=theirs.triangles)
                for ours, theirs in zip(self.template.objects, saved.objects, strict=True)
            )
            poses, moves = stored.numbers(arrays, "poses", -1, 4, 4), arrays["moves"].tolist()
            return Estimate(replace(saved, objects=objects), poses, tuple(moves))

        try:
            return stored.read(folder / CHECKPOINT, CHECKPOINT, build)
        except FileError:
            return self


def first_estimate(fitter: Fitter, start: Sequence[Shape]) -> Estimate:
    """Start from a subject's geometry. Its fields stay only if the fits use them."""
    used = {fitter.options.weights, *fitter.options.features}
    bare = [replace(s, fields=_among(s.fields, used), dataset=None, extras=None) for s in start]
    return Estimate(fitter.template(bare))


def _among(fields: dict[str, Any], names: set[str | None]) -> dict[str, Any]:
    return {name: values for name, values in fields.items() if name in names}


def improved(
    estimate: Estimate,
    fitter: Fitter,
    subjects: Sequence[Subject],
    team: Workers,
    tick: Callable[[], None],
) -> Estimate:
    """Fit all subjects, and shoot the template along their mean momenta."""
    template, count = estimate.template, len(subjects)
    # A search for the pose is repeated once, from a template that is nearer to every subject.
    search = estimate.poses is None or (fitter.options.any_pose and len(estimate.moves) == 1)
    known = [None] * count if search else estimate.poses.tolist()  # type: ignore[union-attr]
    probes, poses = Probes.on(template), torch.empty(2, count, 4, 4, dtype=torch.float64)
    totals = [
        torch.zeros(x.shape, dtype=torch.int64)
        for x in (template.control_points, torch.cat(probes.points))
    ]
    for index, draft in for_each(team, partial(_draft, fitter, template, probes), subjects, known):
        poses[:, index] = draft.poses
        for total, values in zip(totals, (draft.momenta, draft.gaps), strict=True):
            total += (values / QUANTUM).round().long()
        tick()
    (used, better), (momenta, gaps) = poses, (total.double() * QUANTUM / count for total in totals)

    # What the better poses take over from the deformations must not move the template as well.
    drift = mean_pose(torch.linalg.solve(used, better), template.frame).inverse()
    to_mean = template.transform(momenta)
    objects = [posed(to_mean(shape), drift) for shape in probes.closed(template, gaps)]
    centre = mean_pose(better, template.frame)
    return Estimate(
        fitter.template([posed(shape, centre) for shape in objects]),
        better @ centre.inverse(),
        (*estimate.moves, template.movement(objects)),
    )


class _Draft(NamedTuple):
    momenta: Tensor
    gaps: Tensor
    poses: Tensor  # the one that the momenta go with, and a better one


def _draft(
    fitter: Fitter,
    template: Template,
    probes: Probes,
    subject: Subject,
    known: list[list[float]] | None,
) -> _Draft:
    shapes = subject.load(template.place)
    with fitter.computing():
        pose = torch.tensor(known, dtype=torch.float64) if known else fitter.align(template, shapes)
        pair, geodesic = fitter.draft(template, shapes, pose)
        return _Draft(
            template.momenta_of(geodesic, pose),
            probes.gaps(pair, geodesic, partial=fitter.options.partial),
            torch.stack([pose, fitter.better_pose(pair, geodesic)]),
        )
