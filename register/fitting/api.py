"""`register.fit`: from whatever the user has to a result."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from itertools import pairwise
from typing import Any

import torch

from register import io, losses
from register.deformation import Geodesic, Transform
from register.engine import engine_threads
from register.engine.jit import on_compile
from register.errors import OptionError, ShapeError
from register.fitting.checks import FLAT, check_kinds
from register.fitting.loop import fit_stages
from register.fitting.options import Options, torch_device
from register.fitting.pair import candidate_pairs
from register.fitting.plan import plan
from register.fitting.report import Fitted, describe
from register.fitting.result import Result
from register.fitting.time_steps import accurate, journey
from register.fitting.trial import best_of
from register.losses import Landmarks, Loss, Term
from register.losses.term import as_term
from register.shapes.adapters import in_space, like
from register.shapes.lengths import Length
from register.shapes.sampling import spread_over
from register.shapes.shape import Shape

Progress = Callable[[float, str], None]


def fit(
    source: Any,
    target: Any,
    loss: str | Loss = "sinkhorn",
    *,
    blur: Length | None = None,
    reach: Length | None = None,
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
    blur, reach : for a named loss, at the finest stage; in the target's units, or like "1%"
    landmarks : the source's and the target's, paired row by row, to guide the fit
    progress : called with the share of the work that is done, and what is being done
    **options : see `register.fitting.Options`

    Examples
    --------
    >>> angles = torch.linspace(0, 6.28, 200)
    >>> circle = torch.stack([angles.cos(), angles.sin()], dim=1)
    >>> result = fit(circle, circle * torch.tensor([1.3, 0.8]))
    >>> round(result.deformed[:, 0].max().item(), 1)
    1.3
    """
    for name in options.keys() - {field.name for field in fields(Options)}:
        raise OptionError(f"there is no option {name!r}")
    chosen, term = Options(**options), _term(loss, blur, reach)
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

    with _telling(progress) as tell, engine_threads(), torch.inference_mode(False), torch.no_grad():
        fitted = _fit(sources, targets, marks, term, chosen, tell)
        tell(0.95, "Checking the result")
        report, shapes = describe(fitted)
    report = {"source": _label(source), "target": _label(target), **report}
    deformed = dict(zip(given_sources, map(like, given_sources.values(), shapes), strict=True))
    return Result(
        deformed if isinstance(source, dict) else deformed[""], fitted.transform, report, shapes
    )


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


def _fit(
    sources: list[Shape],
    targets: list[Shape],
    landmarks: tuple[Shape, Shape] | None,
    loss: Term,
    options: Options,
    tell: Progress,
) -> Fitted:
    started, device = time.perf_counter(), torch_device(options.device)
    tell(0.0, "Aligning")
    pair = best_of(candidate_pairs(sources, targets, landmarks, options), loss, options, device)
    stages = plan(pair, loss, options)
    total = sum(stage.matchings for stage in stages)
    shares = (0.05 + 0.85 * done / total for done in range(1, total + 1))
    records = fit_stages(
        pair, loss, stages, device, lambda k: tell(next(shares), f"Scale {k + 1} of {len(stages)}")
    )

    geodesics: list[Geodesic] = []
    for record in records:
        geodesics = [*(geodesics[:-1] if record.stage.continues else geodesics), record.geodesic]
    vertices = pair.source.measure
    geodesics, integration_error = accurate(
        geodesics, vertices.points[spread_over(len(vertices.points), 3000)].to(device)
    )
    chosen = spread_over(len(vertices.points), 1000)
    stops = journey(geodesics, vertices.points[chosen].to(device))
    lengths = [
        float(vertices.weights[chosen] @ (b - a).norm(dim=1).cpu()) + 1e-9
        for a, b in pairwise(stops)
    ]
    durations = tuple(length / sum(lengths) for length in lengths)
    transform = Transform(
        pair.alignment, pair.frame.centre, pair.frame.size, tuple(geodesics), durations
    )
    if pair.frame.centre[2].abs() > FLAT * pair.frame.size:  # 2-D points need a z to get there
        sources = [shape.with_points(in_space(shape.points)) for shape in sources]
    deformed = [transform(shape) for shape in sources]
    seconds = time.perf_counter() - started
    return Fitted(
        pair, loss, options, records, transform, sources, deformed, integration_error, seconds
    )


def _term(loss: str | Loss, blur: Length | None, reach: Length | None) -> Term:
    if isinstance(loss, str):
        return losses.named(loss, blur=blur, reach=reach)
    if blur is not None or reach is not None:
        raise OptionError("blur and reach go with a loss's name; give them to a loss object itself")
    return as_term(loss)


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
