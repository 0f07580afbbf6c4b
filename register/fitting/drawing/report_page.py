"""`report.html`."""

from pathlib import PurePath
from typing import Any

import numpy as np

from register.fitting.command import input_names
from register.fitting.outcome import Outcome
from register.view import charts, page
from register.view.page import Html, section, tag, text
from register.view.scene import Scene
from register.view.viewer import viewer


def report_page(outcome: Outcome, scene: Scene) -> str:
    report, names = outcome.report, input_names(outcome.report)
    short = [PurePath(name).name for name in names]
    if short[0] == short[1]:  # as when each subject has a folder
        short = ["/".join(PurePath(name).parts[-2:]) for name in names]
    title = f"{', '.join(short[::2])} → {', '.join(short[1::2])}"
    good = not report["warnings"]
    verdict = page.verdict("Converged, no warnings" if good else "Check this fit", good=good)
    units = f"Lengths are in the target's units. Its size is {text(report['size'])}."
    return page.document(
        title,
        tag("header", tag("h1", title), verdict),
        *(tag("p", warning, class_="warning") for warning in report["warnings"]),
        _key_figures(report),
        viewer(scene),
        tag("p", f"{units} “Before” is the source after alignment.", class_="note"),
        page.columns(_convergence(report), _residuals(outcome)),
        section("To reproduce", tag("pre", outcome.command), _parameters(report)),
    )


def _key_figures(report: dict[str, Any]) -> Html:
    before, after = report["distance"]["before"], report["distance"]["after"]
    names = {"mean": "Mean distance", "p95": "95% are within", "max": "Largest distance"}
    jacobian, alignment = report["jacobian"], report["alignment"]
    mirrored = ", mirrored" if alignment["mirrored"] else ""
    return page.key_figures(
        [
            *((name, after[key], f"{text(before[key])} before") for key, name in names.items()),
            (
                "Mean path",
                report["path_length"],
                f"{report['path_length'] / report['size']:.1%} of the size",
            ),
            (
                "Jacobian",
                f"{jacobian['min']:.2g} to {text(jacobian['max'])}",
                f"flipped faces: {report['flipped_faces']:,}",
            ),
            (
                "Alignment",
                f"turned {alignment['rotation_degrees']:.0f}°",
                f"scaled by {text(alignment['scale'])}{mirrored}",
            ),
        ]
    )


def _convergence(report: dict[str, Any]) -> Html:
    series, done = {}, 0
    for number, stage in enumerate(report["stages"], start=1):
        moves = np.maximum(stage["moves"], 1e-6 * report["size"])  # zero has no logarithm
        rounds = done + 1 + np.arange(len(moves))
        series[f"{number}: blur {text(stage['blur'])}"], done = (rounds, moves), rounds[-1]
    return section(
        "Convergence at each scale", charts.lines(series, "Matching", "How far the source moved")
    )


def _residuals(outcome: Outcome) -> Html:
    residuals = np.concatenate([shape.fields["residual"] for shape in outcome.deformed])
    chart = charts.histogram({"": residuals}, "Distance to the target", "Vertices (%)")
    return section("Residuals", chart)


def _parameters(report: dict[str, Any]) -> Html:
    def words(value: Any) -> Any:
        if isinstance(value, bool):
            return "yes" if value else "no"
        return ", ".join(value) if isinstance(value, list) else value

    used = {name: value for name, value in report["parameters"].items() if value not in (None, [])}
    used |= {"inverse error": report["inverse_error"], "seconds": report["seconds"]["fit"]}
    used |= report["versions"]
    return page.facts({name.replace("_", " "): words(value) for name, value in used.items()})
