"""Turn a finished fit into a scene."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from register.deformation import Transform
from register.errors import OptionError
from register.fitting.drawing import overlays
from register.fitting.drawing.timeline import TIME, Timeline, in_flow_frame
from register.fitting.outcome import FIGURES, Outcome
from register.shapes.shape import Shape
from register.view import colours
from register.view.camera import best_axes, turned
from register.view.colours import Colouring
from register.view.scene import Layer, Motion, Panel, Scene, Slider
from register.view.thinning import MOST_VERTICES, thinned

MOST_FIELDS, MOST_LANDMARKS = 4, 500
# The residual's scale ends between these shares of the size: close fits look pale, poor ones dark.
RESIDUAL_SCALE = (0.01, 0.05)
PATTERN, CHECK = "Correspondence", 0.04  # the side of a check, over the size
BEFORE = Panel("Before", without=("Deformed",), fixed={TIME: 0.0})
AFTER = Panel("Deformed", without=("Source",))
SHADES = (colours.BLUE, "#58b894", "#b98ad0", "#e0b84f", "#e58c8c")  # of the objects


class Look(NamedTuple):
    """What a user may choose of a picture. See `Result.plot`."""

    colour: str = "residual"
    layers: Sequence[str] = ()
    turn: tuple[float, float] = (0, 0)


USUAL = Look()


@torch.no_grad()
def scene_of(outcome: Outcome, look: Look = USUAL, most_vertices: int = MOST_VERTICES) -> Scene:
    """Describe the fit in the target's units, with each side thinned to about `most_vertices`."""
    transform = outcome.transform
    if not np.isfinite(look.turn).all() or (any(look.turn) and transform.dimension == 2):
        raise OptionError("a turn takes two finite angles, and needs 3-D shapes")
    sources = _light(transform, outcome.aligned, most_vertices)
    targets = _light(transform, outcome.targets, most_vertices)
    everywhere = np.concatenate([shape.points for shape in sources])
    timeline = Timeline.of(transform, everywhere)
    anatomical = any(shape.frame for shape in outcome.deformed)
    axes = turned(best_axes(everywhere, sources[0].cells, z_up=anatomical), look.turn)

    splits = np.cumsum([len(shape.points) for shape in sources])[:-1]
    patterns, fields = np.split(colours.hues(everywhere), splits), _own_fields(sources)
    layers = []
    for index, (source, target) in enumerate(zip(sources, targets, strict=True)):
        carried = {PATTERN: patterns[index]}
        carried |= {f"Field: {name}": source.fields[name].ravel() for name in fields}
        still = _layer("Source", source, SHADES[index % len(SHADES)])
        motions, values = {TIME: timeline.motion(source.points)}, carried | _figures(source)
        layers += [
            replace(still, values=carried),
            replace(_layer("Target", target, colours.GREY), ghost=True),
            replace(still, name="Deformed", motions=motions, values=values),
        ]
    colourings = _colourings([layer for layer in layers if layer.motions], transform)

    if count := outcome.landmarks.shape[1]:
        some = outcome.landmarks[:, :: 1 + count // MOST_LANDMARKS]
        layers += overlays.landmarks(timeline, *(in_flow_frame(transform, side) for side in some))
    layers += [overlays.grid(timeline, everywhere, axes), *overlays.momenta(timeline, axes)]
    layers += [overlays.links(timeline, *pair) for pair in zip(sources, targets, strict=True)]
    layers = [_scaled(layer, transform.size) for layer in layers]
    scene = Scene(layers, [Slider(TIME)], colourings, [BEFORE, AFTER], axes)
    return _chosen(scene, look.colour, look.layers)


def _chosen(scene: Scene, colour: str, layers: Sequence[str]) -> Scene:
    """Return the scene with this colouring first, and these layers switched on as well."""
    first = _among([colouring.name for colouring in scene.colourings], colour, "colour")
    extra = {_among([layer.name for layer in scene.switches], name, "layer") for name in layers}
    return replace(
        scene,
        colourings=sorted(scene.colourings, key=lambda colouring: colouring.name != first),
        layers=[replace(each, shown=each.shown or each.name in extra) for each in scene.layers],
    )


def _among(names: list[str], wanted: str, kind: str) -> str:
    known = {name.removeprefix("Field: ").lower(): name for name in reversed(names)}
    if wanted.lower() not in known:
        raise OptionError(
            f"there is no {kind} {wanted!r}; choose from {', '.join(reversed(known))}"
        )
    return known[wanted.lower()]


def _light(transform: Transform, shapes: list[Shape], most: int) -> list[Shape]:
    """Return the shapes thinned, and in the flow's frame."""
    total = sum(len(shape.points) for shape in shapes)
    light = []
    for shape in shapes:
        kept, cells = thinned(shape, max(most * len(shape.points) // total, 500))
        points = in_flow_frame(transform, shape.points[kept])
        triangles, segments = (cells if cells.shape[1] == k else cells[:0] for k in (3, 2))
        fields = {name: values[kept] for name, values in shape.fields.items()}
        light.append(Shape(points, triangles, segments, fields=fields))
    return light


def _layer(name: str, shape: Shape, colour: str) -> Layer:
    """The more dots or segments there are, the finer they are drawn."""
    count = len(shape.cells)
    width = np.clip(330 / count**0.5, 1.6, 8) if shape.kind == "points" else 1.8
    if shape.kind == "curves" and len(shape.points) - count < 20:  # not a bundle of open curves
        width = 3.0
    bolder = 1.8 if name == "Target" and shape.dimension == 2 else 1  # to show from beneath
    return Layer(name, shape.points, shape.cells, colour=colour, width=float(width * bolder))


def _figures(shape: Shape) -> dict[str, np.ndarray]:
    return {
        "Residual": shape.fields["residual"],
        "Displacement": np.linalg.norm(shape.fields["displacement"], axis=1),
        "Log-Jacobian": shape.fields["log_jacobian"],
    }


def _own_fields(sources: list[Shape]) -> list[str]:
    """Return the first few fields that hold one number at every vertex of every object."""

    def is_scalar(shape: Shape, name: str) -> bool:
        values = shape.fields.get(name, np.empty(0))
        plain = values.dtype.kind in "biuf" and values.size == len(shape.points)
        return plain and bool(np.isfinite(values).any())

    names = [name for name in sources[0].fields if name not in FIGURES]
    return [name for name in names if all(is_scalar(s, name) for s in sources)][:MOST_FIELDS]


def _colourings(deformed: list[Layer], transform: Transform) -> list[Colouring]:
    values = {
        name: np.concatenate([layer.values[name] for layer in deformed]).astype(float)
        for name in deformed[0].values
        if name != PATTERN
    }
    values = {name: numbers[np.isfinite(numbers)] for name, numbers in values.items()}

    def scale(name: str, label: str, ramp: str, least: float, most: float = np.inf) -> Colouring:
        """End at a round number that all but the most extreme values stay within."""
        sizes = np.append(np.abs(values.pop(name)), 0)
        high = float(f"{np.clip(np.quantile(sizes, 0.995), least, most):.2g}")
        low = -high if ramp == colours.COOLWARM else 0
        return Colouring(name, label, ramp, low, high, clipped=bool(sizes.max() > high))

    # The palest colour suits a lit surface, but anything else would vanish in it.
    lit = transform.dimension == 3 and all(layer.cells.shape[1] == 3 for layer in deformed)
    heat = colours.MAGMA if lit else colours.PLASMA
    swelling = f"Log-Jacobian: the change of {'area' if transform.dimension == 2 else 'volume'}"
    size, (least, most) = transform.size, RESIDUAL_SCALE
    return [
        scale("Residual", "Final distance to the target", heat, least * size, most * size),
        scale("Displacement", "Displacement from the aligned source", colours.VIRIDIS, size / 1e3),
        scale("Log-Jacobian", swelling, colours.COOLWARM, 0.05),
        Colouring(PATTERN, "Points of one colour correspond", checks=CHECK * size),
        *(Colouring(name, name, colours.VIRIDIS, v.min(), v.max()) for name, v in values.items()),
    ]


def _scaled(layer: Layer, size: float) -> Layer:
    motions = {name: Motion(m.stops, m.offsets * size) for name, m in layer.motions.items()}
    return replace(layer, points=layer.points * size, motions=motions)
