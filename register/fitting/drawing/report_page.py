"""`report.html`."""

import re
from pathlib import PurePath
from typing import Any

import numpy as np

from register.fitting.command import input_names
from register.fitting.drawing.staging import USUAL, Look, scene_of
from register.fitting.outcome import Outcome
from register.view import charts, page
from register.view.page import Html, section, tag, text
from register.view.viewer import viewer


def report_page(outcome: Outcome, look: Look = USUAL) -> str:
    report, names = outcome.report, input_names(outcome.report)
    short = [PurePath(name).name for name in names]
    if short[0] == short[1]:  # as when each subject has a folder
        short = ["/".join(PurePath(name).parts[-2:]) for name in names]
    title = f"{', '.join(short[::2])} → {', '.join(short[1::2])}"
    good = not report["warnings"]
    verdict = page.verdict("Converged, no warnings" if good else "Check this fit", good=good)
    units = f"Lengths are in the target's units, and in % of its size, {text(report['size'])}."
    return page.document(
        title,
        tag("header", tag("h1", title), verdict),
        *map(_warning, report["warnings"]),
        _key_figures(report),
        viewer(scene_of(outcome, look)),
        tag("p", f"{units} “Before” is the source after alignment.", class_="note"),
        page.columns(_convergence(report), _residuals(outcome)),
        section("To reproduce", tag("pre", outcome.command), _parameters(report)),
    )


def _warning(words: str) -> Html:
    """Set options as code, which no line breaks."""
    parts = re.split(r"(--[a-z-]+)", words)
    marked = (tag("code", part) if k % 2 else part for k, part in enumerate(parts))
    return tag("p", *marked, class_="warning")


def _key_figures(report: dict[str, Any]) -> Html:
    before, after = report["distance"]["before"], report["distance"]["after"]
    names = {"mean": "Mean distance", "p95": "95% are within", "max": "Largest distance"}
    jacobian, alignment = report["jacobian"], report["alignment"]
    mirrored = ", mirrored" if alignment["mirrored"] else ""

    def with_share(length: float) -> Html:
        return page.join([length, " ", tag("small", f"{length / report['size']:.2%}")])

    return page.key_figures(
        [
            *((names[key], with_share(after[key]), f"{text(before[key])} before") for key in names),
            ("Mean path", with_share(report["path_length"]), "along the flow"),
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
        "Convergence at each scale", charts.lines(series, "Round", "How far the source moved")
    )


def _residuals(outcome: Outcome) -> Html:
    residuals = np.concatenate([shape.fields["residual"] for shape in outcome.deformed])
    chart = charts.histogram({"": residuals}, "Distance to the target", "Vertices (%)")
    note = "From the deformed source only. The last bar takes in all beyond it."
    return section("Residuals", chart, tag("p", note, class_="note"))


def _parameters(report: dict[str, Any]) -> Html:
    def words(value: Any) -> Any:
        if isinstance(value, bool):
            return "yes" if value else "no"
        return ", ".join(value) if isinstance(value, list) else value

    used = {name: value for name, value in report["parameters"].items() if value not in (None, [])}
    used["loss"] = re.sub(r"\w+=None, |(, )?\w+=None", "", used["loss"])  # as the fit set those
    used |= {"inverse error": report["inverse_error"], "seconds": report["seconds"]["fit"]}
    used |= report["versions"]
    return page.facts({name.replace("_", " "): words(value) for name, value in used.items()})
