"""What a fit shows in the terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer


@contextmanager
def progress_bar() -> Iterator[Callable[[float, str], None]]:
    """Yield a function that moves a bar on standard error, if that is a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
    hidden = not sys.stderr.isatty()
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=hidden) as bar:
        task = bar.add_task("Loading", total=1.0)
        yield lambda share, doing: bar.update(task, completed=share, description=doing)


def summary(report: dict[str, Any], outputs: list[Path]) -> str:
    before, after = report["distance"]["before"], report["distance"]["after"]
    alignment, jacobian, used = report["alignment"], report["jacobian"], report["parameters"]
    verdict = "with warnings" if report["warnings"] else "no warnings"
    rows = {
        "distance": f"mean {before['mean']:.3g} -> {after['mean']:.3g}, "
        f"largest {before['max']:.3g} -> {after['max']:.3g} "
        f"(the target's size is {report['size']:.4g})",
        "alignment": f"turned {alignment['rotation_degrees']:.0f} degrees, "
        f"scaled by {alignment['scale']:.3g}{', mirrored' if alignment['mirrored'] else ''}",
        "deformation": f"mean path {report['path_length']:.3g}, "
        f"Jacobian {jacobian['min']:.2g} to {jacobian['max']:.3g}",
        "finest scale": f"blur {used['blur']:.3g}, kernel width {used['kernel_width']:.3g}",
        "wrote": f"{outputs[0].parent}: {', '.join(sorted(path.name for path in outputs))}",
    }
    heading = (
        f"Fitted in {report['seconds']['fit']:.1f} s, {verdict}. Lengths are in the target's units."
    )
    return "\n".join([heading, *(f"  {name:14}{text}" for name, text in rows.items())])


def warn(report: dict[str, Any]) -> None:
    for warning in report["warnings"]:
        typer.secho(f"warning: {warning}", err=True, fg="yellow")
