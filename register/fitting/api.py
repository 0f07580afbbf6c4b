"""`register.fit`: from whatever the user has to a result."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from register import io
from register.engine import engine_threads
from register.engine.jit import on_compile
from register.errors import OptionError, ShapeError
from register.fitting.checks import check_kinds
from register.fitting.options import parsed
from register.fitting.pipeline import Progress, fit_shapes
from register.fitting.report import describe
from register.fitting.result import Result
from register.losses import Landmarks, Loss, Term
from register.shapes.adapters import like
from register.shapes.shape import Shape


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
    for ours, theirs in zip(sources, targets, strict=True):
        check_kinds(term, ours, theirs)
    marks = _landmarks(landmarks, term, sources, targets)
    if marks and not term.paired:
        term = term + Landmarks()

    with (
        _telling(progress) as tell,
        engine_threads(chosen.threads),
        torch.inference_mode(False),
        torch.no_grad(),
    ):
        fitted = fit_shapes(sources, targets, marks, term, chosen, tell)
        tell(0.95, "Checking the result")
        report, shapes = describe(fitted)
    report = {"source": _label(source), "target": _label(target), **report}
    deformed = dict(zip(given_sources, map(like, given_sources.values(), shapes), strict=True))
    moved = deformed if isinstance(source, dict) else deformed[""]
    return Result(moved, fitted.transform, report, shapes, fitted)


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


def _landmarks(
    given: tuple[Any, Any] | None, loss: Term, sources: list[Shape], targets: list[Shape]
) -> tuple[Shape, Shape] | None:
    """Return the landmarks given or, for a loss that needs some, the shapes' own vertices."""
    if given is None and not loss.paired:
        return None
    if given is None and len(sources) > 1:
        raise OptionError("with several objects, the landmarks must be given separately")
    ours, theirs = (sources[0], targets[0]) if given is None else map(io.load, given)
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
