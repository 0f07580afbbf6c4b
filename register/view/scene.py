"""What a picture shows, as plain arrays. The page, the window and the figures all draw from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from register.view.colours import BLUE, SHADED_CHECK, Colouring, rgb

Setting = Mapping[str, float]  # each slider's value, by name


class Slider(NamedTuple):
    name: str
    low: float = 0.0
    high: float = 1.0
    value: float = 1.0


class Motion(NamedTuple):
    """How far a slider moves each vertex: `offsets`, (T, N, D), at T ≥ 2 rising `stops`."""

    stops: np.ndarray
    offsets: np.ndarray

    @classmethod
    def linear(cls, mode: np.ndarray, slider: Slider) -> "Motion":
        """Move by the slider's value times `mode`, (N, D)."""
        stops = np.array([slider.low, slider.high])
        return cls(stops, stops[:, None, None] * mode)

    def at(self, value: float) -> np.ndarray:
        place = np.interp(value, self.stops, np.arange(len(self.stops)))
        k = min(int(place), len(self.stops) - 2)
        return self.offsets[k] + (place - k) * (self.offsets[k + 1] - self.offsets[k])


@dataclass(frozen=True, eq=False)
class Layer:
    """Triangles, segments or dots.

    Attributes
    ----------
    name : layers of one name share a switch
    points : (N, D), where D is the same throughout a scene
    cells : (C, 3), (C, 2) or (C, 1), as in `Shape.cells`
    motions : by slider. They add up, and the layer is absent beyond the stops of any.
    values : by colouring: (N,) numbers, or (N, 3) colours from 0 to 1
    colour : where there are no values
    width : of segments and dots, in pixels of a panel about 500 across
    ghost : whether it is a backdrop, which lets other layers show through
    shown : at first
    in_front : whether it is seen through whatever would hide it
    """

    name: str
    points: np.ndarray
    cells: np.ndarray
    motions: Mapping[str, Motion] = field(default_factory=dict)
    values: Mapping[str, np.ndarray] = field(default_factory=dict)
    colour: str = BLUE
    width: float = 2.5
    ghost: bool = False
    shown: bool = True
    in_front: bool = False

    @property
    def setback(self) -> float:
        """How much farther off it is drawn, in radii of the scene.

        A ghost stands back a little, so that a shape which lies on it keeps its own colour.
        """
        return 0.012 * self.ghost - 1.5 * self.in_front

    def at(self, setting: Setting) -> np.ndarray:
        return self.points + sum(motion.at(setting[name]) for name, motion in self.motions.items())

    def exists_at(self, setting: Setting) -> bool:
        return all(m.stops[0] <= setting[name] <= m.stops[-1] for name, m in self.motions.items())

    def painted(self, colouring: Colouring | None) -> np.ndarray:
        """Return the vertices' colours as bytes, (N, 3)."""
        if colouring is None or colouring.name not in self.values:
            return np.tile(rgb(self.colour), (len(self.points), 1))
        colours = colouring.paint(self.values[colouring.name])
        if colouring.checks and self.cells.shape[1] < 3:  # surfaces get theirs pixel by pixel
            shaded = np.floor(self.points / colouring.checks).sum(axis=1) % 2 == 1
            colours[shaded] = SHADED_CHECK * colours[shaded]
        return colours

    def checks(self, colouring: Colouring | None) -> float:
        return colouring.checks if colouring and colouring.name in self.values else 0.0


@dataclass(frozen=True)
class Panel:
    """One of several views, side by side under one camera."""

    title: str = ""
    without: tuple[str, ...] = ()  # names of layers
    fixed: Setting = field(default_factory=dict)  # sliders that do not act here
    plain: bool = False  # whether it ignores the colouring


@dataclass(frozen=True, eq=False)
class Scene:
    """Layers, and the choices that a viewer has. The first colouring is the one shown at first."""

    layers: Sequence[Layer]
    sliders: Sequence[Slider] = ()
    colourings: Sequence[Colouring] = ()
    panels: Sequence[Panel] = (Panel(),)
    axes: np.ndarray | None = None  # rows: right, up and towards the viewer; else `best_axes`

    @property
    def flat(self) -> bool:
        return self.layers[0].points.shape[1] == 2

    @property
    def setting(self) -> dict[str, float]:
        return {slider.name: slider.value for slider in self.sliders}

    @property
    def switches(self) -> list[Layer]:
        """The first layer of each name."""
        names = [layer.name for layer in self.layers]
        return [self.layers[names.index(name)] for name in dict.fromkeys(names)]
