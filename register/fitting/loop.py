"""The fitting loop that every model and loss shares: match, take a few steps, match again."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import torch
from torch import Tensor

from register import engine
from register.deformation import Flow, Geodesic, hamiltonian, shoot
from register.errors import OptionError
from register.fitting.pair import Pair
from register.fitting.part import Part
from register.fitting.scene import Scene
from register.fitting.schedule import FIRST_BLUR, Schedule, Stage, blurs_within
from register.fitting.subspace import Subspace
from register.fitting.time_steps import stable
from register.lbfgs import LBFGS, Evaluation
from register.losses import Term
from register.losses.matching import Level
from register.shapes.sampling import farthest_points
from register.shapes.support import Support

RIDGE = 2e-4
MEMORY = 10
NEGLIGIBLE = 1e-4  # of the kernel's peak, while descending; the result is integrated in full


@dataclass(frozen=True)
class StageRecord:
    stage: Stage
    level: Level  # of the last matching
    geodesic: Geodesic
    samples: int
    moves: list[float]  # the RMS distance that the samples went after each matching


def fit_stages(
    pair: Pair,
    loss: Term,
    schedule: Schedule,
    device: torch.device,
    tick: Callable[[int], None] = lambda _: None,
    start: Geodesic | None = None,
    subspace: Subspace | None = None,
) -> list[StageRecord]:
    """Run the schedule, calling `tick` with the stage's index after each matching.

    A schedule of one geodesic may be given that geodesic's `start`, and a `subspace` to stay in.
    """
    scene = pair.source
    records: list[StageRecord] = []
    for index, stage in enumerate(schedule):
        if records and not stage.continues:
            scene = scene.after(records[-1].geodesic)
        if records:
            start = records[-1].geodesic if stage.continues else None
        fit = _StageFit(pair, scene, loss, stage, start, subspace, device)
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


class _Shot(NamedTuple):
    """Momenta and what follows from them, with the graph, which the next matching uses again."""

    momenta: Tensor
    flow: Flow
    moved: Tensor
    energy: Tensor


class _StageFit:
    """The momenta of one geodesic, on their way to the target at one scale."""

    def __init__(
        self,
        pair: Pair,
        scene: Scene,
        loss: Term,
        stage: Stage,
        start: Geodesic | None,
        subspace: Subspace | None,
        device: torch.device,
    ) -> None:
        self.stage, self.scene, self.subspace = stage, scene, subspace
        objects = zip(pair.source.objects, scene.objects, pair.target.objects, strict=True)
        self.parts = [Part(*o, pair.target.landmarks, loss, stage, device) for o in objects]
        groups = [part.tracers.points for part in self.parts]
        groups += [] if scene.landmarks is None else [scene.landmarks]
        self.counts = [len(group) for group in groups]
        self.origins = torch.cat(groups).to(device)

        self.geodesic = start or at_rest(stage, scene, self.origins)
        self.kernel = self.geodesic.kernel._replace(negligible=NEGLIGIBLE)
        self.shot = self._shoot(self.geodesic.momenta.flatten())
        self.precondition = subspace.precondition if subspace else _preconditioner(self.geodesic)
        self.optimiser = LBFGS(MEMORY)

    def match_and_descend(self, level: Level) -> float:
        """Refresh the local models, take the stage's steps on them, and say how far that went."""
        evaluate = self._objective(level)
        current = evaluate(self.shot)
        if not (math.isfinite(current.value) and current.gradient.isfinite().all()):
            raise OptionError("the loss or its gradient is not finite on these shapes")
        for _ in range(self.stage.iterations):
            better = self.optimiser.step(
                lambda flat: evaluate(self._shoot(flat)), current, self.precondition
            )
            if better is None:
                break
            current = better
        before, self.shot = self.shot, current.extra
        reached = replace(self.geodesic, momenta=self.shot.momenta.detach())
        self.geodesic = stable(reached, flow=self.shot.flow)
        if self.geodesic is not reached:
            self.shot = self._shoot(self.geodesic.momenta.flatten())
        return float((self.shot.moved - before.moved).norm()) / len(self.origins) ** 0.5

    @torch.enable_grad()
    def _shoot(self, flat: Tensor) -> _Shot:
        q, subspace = self.geodesic.control_points, self.subspace
        p = (subspace.confine(flat) if subspace else flat).detach().view_as(q).requires_grad_()
        flow = shoot(self.kernel, q, p, self.geodesic.steps)
        moved = flow.push(self.origins)
        return _Shot(
            p, flow, moved, subspace.energy(p) if subspace else hamiltonian(self.kernel, q, p)
        )

    def _objective(self, level: Level) -> Callable[[_Shot], Evaluation]:
        scene = cache(lambda: self.scene.after(self.geodesic))

        def support(index: int) -> Support:
            return scene().objects[index]

        tracers, landmarks = self._split(self.shot.moved.detach())
        costs = [
            part.match(tracers[index], landmarks, partial(support, index), level)
            for index, part in enumerate(self.parts)
        ]

        @torch.enable_grad()
        def evaluate(shot: _Shot) -> Evaluation:
            tracers, landmarks = self._split(shot.moved)
            value = self.stage.energy * level.blur**2 * shot.energy
            for share, cost, points in zip(self.scene.shares, costs, tracers, strict=True):
                value = value + share * cost(points, landmarks)
            (gradient,) = torch.autograd.grad(value, shot.momenta, retain_graph=True)
            return Evaluation(
                shot.momenta.detach().flatten(), value.item(), gradient.flatten(), shot
            )

        return evaluate

    def _split(self, moved: Tensor) -> tuple[list[Tensor], Tensor | None]:
        """Return each object's tracers, and the landmarks."""
        groups = list(moved.split(self.counts)) if len(self.counts) > 1 else [moved]
        return (groups, None) if self.scene.landmarks is None else (groups[:-1], groups[-1])


def at_rest(stage: Stage, scene: Scene, places: Tensor) -> Geodesic:
    """Spread the stage's control points over the places, and perhaps the scene's vertices."""
    if stage.on_vertices:
        places = torch.cat([places, scene.measure.points.to(places)])
    q = places[farthest_points(places, stage.spacing * stage.widths[-1], stage.most_controls)[0]]
    return Geodesic(q, torch.zeros_like(q), stage.widths, stage.weights, stage.fewest_steps)


def _preconditioner(geodesic: Geodesic) -> Callable[[Tensor], Tensor]:
    """Return K⁻¹, which turns a gradient in the momenta into a smooth velocity field.

    It is scaled so that a pull on the whole shape is met in one step.
    """
    matrix = engine.kernel_matrix(geodesic.kernel, geodesic.control_points)
    matrix.clamp_(min=1e-9).diagonal().add_(RIDGE)  # subnormal numbers would slow the factoring
    lower, mean = torch.linalg.cholesky(matrix), matrix.mean()

    def precondition(gradient: Tensor) -> Tensor:
        half = torch.linalg.solve_triangular(lower, gradient.view(len(lower), -1), upper=False)
        return torch.linalg.solve_triangular(lower.T, half, upper=True).flatten() / mean

    return precondition
