"""Assemble `report.json`, in the user's units."""

import time
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from register import engine
from register.deformation import Transform
from register.fitting import figures
from register.fitting.diagnosis import SETTLED, warnings_for
from register.fitting.icp import Pose
from register.fitting.loop import StageRecord
from register.fitting.options import Options, torch_device
from register.fitting.pair import Pair
from register.losses import Sinkhorn, Term
from register.losses.matching import Level
from register.shapes.adapters import in_space
from register.shapes.closest import closest_points
from register.shapes.sampling import spread_over
from register.shapes.shape import Shape

ROUND_TRIPS = 1000  # vertices taken at random, and as many again where the flow squeezes most


@dataclass(frozen=True, eq=False)
class Fitted:
    """All that is known when the last vertex has moved."""

    pair: Pair
    loss: Term
    options: Options
    records: list[StageRecord]
    transform: Transform
    sources: list[Shape]
    targets: list[Shape]
    deformed: list[Shape]
    integration_error: float
    seconds: float


def describe(fitted: Fitted) -> tuple[dict[str, Any], list[Shape]]:
    """Return the report, and the deformed shapes with their per-vertex figures."""
    started = time.perf_counter()
    pair, transform, size = fitted.pair, fitted.transform, fitted.pair.frame.size
    arrived = pair.source.after(*transform.geodesics)
    gaps = {
        when: figures.Gaps.between(scene, pair.target, both_ways=not fitted.options.partial)
        for when, scene in (("before", pair.source), ("after", arrived))
    }
    before, after = (figures.divergence(scene, pair.target) for scene in (pair.source, arrived))
    objects = [_inspect(fitted, index) for index in range(len(fitted.sources))]
    shapes, per_object, flipped = zip(*objects, strict=True)
    determinants = torch.cat(per_object)
    grid = figures.grid_around(pair.source.measure.points)
    on_grid = figures.flow_jacobians(transform.geodesics, grid).det()
    stages = [_stage(record, fitted.loss, size) for record in fitted.records]
    report = {
        "size": size,
        "distance": {
            when: {
                "mean": gap.mean * size,
                "p95": gap.quantile(0.95) * size,
                "max": gap.distances.max().item() * size,
            }
            for when, gap in gaps.items()
        },
        "divergence": {
            "blur": figures.YARDSTICK_BLUR * size,
            "before": before.value.item() * size**2,
            "after": after.value.item() * size**2,
            "converged": before.converged and after.converged,
        },
        "path_length": _path_length(fitted) * size,
        "jacobian": {
            "min": determinants.min().item(),
            "max": determinants.max().item(),
            "grid_min": on_grid.min().item(),
            "grid_max": on_grid.max().item(),
        },
        "flipped_faces": sum(flipped),
        "integration_error": fitted.integration_error * size,
        "inverse_error": _inverse_error(fitted, determinants),
        "alignment": _alignment(transform),
        "stages": stages,
        "time_steps": [geodesic.steps for geodesic in transform.geodesics],
        "parameters": {
            **asdict(fitted.options),
            "loss": repr(fitted.loss),
            "blur": stages[-1]["blur"],
            "reach": stages[-1]["reach"],
            "kernel_width": stages[-1]["kernel_widths"][-1],
            "features": list(fitted.options.features),
            "dimension": transform.dimension,
            "device": torch_device(fitted.options.device).type,
        },
        "versions": {name: version(name) for name in ("register", "torch", "numba", "numpy")},
    }
    warnings = warnings_for(report, pair, transform, fitted.loss, fitted.options)
    seconds = {"fit": fitted.seconds, "report": time.perf_counter() - started}
    verdict = {"converged": stages[-1]["converged"], "warnings": warnings}
    return verdict | report | {"seconds": seconds}, list(shapes)


def _inspect(fitted: Fitted, index: int) -> tuple[Shape, Tensor, int]:
    """Return one deformed object with its fields, its Jacobians, and its flipped faces."""
    source, deformed, frame = fitted.sources[index], fitted.deformed[index], fitted.pair.frame
    aligned = fitted.transform(source.points, time=0)
    before, after = frame.of(aligned), frame.of(deformed.points)
    jacobians = figures.flow_jacobians(fitted.transform.geodesics, before)
    determinants = jacobians.det()
    target = fitted.pair.target.objects[index]
    closest = engine.in_order(lambda chunk: closest_points(chunk, target)[0], after.float())
    fields = {
        "displacement": in_space(deformed.points - aligned),
        "residual": (closest - after).norm(dim=1).numpy() * frame.size,
        "log_jacobian": determinants.log().numpy(),
    }
    flipped = figures.flipped_faces(torch.from_numpy(source.triangles), before, after, jacobians)
    for name, values in deformed.fields.items():  # the source's own fields make way, but stay
        while name in fields:
            name = f"source_{name}"
        fields[name] = values
    return replace(deformed, fields=fields), determinants, flipped


def _path_length(fitted: Fitted) -> float:
    """Return the mean length of the paths that the source's mass takes."""
    source = fitted.pair.source.measure
    chosen = spread_over(len(source.points), 2000)
    stops = [source.points[chosen].to(fitted.transform.geodesics[0].momenta)]
    for geodesic in fitted.transform.geodesics:
        stops += geodesic.flow(stops[0]).path(stops[-1])
    lengths = torch.stack([(b - a).norm(dim=1) for a, b in pairwise(stops)]).sum(0).cpu()
    return float(source.weights[chosen] @ lengths / source.weights[chosen].sum())


def _inverse_error(fitted: Fitted, determinants: Tensor) -> float:
    squeezed = determinants.argsort()[:ROUND_TRIPS]
    chosen = torch.cat([squeezed, spread_over(len(determinants), ROUND_TRIPS)]).unique()
    start, end = (
        np.concatenate([in_space(shape.points) for shape in shapes])[chosen.numpy()]
        for shapes in (fitted.sources, fitted.deformed)
    )
    return float(np.linalg.norm(fitted.transform.inverse()(end) - start, axis=1).max())


def _alignment(transform: Transform) -> dict[str, Any]:
    pose = Pose.of(transform.alignment, transform.dimension)
    return {
        "matrix": transform.alignment.tolist(),
        "rotation_degrees": pose.degrees,
        "scale": pose.scale,
        "mirrored": pose.mirrors,
    }


def _stage(record: StageRecord, loss: Term, size: float) -> dict[str, Any]:
    stage = record.stage
    return {
        "blur": stage.blur * size,
        "reach": _reach(record.level, loss),
        "kernel_widths": [width * size for width in stage.widths],
        "control_points": len(record.geodesic.control_points),
        "samples": record.samples,
        "moves": [move * size for move in record.moves],
        "converged": record.moves[-1] < SETTLED * stage.blur,
    }


def _reach(level: Level, loss: Term) -> float | None:
    """Return the reach of the stage's transport, if it was unbalanced."""
    by_default = (
        isinstance(loss, Sinkhorn) and loss.is_quadratic and not (level.plain or level.exact)
    )
    return level.scaled(loss.reach, level.reach) * level.size if loss.reach or by_default else None
