"""Fit a template to one subject, by the code that fits a single pair."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from register.deformation import Geodesic
from register.engine import engine_threads
from register.errors import OptionError
from register.fitting import Options, Result
from register.fitting.api import paired_landmarks
from register.fitting.checks import check_kinds, stated_frame
from register.fitting.loop import StageRecord, at_rest, fit_stages
from register.fitting.options import parsed, torch_device
from register.fitting.pair import Pair, candidate_pairs, placed_pair
from register.fitting.pipeline import finished
from register.fitting.plan import plan
from register.fitting.report import describe
from register.fitting.schedule import Schedule
from register.fitting.trial import best_of
from register.losses import Loss, Term
from register.population.poses import carried, removable_part
from register.population.template import FEWEST_STEPS, Place, Template
from register.shapes.measure import Measure
from register.shapes.sampling import spread_over
from register.shapes.shape import Shape

Objects = Sequence[Shape]
# A pair's weight on the energy fades with the blur. Momenta then chase the noise of the meshes,
# which hardly moves a vertex but is large in the kernel's metric, and would swamp faint modes.
LEAST_ENERGY = 1e-4
PROCRUSTES_POINTS = 5000


@dataclass(frozen=True)
class Fitter:
    """A loss and the options of a pair, applied to a template and subjects in given poses."""

    loss: Term
    options: Options

    @classmethod
    def of(cls, loss: str | Loss, keywords: dict[str, Any]) -> "Fitter":
        term, options = parsed(loss, {"model": "geodesic", **keywords})
        if options.model == "stages":
            raise OptionError("statistics need one geodesic: use the geodesic or textbook model")
        return cls(term, options)

    @property
    def device(self) -> torch.device:
        return torch_device(self.options.device)

    @contextmanager
    def computing(self) -> Iterator[None]:
        with engine_threads(self.options.threads), torch.inference_mode(False), torch.no_grad():
            yield

    def template(self, objects: Objects) -> Template:
        """Give objects the kernel and the control points that a fit onto their like would have."""
        unmoved = replace(self.options, align="none", any_pose=False, allow_mirror=False)
        (pair,) = candidate_pairs(objects, objects, None, unmoved)
        stage = plan(pair, self.loss, self.options)[0]
        rest = at_rest(stage, pair.source, pair.source.measure.points[:0])
        q = rest.control_points.double()
        return Template(tuple(objects), pair.frame, q, rest.widths, rest.weights)

    def align(self, template: Template, subject: Objects) -> Tensor:
        """Return the pose that a fit of the pair would start from."""
        place = template.place
        converted = [shape.in_frame(place.frame).from_origin(place.origin) for shape in subject]
        marks = self._marks(template, converted)
        candidates = candidate_pairs(template.objects, converted, marks, self.options)
        best = best_of(candidates, self.loss, self.options, self.device)
        return place.to(Place.of(*subject)) @ best.alignment

    def pair(self, template: Template, subject: Objects, pose: Tensor) -> Pair:
        marks, frame = self._marks(template, subject), carried(template.frame, pose)
        return placed_pair(template.objects, subject, marks, self.options, pose, frame)

    def schedule(self, template: Template, pair: Pair, *, draft: bool = False) -> Schedule:
        options = replace(self.options, quality="draft") if draft else self.options
        shared: dict[str, Any] = {"widths": template.widths, "weights": template.weights}
        stages = plan(pair, self.loss, replace(options, kernel_width=None))
        least = 0.0 if stages[0].plain else LEAST_ENERGY * options.stiffness
        return [
            replace(s, fewest_steps=FEWEST_STEPS, energy=max(s.energy, least / s.blur**2), **shared)
            for s in stages
        ]

    def draft(self, template: Template, subject: Objects, pose: Tensor) -> tuple[Pair, Geodesic]:
        pair = self.pair(template, subject, pose)
        return pair, self._from_rest(template, pair, draft=True)[-1].geodesic

    def final(self, template: Template, subject: Objects, pose: Tensor) -> Result:
        started, pair = time.perf_counter(), self.pair(template, subject, pose)
        return self.result(template, subject, pair, self._from_rest(template, pair), started)

    def result(
        self,
        template: Template,
        subject: Objects,
        pair: Pair,
        records: list[StageRecord],
        started: float,
    ) -> Result:
        sources, targets = list(template.objects), list(subject)
        ours, theirs = stated_frame(*sources, *targets), stated_frame(*targets, *sources)
        frames = (ours, theirs) if ours and theirs else None
        fitted = finished(pair, self.loss, self.options, records, sources, targets, started, frames)
        report, shapes = describe(fitted)
        report["frames"] = dict(zip(("source", "target"), frames or (None, None), strict=True))
        origins = template.place.origin, Place.of(*targets).origin
        shapes = [replace(shape, origin=origins[1]) for shape in shapes]
        transform = replace(fitted.transform, origins=origins)
        return Result(one_or_all(shapes), transform, report, shapes, fitted)

    def better_pose(self, pair: Pair, geodesic: Geodesic, base: Geodesic | None = None) -> Tensor:
        """Fold into the alignment what it could do of the way from `base`'s end to `geodesic`'s."""
        source = pair.source.measure
        chosen = spread_over(len(source.points), PROCRUSTES_POINTS)
        points = source.points[chosen].to(self.device)
        after = geodesic.flow(points).push(points).cpu()
        before = (base.flow(points).push(points) if base else points).cpu()
        measure = Measure(before, source.weights[chosen])
        return removable_part(measure, after, pair.frame, self.options) @ pair.alignment

    def geodesic(self, template: Template, momenta: Tensor, pair: Pair) -> Geodesic:
        """Return the geodesic of the template's momenta in the pair's frame, on the device."""
        geodesic = template.geodesic(momenta, pair.alignment)
        q, p = (array.to(self.device) for array in (geodesic.control_points, geodesic.momenta))
        return replace(geodesic, control_points=q, momenta=p)

    def _from_rest(self, template: Template, pair: Pair, draft: bool = False) -> list[StageRecord]:
        rest = self.geodesic(template, torch.zeros_like(template.control_points), pair)
        stages = self.schedule(template, pair, draft=draft)
        return fit_stages(pair, self.loss, stages, self.device, start=rest)

    def _marks(self, template: Template, subject: Objects) -> tuple[Shape, Shape] | None:
        for ours, theirs in zip(template.objects, subject, strict=True):
            check_kinds(self.loss, ours, theirs)
        return paired_landmarks([], self.loss, list(template.objects), list(subject))


def one_or_all(shapes: Objects) -> Any:
    """Return a lone object bare, and several as a list."""
    return shapes[0] if len(shapes) == 1 else list(shapes)
