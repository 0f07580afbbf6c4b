"""`register.fit`: from whatever the user has to a result."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch

from register import io
from register.deformation import Transform
from register.deformation.transform import conversion
from register.engine import engine_threads
from register.engine.jit import on_compile
from register.errors import OptionError, ShapeError, needing_memory
from register.fitting.checks import check_kinds, in_one_frame, naming, stated_frame, stated_origin
from register.fitting.options import parsed
from register.fitting.pipeline import Progress, fit_shapes
from register.fitting.report import describe
from register.fitting.result import Result
from register.losses import Landmarks, Loss, Term
from register.shapes.adapters import like
from register.shapes.shape import Frame, Origins, Shape


@needing_memory("the fit")
def fit(
    source: Any,
    target: Any,
    loss: str | Loss = "sinkhorn",
    *,
    landmarks: tuple[Any, Any] | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Result:
    """Deform `source` onto `target`.

    Parameters
    ----------
    source, target : paths, arrays, tensors, Shapes, or PyVista or trimesh objects
        Or two dictionaries of those with the same keys: several objects under one deformation.
    loss : the name of a data term, or any `Loss`
    landmarks : the source's and the target's, paired row by row, to guide the fit
    progress : called with the share of the work that is done, and what is being done
    **options : those of `register.fitting.Options`, and those of a named loss
        Its `blur` and `reach` hold at the finest stage, in the target's units or like "1%".

    Examples
    --------
    >>> angles = torch.linspace(0, 6.28, 200)
    >>> circle = torch.stack([angles.cos(), angles.sin()], dim=1)
    >>> result = fit(circle, circle * torch.tensor([1.3, 0.8]))
    >>> round(result.deformed[:, 0].max().item(), 1)
    1.3
    """
    term, chosen = parsed(loss, options)
    given_sources, given_targets = _by_name(source), _by_name(target)
    if not given_sources or given_sources.keys() != given_targets.keys():
        raise ShapeError("the source and the target must have objects of the same names")
    sources = [io.load(item) for item in given_sources.values()]
    targets = [io.load(given_targets[name]) for name in given_sources]
    origins = stated_origin(*sources), stated_origin(*targets)
    sources, targets, given_marks, frames = _in_target_frame(
        sources, targets, _loaded(landmarks), origins
    )
    files = *given_sources.values(), *given_targets.values(), *(landmarks or ())

    with (
        naming(*files),
        _telling(progress) as tell,
        engine_threads(chosen.threads),
        torch.inference_mode(False),
        torch.no_grad(),
    ):
        for ours, theirs in zip(sources, targets, strict=True):
            check_kinds(term, ours, theirs)
        marks = paired_landmarks(given_marks, term, sources, targets)
        if marks and not term.paired:
            term = term + Landmarks()
        fitted = fit_shapes(sources, targets, marks, term, chosen, tell)
        tell(0.95, "Checking the result")
        report, shapes = describe(fitted)
    transform = _from_source_frame(fitted.transform, frames, origins)
    shapes = [replace(shape, origin=origins[1]) for shape in shapes]
    report["alignment"]["matrix"] = transform.alignment.tolist()
    report["frames"] = {"source": transform.source_frame, "target": transform.target_frame}
    names = {"source": _label(source), "target": _label(target)}
    if landmarks and all(isinstance(item, str | os.PathLike) for item in landmarks):
        names["landmarks"] = list(map(_label, landmarks))
    report = names | report
    deformed = dict(zip(given_sources, map(like, given_sources.values(), shapes), strict=True))
    moved = deformed if isinstance(source, dict) else deformed[""]
    return Result(moved, transform, report, shapes, fitted)


def _loaded(landmarks: tuple[Any, Any] | None) -> list[Shape]:
    if landmarks is None:
        return []
    if not isinstance(landmarks, tuple | list) or len(landmarks) != 2:
        raise OptionError("landmarks must be a pair: the source's and the target's")
    return list(map(io.load, landmarks))


def _in_target_frame(
    sources: list[Shape], targets: list[Shape], marks: list[Shape], origins: Origins
) -> tuple[list[Shape], list[Shape], list[Shape], tuple[Frame, Frame] | None]:
    """Convert everything, and also return the two sides' frames.

    What states none is in the frame of its side, else in the other side's, else in the landmarks'.
    """
    ours, theirs = (stated_frame(*side, *targets, *sources, *marks) for side in (sources, targets))

    def converted(shapes: list[Shape], side: int) -> list[Shape]:
        turned = in_one_frame(shapes, (ours, theirs)[side], theirs)
        return [shape.from_origin(origins[side]).from_origin(origins[1]) for shape in turned]

    sources, targets = converted(sources, 0), converted(targets, 1)
    marks = converted(marks[:1], 0) + converted(marks[1:], 1)
    return sources, targets, marks, (ours, theirs) if ours and theirs else None


def _from_source_frame(
    transform: Transform, frames: tuple[Frame, Frame] | None, origins: Origins
) -> Transform:
    """Make a transform that was fitted in the target's frame take the source's own coordinates."""
    ours, theirs = frames or (None, None)
    alignment = transform.alignment @ conversion(ours, theirs, origins)
    return replace(transform, alignment=alignment, frames=frames, origins=origins)


@contextmanager
def _telling(progress: Progress | None) -> Iterator[Progress]:
    """Pass progress on, and explain the pauses in which kernels are compiled."""
    latest = 0.0

    def tell(share: float, doing: str) -> None:
        nonlocal latest
        latest = share
        if progress:
            progress(share, doing)

    with on_compile(lambda: tell(latest, "Compiling kernels, on first use only")):
        yield tell


def paired_landmarks(
    given: list[Shape], loss: Term, sources: list[Shape], targets: list[Shape]
) -> tuple[Shape, Shape] | None:
    """Return the landmarks given or, for a loss that needs some, the shapes' own vertices."""
    if not given and not loss.paired:
        return None
    if not given and len(sources) > 1:
        raise OptionError("with several objects, the landmarks must be given separately")
    ours, theirs = given or (sources[0], targets[0])
    if len(ours.points) != len(theirs.points):
        counts = f"{len(ours.points)} on the source and {len(theirs.points)} on the target"
        raise ShapeError(f"landmarks must pair up, but there are {counts}")
    return ours, theirs


def _by_name(shapes: Any) -> dict[Any, Any]:
    return shapes if isinstance(shapes, dict) else {"": shapes}


def _label(item: Any) -> Any:
    if isinstance(item, dict):
        return {str(name): _label(value) for name, value in item.items()}
    return os.fspath(item) if isinstance(item, str | os.PathLike) else type(item).__name__
