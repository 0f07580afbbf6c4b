"""The fitting loop that every model and loss shares: match, take a few steps, match again."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import torch
from torch import Tensor

from register import engine
from register.deformation import Geodesic
from register.errors import OptionError
from register.fitting.pair import Pair
from register.fitting.part import Part
from register.fitting.scene import Scene
from register.fitting.schedule import FIRST_BLUR, Schedule, Stage, blurs_within
from register.fitting.time_steps import stable
from register.lbfgs import LBFGS, Evaluation
from register.losses import Term
from register.losses.matching import Level
from register.shapes.sampling import farthest_points
from register.shapes.support import Support

RIDGE = 2e-4
MEMORY = 10


@dataclass(frozen=True)
class StageRecord:
    stage: Stage
    level: Level  # of the last matching
    geodesic: Geodesic
    samples: int
    moves: list[float]  # the RMS distance that the samples went after each matching


def fit_stages(
    pair: Pair, loss: Term, schedule: Schedule, device: torch.device, tick: Callable[[int], None]
) -> list[StageRecord]:
    """Run the schedule, calling `tick` with the stage's index after each matching."""
    scene = pair.source
    records: list[StageRecord] = []
    for index, stage in enumerate(schedule):
        if records and not stage.continues:
            scene = scene.after(records[-1].geodesic)
        resumed = records[-1].geodesic if stage.continues else None
        fit = _StageFit(pair, scene, loss, stage, resumed, device)
        moves = []
        for blur in blurs_within(stage, schedule[index - 1].blur if index else FIRST_BLUR):
            level = Level(
                blur=blur,
                reach=stage.reach * blur,
                coarsening=blur / schedule[-1].blur,
                size=pair.frame.size,
                sliding=stage.sliding,
                emphasis=stage.emphasis,
                overshoot=stage.overshoot,
                exact=stage.exact,
                plain=stage.plain,
            )
            moves.append(fit.match_and_descend(level))
            tick(index)
        samples = sum(part.pooling.count for part in fit.parts)
        geodesic = stable(fit.geodesic, everywhere=True)
        records.append(StageRecord(stage, level, geodesic, samples, moves))
    return records


class _StageFit:
    """The momenta of one geodesic, on their way to the target at one scale."""

    def __init__(
        self,
        pair: Pair,
        start: Scene,
        loss: Term,
        stage: Stage,
        resumed: Geodesic | None,
        device: torch.device,
    ) -> None:
        self.stage, self.start = stage, start
        objects = zip(pair.source.objects, start.objects, pair.target.objects, strict=True)
        self.parts = [Part(*o, pair.target.landmarks, loss, stage, device) for o in objects]
        groups = [part.tracers.points for part in self.parts]
        groups += [] if start.landmarks is None else [start.landmarks]
        self.counts = [len(group) for group in groups]
        self.origins = torch.cat(groups).to(device)

        self.geodesic = resumed or self._at_rest()
        self.moved = self.geodesic.flow(self.origins).push(self.origins)
        self.precondition = _preconditioner(self.geodesic)
        self.optimiser = LBFGS(MEMORY)

    def match_and_descend(self, level: Level) -> float:
        """Refresh the local models, take the stage's steps on them, and say how far that went."""
        objective = self._objective(level)
        current = objective(self.geodesic.momenta.flatten())
        if not (math.isfinite(current.value) and current.gradient.isfinite().all()):
            raise OptionError("the loss or its gradient is not finite on these shapes")
        for _ in range(self.stage.iterations):
            if (better := self.optimiser.step(objective, current, self.precondition)) is None:
                break
            current = better
        momenta = current.point.view_as(self.geodesic.momenta)
        self.geodesic = stable(replace(self.geodesic, momenta=momenta))
        before, self.moved = self.moved, current.extra
        return float((self.moved - before).square().sum(1).mean().sqrt())

    def _objective(self, level: Level) -> Callable[[Tensor], Evaluation]:
        scene = cache(lambda: self.start.after(self.geodesic))

        def support(index: int) -> Support:
            return scene().objects[index]

        tracers, landmarks = self._split(self.moved)
        costs = [
            part.match(tracers[index], landmarks, partial(support, index), level)
            for index, part in enumerate(self.parts)
        ]

        @torch.enable_grad()
        def evaluate(flat: Tensor) -> Evaluation:
            momenta = flat.detach().view_as(self.geodesic.momenta).requires_grad_()
            geodesic = replace(self.geodesic, momenta=momenta)
            moved = geodesic.flow(self.origins).push(self.origins)
            tracers, landmarks = self._split(moved)
            value = self.stage.energy * level.blur**2 * geodesic.energy
            for share, cost, points in zip(self.start.shares, costs, tracers, strict=True):
                value = value + share * cost(points, landmarks)
            (gradient,) = torch.autograd.grad(value, momenta)
            return Evaluation(flat, value.item(), gradient.flatten(), moved.detach())

        return evaluate

    def _split(self, moved: Tensor) -> tuple[list[Tensor], Tensor | None]:
        """Return each object's tracers, and the landmarks."""
        groups = list(moved.split(self.counts))
        return (groups, None) if self.start.landmarks is None else (groups[:-1], groups[-1])

    def _at_rest(self) -> Geodesic:
        stage, places = self.stage, self.origins
        if stage.on_vertices:
            places = torch.cat([places, self.start.measure.points.to(places)])
        q = places[
            farthest_points(places, stage.spacing * stage.widths[-1], stage.most_controls)[0]
        ]
        return Geodesic(q, torch.zeros_like(q), stage.widths, stage.weights, stage.fewest_steps)


def _preconditioner(geodesic: Geodesic) -> Callable[[Tensor], Tensor]:
    """Return K⁻¹, which turns a gradient in the momenta into a smooth velocity field.

    It is scaled so that a pull on the whole shape is met in one step.
    """
    matrix = engine.kernel_matrix(geodesic.kernel, geodesic.control_points.double())
    matrix.diagonal().add_(RIDGE)
    inverse = (torch.cholesky_inverse(torch.linalg.cholesky(matrix)) / matrix.mean()).float()
    return lambda gradient: (inverse @ gradient.view(len(inverse), -1)).flatten()
