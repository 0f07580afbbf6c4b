"""The pages of a study: modes with their sliders and scores, a comparison, and a regression."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np

from register.shapes.shape import Shape
from register.view import charts
from register.view.colours import MAGMA, VIRIDIS, Colouring
from register.view.page import Html, columns, document, key_figures, section, table, tag
from register.view.scene import Layer, Motion, Scene, Slider
from register.view.thinning import MOST_VERTICES, thinned
from register.view.viewer import viewer

MODE_STOPS = (-2.0, 0.0, 2.0)  # in standard deviations
LISTED = 10  # modes, or subjects

Objects = Sequence[Shape]
Report = Mapping[str, Any]


class Modes(NamedTuple):
    objects: Objects  # of the template
    shots: Sequence[Sequence[Objects]]  # for each leading mode, at each of `MODE_STOPS`
    explained: np.ndarray  # (M,)
    names: Sequence[str]
    scores: np.ndarray  # (N, M)


def atlas_page(modes: Modes, report: Report) -> str:
    worst = sorted(report["subjects"], key=lambda s: (not s["warnings"], -s["distance_percent"]))
    rows = (
        [_link(s["name"]), f"{s['distance_percent']:.2g}%", s["scale"], s["warnings"]]
        for s in worst[:LISTED]
    )
    distance = np.mean([subject["distance_percent"] for subject in worst])
    return _page(
        f"Atlas of {len(modes.names)} subjects",
        report,
        [
            ("Mean distance", f"{distance:.2g}%", "of the size, from a fit to its subject"),
            ("Template's size", report["size"], "in the files' units"),
            ("Modes for 95%", int((modes.explained.cumsum() - modes.explained < 0.95).sum()), ""),
        ],
        *_modes(modes, [], {}, None),
        section("Worst fits", table(["subject", "distance", "scale", "warnings"], rows)),
    )


def groups_page(modes: Modes, labels: Sequence[str], report: Report) -> str:
    """The objects carry the fields `explained` and `p_value`."""
    values = {
        "Effect": [100 * shape.fields["explained"] for shape in modes.objects],
        "Evidence": [-np.log10(shape.fields["p_value"]) for shape in modes.objects],
    }
    strongest = max(float(effect.max()) for effect in values["Effect"])
    colourings = [
        Colouring("Effect", "Local variance explained, in %", MAGMA, 0, strongest),
        Colouring("Evidence", "−log₁₀ of the corrected p; 1.3 is p = 0.05", VIRIDIS, 0, 2.6),
    ]
    title = "Shape by group" if report["groups"] else "Trend in shape"
    return _page(title, report, _test(report), *_modes(modes, colourings, values, labels))


def regression_page(shots: Sequence[Objects], report: Report) -> str:
    """The shots are evenly spaced from the first time to the last."""
    times, stops = report["times"], np.linspace(0, 1, len(shots))
    slider = Slider(f"{times[0]} to {times[-1]}", value=0)
    moves = [np.linalg.norm(b.points - a.points, axis=1) for a, *_, b in zip(*shots, strict=True)]
    farthest = max(float(move.max()) for move in moves) or 1.0
    colouring = Colouring("Change", "Distance moved, first to last", VIRIDIS, 0, farthest)
    layers = _layers(shots[0], {slider.name: (stops, shots, shots[0])}, {"Change": moves})
    worst = sorted(report["residuals"].items(), key=lambda item: -item[1])[:LISTED]
    return _page(
        "Shape over time",
        report,
        _test(report),
        viewer(Scene(layers, [slider], [colouring])),
        section("Farthest from the geodesic", table(["subject", "kernel distance"], worst)),
    )


def _page(title: str, report: Report, figures: list[Any], *body: Html) -> str:
    warnings = (tag("p", words, class_="warning") for words in report["warnings"])
    return document(title, tag("header", tag("h1", title)), *warnings, key_figures(figures), *body)


def _test(report: Report) -> list[Any]:
    return [
        ("Variance explained", f"{report['explained']:.1%}", "in the kernel's metric"),
        ("p", f"{report['p_value']:.2g}", "from shuffling the subjects"),
    ]


def _modes(
    modes: Modes,
    colourings: Sequence[Colouring],
    values: Mapping[str, Sequence[np.ndarray]],
    labels: Sequence[str] | None,
) -> list[Html]:
    titles = [f"Mode {k} ({share:.0%})" for k, share in enumerate(modes.explained, start=1)]
    stops = np.array(MODE_STOPS)
    motions = {t: (stops, s, s[len(stops) // 2]) for t, s in zip(titles, modes.shots, strict=False)}
    sliders = [Slider(title, MODE_STOPS[0], MODE_STOPS[-1], 0) for title in motions]
    picture = viewer(Scene(_layers(modes.objects, motions, values), sliders, colourings))
    x, y, *_ = *titles, "", ""
    scores = np.pad(modes.scores, ((0, 0), (0, 2)))[:, :2]
    shares = zip(modes.explained[:LISTED], modes.explained.cumsum(), strict=False)
    rows = ([k, f"{one:.1%}", f"{so_far:.1%}"] for k, (one, so_far) in enumerate(shares, start=1))
    return [
        picture,
        tag("p", "Sliders are in standard deviations, and their motions add up.", class_="note"),
        columns(
            section("Scores", charts.scatter(scores, modes.names, x, y, labels)),
            section("Variance", table(["mode", "explained", "in total"], rows)),
        ),
    ]


def _layers(
    objects: Objects,
    motions: Mapping[str, tuple[np.ndarray, Sequence[Objects], Objects]],
    values: Mapping[str, Sequence[np.ndarray]],
) -> list[Layer]:
    """A motion is its stops, the objects at each, and the objects that it is measured from."""
    flat = all(shape.dimension == 2 or not np.ptp(shape.points[:, 2]) for shape in objects)
    layers = []
    for k, shape in enumerate(objects):
        kept, cells = thinned(shape, MOST_VERTICES // len(objects))
        part = np.s_[kept, : 2 if flat else 3]
        moving = {
            name: Motion(stops, np.stack([s[k].points[part] - rest[k].points[part] for s in shots]))
            for name, (stops, shots, rest) in motions.items()
        }
        painted = {name: arrays[k][kept] for name, arrays in values.items()}
        name = f"object {k + 1}" if len(objects) > 1 else "shape"
        layers.append(Layer(name, shape.points[part], cells, moving, painted))
    return layers


def _link(name: str) -> Html:
    return tag("a", name, href=f"./{quote(name, errors='replace')}/report.html")
