"""The steps of a fit, from loaded shapes to the deformed source."""

import time
from collections.abc import Callable
from itertools import pairwise

from register.deformation import Geodesic, Transform
from register.fitting.checks import FLAT
from register.fitting.loop import StageRecord, fit_stages
from register.fitting.options import Options, torch_device
from register.fitting.pair import Pair, candidate_pairs
from register.fitting.plan import plan
from register.fitting.report import Fitted
from register.fitting.time_steps import accurate, journey
from register.fitting.trial import best_of
from register.losses import Term
from register.shapes.adapters import in_space
from register.shapes.sampling import spread_over
from register.shapes.shape import Frame, Shape

Progress = Callable[[float, str], None]


def fit_shapes(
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
    return finished(pair, loss, options, records, sources, targets, started)


def finished(
    pair: Pair,
    loss: Term,
    options: Options,
    records: list[StageRecord],
    sources: list[Shape],
    targets: list[Shape],
    started: float,
    frames: tuple[Frame, Frame] | None = None,
) -> Fitted:
    """Integrate the stages' geodesics accurately, and move the sources by them."""
    device = torch_device(options.device)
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
    centre, size = pair.frame.centre, pair.frame.size
    transform = Transform(pair.alignment, centre, size, tuple(geodesics), durations, frames=frames)
    if centre[2].abs() > FLAT * size:  # 2-D points need a z to get there
        sources = [shape.with_points(in_space(shape.points)) for shape in sources]
    deformed = [transform(shape) for shape in sources]
    seconds = time.perf_counter() - started
    return Fitted(
        pair,
        loss,
        options,
        records,
        transform,
        sources,
        targets,
        deformed,
        integration_error,
        seconds,
    )
