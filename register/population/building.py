"""`register.population.atlas`: from subjects to their atlas, with a checkpoint after each round."""

import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch

from register.errors import ShapeError
from register.fitting import output_paths
from register.fitting.checks import stated_frame
from register.fitting.diagnosis import SIZE_RATIO
from register.fitting.pipeline import Progress
from register.losses import Loss
from register.outputs import check_writable
from register.paths import file_of
from register.population import folders, resuming
from register.population.atlases import FILES, Atlas
from register.population.fitter import Fitter
from register.population.jobs import check_names
from register.population.last_round import LastRound
from register.population.model import ShapeModel
from register.population.poses import scales
from register.population.rounds import CHECKPOINT, Estimate, first_estimate, improved
from register.population.subjects import Subject, for_each, objects_of, subjects_of
from register.population.template import Place
from register.population.workers import Workers, cores_for, workers
from register.shapes.measure import Measure
from register.shapes.shape import Frame

MOST_GROWTH = 8  # just below the ratio of centimetres to millimetres
NAMED = 5  # subjects in one warning


def atlas(
    shapes: Any,
    output: str | os.PathLike[str] | None = None,
    *,
    start: Any = None,
    loss: str | Loss = "sinkhorn",
    force: bool = False,
    pictures: bool = True,
    scheduler: Any = None,
    progress: Progress | None = None,
    **options: Any,
) -> Atlas:
    """Estimate the mean of shapes, each one's momenta from it, and their modes.

    Parameters
    ----------
    shapes : a folder, a list of subjects, or a dictionary of them by name
        A subject is anything that `register.fit` takes, so a dictionary is several objects.
    output : a folder for the results. After an interruption, the same call resumes there.
    start : the shape whose mesh the template keeps; the first subject by default
    force : replace an earlier atlas in that folder
    pictures : draw the atlas's page, and each subject's
    scheduler : the address of a Dask scheduler, or a client, to use in place of local cores
    progress : called with the share of the round that is done, and what is being done
    loss, **options : as for `register.fit`; `threads` is the total of local cores to use
    """
    chosen, subjects = Fitter.of(loss, options), subjects_of(shapes)
    fitter = replace(chosen, options=replace(chosen.options, threads=None))
    first = subjects[0] if start is None else Subject("start", objects_of(start))
    if len(first.objects) != len(subjects[0].objects):
        raise ShapeError("the start must have as many objects as each subject")
    names = tuple(subject.name for subject in subjects)
    check_names(names, reserved=FILES)
    folder = None if output is None else Path(output)
    inputs = [file_of(path) for subject in (first, *subjects) for path in subject.paths]
    if folder:
        check_writable([folder / name for name in FILES], force=force, inputs=inputs)

    def ticker(doing: str) -> Callable[[], None]:
        done = count(1)
        return lambda: progress(next(done) / len(subjects), doing) if progress else None

    with workers(cores_for(chosen.options), scheduler) as team, chosen.computing():
        prints, frames, sizes = _survey(team, subjects)
        cautions = [] if scales(fitter.options) else _check_units(subjects, sizes)
        settings = resuming.settings_of(loss, fitter.loss, fitter.options)
        described = [*map(resuming.fingerprint, first.objects), *prints]
        stamp = hashlib.sha256(resuming.stamp(settings, described)).hexdigest()
        fresh = first_estimate(fitter, first.load(Place(next(filter(None, frames), None), None)))
        estimate = fresh.resumed(folder, stamp) if folder else fresh
        resumed = estimate is not fresh
        if folder:
            _check_folders(folder, subjects, force or resumed, inputs)

        while not estimate.finished:
            tick = ticker(f"Moving the template, round {len(estimate.moves) + 1}")
            estimate = improved(estimate, fitter, subjects, team, tick)
            if folder:
                estimate.save(folder, stamp)
        last = LastRound(fitter, estimate, folder, pictures, stamp, resumed)
        if force:
            last.discard_earlier_atlas(inputs)
        momenta, figures = zip(*last.run(team, subjects, ticker("Fitting")), strict=True)

        model = ShapeModel.of(estimate.template, torch.stack(momenta))
        warnings = cautions + _warnings(estimate, figures)
        report = _report(estimate, model, warnings) | {"settings": settings, "subjects": [*figures]}
        assert estimate.poses is not None
        result = Atlas(model, names, torch.stack(momenta), estimate.poses, report)
        if folder:
            result.save(folder, force=force, pictures=pictures, inputs=inputs)
            (folder / CHECKPOINT).unlink(missing_ok=True)
    return result


def _check_folders(folder: Path, subjects: list[Subject], force: bool, inputs: list[Path]) -> None:
    at_risk = folders.inside(folder, inputs)
    for subject in subjects:
        paths = output_paths(folder / subject.name, len(subject.objects))
        check_writable(paths, force=force, inputs=at_risk)


def _survey(team: Workers, subjects: Sequence[Subject]) -> list[tuple[Any, ...]]:
    """Read every subject once, so that a bad file stops the study before any work is done."""
    found = dict(for_each(team, _look_at, subjects))
    return list(zip(*(found[index] for index in range(len(subjects))), strict=True))


def _look_at(subject: Subject) -> tuple[str, Frame | None, float]:
    shapes = subject.load()
    fingerprint = " ".join([subject.name, *map(resuming.fingerprint, subject.objects)])
    return fingerprint, stated_frame(*shapes), Measure.of(shapes[0]).size


def _report(estimate: Estimate, model: ShapeModel, warnings: list[str]) -> dict[str, Any]:
    template, size = model.template, model.template.frame.size
    return {
        "converged": estimate.settled,
        "warnings": warnings,
        "size": size,
        "template_moves": [move * size for move in estimate.moves],
        "distance_to_mean": template.movement(template.shapes(model.mean)) * size,
        "control_points": len(template.control_points),
        "kernel_widths": [width * size for width in template.widths],
        "explained": model.explained.tolist(),
    }


def _check_units(subjects: Sequence[Subject], sizes: Sequence[float]) -> list[str]:
    """Warn of sizes that suggest other units, and refuse those that no growth explains."""
    odd = {s.name: size / np.median(sizes) for s, size in zip(subjects, sizes, strict=True) if size}
    odd = {name: ratio for name, ratio in odd.items() if not 1 / SIZE_RATIO < ratio < SIZE_RATIO}
    words = f"units may differ in {_some(list(odd))}. Convert them, or use --align similarity"
    if any(not 1 / MOST_GROWTH < ratio < MOST_GROWTH for ratio in odd.values()):
        raise ShapeError(f"sizes are off the median by over {MOST_GROWTH} times, so {words}")
    return [f"The {words}."] if odd else []


def _warnings(estimate: Estimate, figures: Sequence[dict[str, Any]]) -> list[str]:
    found = []
    if not estimate.settled:
        found += ["The template was still moving in the last round. Are the subjects of one kind?"]
    if doubtful := _some([each["name"] for each in figures if each["warnings"]]):
        found += [f"The fit is doubtful for {doubtful}, and so are the scores: see subjects.csv."]
    return found


def _some(names: list[str]) -> str:
    return ", ".join(names[:NAMED]) + f" and {len(names) - NAMED} more" * (len(names) > NAMED)
