"""Carry one subject's change onto another subject."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from register.deformation import Transform
from register.deformation.parallel import parallel_transport
from register.errors import ShapeError
from register.fitting import Result
from register.fitting.checks import stated_frame
from register.fitting.scene import Frame
from register.losses import Loss
from register.outputs import write_folder
from register.population.fitter import Fitter, Objects, one_or_all
from register.population.folders import json_writer, shape_writers
from register.population.subjects import Subject, objects_of
from register.population.template import Template
from register.shapes.shape import Shape


@dataclass(frozen=True, eq=False)
class Transported:
    """The result of `transport`.

    Attributes
    ----------
    shapes : the other subject's objects after the change, with their own vertices and fields
    transform : the change as a map of the other subject's space
    report : the kernel norm of the change before and after, in the first subject's units, and
        the warnings of both fits
    """

    shapes: list[Shape] = field(repr=False)
    transform: Transform = field(repr=False)
    report: dict[str, Any]

    @property
    def deformed(self) -> Any:
        """The changed Shape, or a list of several objects."""
        return one_or_all(self.shapes)

    def save(
        self, folder: str | os.PathLike[str], *, force: bool = False, inputs: Iterable[Path] = ()
    ) -> None:
        """Write `deformed.vtk`, `transform.npz` and `transport.json`."""
        writers = {"transport.json": json_writer(self.report), "transform.npz": self.transform.save}
        writers |= shape_writers("deformed", self.shapes)
        write_folder(folder, writers, force=force, inputs=inputs)


def transport(
    before: Any, after: Any, other: Any, loss: str | Loss = "sinkhorn", **options: Any
) -> Transported:
    """Change `other` as `before` changed into `after`. Shapes and options are those of `fit`.

    The change's momenta are parallel transported along the geodesic from `before` to `other`.
    """
    fitter = Fitter.of(loss, options)
    subjects = [Subject("", objects_of(item, like=before)) for item in (before, after, other)]
    start, end, others = (subject.load() for subject in subjects)
    with fitter.computing():
        frame = stated_frame(*start, *end, *others)
        template = fitter.template([shape.in_frame(frame) for shape in start])
        fits = {
            name: _fit(fitter, template, name, shapes)
            for name, shapes in (("the change", end), ("the other subject", others))
        }
        change, way = (fit.transform for fit in fits.values())
        momenta = template.momenta_of(change.geodesics[0], change.alignment)
        given = template.geodesic(momenta, way.alignment)
        (along,) = way.geodesics
        along = replace(along, control_points=given.control_points, momenta=along.momenta.cpu())
        carried = parallel_transport(given.momenta, along)
        there = replace(
            template,
            objects=tuple(others),
            frame=Frame(way.centre, way.size, way.dimension),
            control_points=carried.control_points.double(),
        )
        transform = there.transform(carried.momenta)
    norms = [float(2 * each.energy) ** 0.5 * template.frame.size for each in (given, carried)]
    warnings = [f"Fitting {name}: {w}" for name in fits for w in fits[name].report["warnings"]]
    report = {
        "kernel_norm": dict(zip(("before", "after"), norms, strict=True)),
        "warnings": warnings,
    }
    return Transported(list(map(transform, others)), transform, report)


def _fit(fitter: Fitter, template: Template, name: str, subject: Objects) -> Result:
    """A draft fit first settles the pose, so that no rigid motion counts as change."""
    try:
        pose = fitter.better_pose(*fitter.draft(template, subject, fitter.align(template, subject)))
        return fitter.final(template, subject, pose)
    except ShapeError as error:
        raise ShapeError(f"fitting {name}: {error}") from error
