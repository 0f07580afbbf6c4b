"""Small charts as inline SVG, which need no script."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, pairwise

import numpy as np

from register.view.colours import CATEGORIES
from register.view.page import Html, join, tag

WIDTH, HEIGHT = 480, 270
LEFT, RIGHT, TOP, BOTTOM = 66, 452, 10, 226  # of the plotting area


@dataclass(frozen=True)
class _Axis:
    label: str
    ticks: np.ndarray  # the first and last are its ends
    pixels: tuple[int, int]
    log: bool = False

    @classmethod
    def over(
        cls, label: str, values: np.ndarray, pixels: tuple[int, int], *, log: bool = False
    ) -> "_Axis":
        """Span the values with about five round ticks."""
        low, high = (math.log10(v) if log else float(v) for v in (values.min(), values.max()))
        rough = (high - low or abs(high) or 1) / 6
        decade = 10.0 ** math.floor(math.log10(rough))
        step = next(k * decade for k in (1, 2, 5, 10) if k * decade >= rough)
        step = max(step, 1) if log else step
        first = math.floor(low / step)
        ticks = step * np.arange(first, max(math.ceil(high / step), first + 1) + 1)
        return cls(label, 10.0**ticks if log else ticks, pixels, log)

    def __call__(self, value: float) -> float:
        at, low, high = (np.log if self.log else np.array)([value, *self.ticks[[0, -1]]])
        return round(float(np.interp(at, [low, high], self.pixels)), 1)


def lines(series: Mapping[str, tuple[np.ndarray, np.ndarray]], x_label: str, y_label: str) -> Html:
    """Draw each named pair of x and positive y values, on a logarithmic y axis."""
    xs, ys = (np.concatenate(values) for values in zip(*series.values(), strict=True))
    x, y = _Axis.over(x_label, xs, (LEFT, RIGHT)), _Axis.over(y_label, ys, (BOTTOM, TOP), log=True)
    colours, marks = dict(zip(series, cycle(CATEGORIES))), []
    for name, values in series.items():
        places = [(x(a), y(b)) for a, b in zip(*values, strict=True)]
        path = " ".join(f"{a},{b}" for a, b in places)
        marks += [tag("polyline", points=path, fill="none", stroke=colours[name], stroke_width=2)]
        marks += [tag("circle", cx=a, cy=b, r=2.5, fill=colours[name]) for a, b in places]
    return _chart(x, y, marks, colours)


def histogram(series: Mapping[str, np.ndarray], x_label: str, y_label: str) -> Html:
    """Draw the percentage of each series in each bin. The last bin takes in the far tail."""
    reach = max(np.quantile(values, 0.995) for values in series.values())
    x = _Axis.over(x_label, np.array([0, reach]), (LEFT, RIGHT))
    edges = np.linspace(0, x.ticks[-1], 41)
    shares = {
        name: 100 * np.histogram(values.astype(float).clip(max=edges[-1]), edges)[0] / len(values)
        for name, values in series.items()
    }
    y = _Axis.over(y_label, np.concatenate([[0], *shares.values()]), (BOTTOM, TOP))
    colours = dict(zip(series, cycle(CATEGORIES)))
    bars = (
        tag(
            "path",
            d=f"M{x(a) + 0.5},{BOTTOM}V{y(share)}H{x(b) - 0.5}V{BOTTOM}",
            fill=colours[name],
            opacity=1 if len(series) == 1 else 0.6,
        )
        for name in series
        for (a, b), share in zip(pairwise(edges), shares[name], strict=True)
    )
    return _chart(x, y, bars, colours)


def scatter(
    points: np.ndarray,
    names: Sequence[str],
    x_label: str,
    y_label: str,
    groups: Sequence[str] | None = None,
) -> Html:
    """Draw (N, 2) points, coloured by group, each of which gives its name under the pointer."""
    x = _Axis.over(x_label, points[:, 0], (LEFT, RIGHT))
    y = _Axis.over(y_label, points[:, 1], (BOTTOM, TOP))
    groups = groups or [""] * len(points)
    colours = dict(zip(dict.fromkeys(groups), cycle(CATEGORIES)))
    dots = (
        tag("circle", tag("title", name), cx=x(a), cy=y(b), r=5, fill=colours[group], stroke="#fff")
        for (a, b), name, group in zip(points, names, groups, strict=True)
    )
    return _chart(x, y, dots, colours)


def _chart(x: _Axis, y: _Axis, marks: Iterable[Html], colours: Mapping[str, str]) -> Html:
    parts = []
    for tick in x.ticks:
        parts += [tag("path", d=f"M{x(tick)},{TOP}V{BOTTOM}", class_="rule")]
        parts += [tag("text", f"{tick:g}", x=x(tick), y=BOTTOM + 17, text_anchor="middle")]
    for tick in y.ticks:
        parts += [tag("path", d=f"M{LEFT},{y(tick)}H{RIGHT}", class_="rule")]
        parts += [tag("text", f"{tick:g}", x=LEFT - 6, y=y(tick) + 4, text_anchor="end")]
    upright = f"translate(12 {(TOP + BOTTOM) / 2}) rotate(-90)"
    parts += [tag("text", x.label, x=(LEFT + RIGHT) / 2, y=HEIGHT - 6, text_anchor="middle")]
    parts += [tag("text", y.label, transform=upright, text_anchor="middle")]
    chart = tag("svg", *parts, *marks, viewBox=f"0 0 {WIDTH} {HEIGHT}", class_="chart")
    keys = [
        tag("span", tag("i", class_="swatch", style=f"--colour: {colour}"), name)
        for name, colour in colours.items()
    ]
    return join([chart, tag("div", *keys, class_="legend") if len(keys) > 1 else None])
