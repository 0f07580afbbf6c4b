"""One object's share of the objective during one stage."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from register.fitting.coverage import coverage
from register.fitting.schedule import Stage
from register.fitting.stretch import Stretch
from register.fitting.tracers import Tracers
from register.losses import Term
from register.losses.matching import Level, Samples
from register.shapes.curvature import bending
from register.shapes.remoteness import remoteness
from register.shapes.sampling import Pooling
from register.shapes.support import Support

Clues = list[Tensor | None]  # the source's and the target's
PATCH_RADIUS = 0.7  # over the stage's final blur


class Part:
    """Samples of one source object and of its target, with the data term and stretch on them."""

    def __init__(
        self,
        undeformed: Support,
        start: Support,
        target: Support,
        target_landmarks: Tensor | None,
        loss: Term,
        stage: Stage,
        device: torch.device,
    ) -> None:
        radius, self.stage = PATCH_RADIUS * stage.blur, stage
        self.pooling = Pooling.of(undeformed, radius, stage.most_samples)
        self.rest = self.pooling.measure(undeformed).to(device)
        self.stretch = Stretch(self.rest)
        self.tracers = Tracers(start, self.pooling, loss.oriented)
        if loss.oriented:  # such a loss weighs by the present area, not the first
            areas = self.pooling.total(start.masses * start.areas / undeformed.areas)
            self.rest = replace(self.rest, weights=(areas / areas.sum()).to(device))

        patches = Pooling.of(target, radius, stage.most_samples)
        goal = replace(patches.measure(target), landmarks=target_landmarks).to(device)
        outward = start.outward and target.outward
        bends: Clues = [None, None]
        if stage.bending and outward:
            bends = [bending(side, stage.blur) for side in (self.rest, goal)]
        remote: Clues = [None, None]
        if stage.remoteness and outward:
            remote = _remoteness((undeformed, self.pooling), (target, patches), device=device)
        self.source = Samples(self.rest, self.pooling, lambda: start, outward, bends[0], remote[0])
        self.target = Samples(goal, patches, lambda: target, outward, bends[1], remote[1])
        self.matcher = loss.matcher()

    def match(
        self,
        tracers: Tensor,
        landmarks: Tensor | None,
        support: Callable[[], Support],
        level: Level,
    ) -> Callable[[Tensor, Tensor | None], Tensor]:
        """Return the cost of moving the tracers and landmarks on from where they are."""
        stretch, rotations = self.stretch.about(tracers[: self.pooling.count])
        template = replace(self.rest, landmarks=landmarks)
        if template.directions is not None:
            turned = (rotations * template.directions.T.contiguous()).sum(1)
            template = replace(template, directions=turned.T.contiguous())
        measure = self.tracers.measure(tracers, template)
        if self.stage.partial:
            covered = coverage(measure, self.target.support(), level.blur, self.target.outward)
            weights = template.weights * covered
            template = replace(template, weights=weights / weights.sum())
            measure = self.tracers.measure(tracers, template)
            support = partial(_weighted, support, covered.cpu()[self.pooling.labels])
        source = replace(self.source, measure=measure, support=support)
        data = self.matcher(source, self.target, level)

        def cost(tracers: Tensor, landmarks: Tensor | None) -> Tensor:
            measure = self.tracers.measure(tracers, replace(template, landmarks=landmarks))
            if not self.stage.stretch:
                return data(measure)
            return data(measure) + self.stage.stretch * level.blur**2 * stretch(measure.points)

        return cost


def _weighted(support: Callable[[], Support], factors: Tensor) -> Support:
    whole = support()
    return replace(whole, masses=whole.masses * factors)


def _remoteness(*sides: tuple[Support, Pooling], device: torch.device) -> Clues:
    """Pool each side's remoteness, if both have one."""
    pooled: Clues = []
    for support, pooling in sides:
        if (values := remoteness(support)) is None:
            return [None, None]
        pooled.append((pooling.total(values) / pooling.total(torch.ones_like(values))).to(device))
    return pooled
