"""`register view`."""

from pathlib import Path
from typing import Annotated

import typer

from .options import Force


def view(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder that a fit wrote.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Instead of a window: a .png figure, a .gif of the flow, "
            "a .pvd series for ParaView, or an .html report.",
        ),
    ] = None,
    colour: Annotated[
        str,
        typer.Option(
            "--colour",
            "--color",
            metavar="NAME",
            help="residual, displacement, log-jacobian, correspondence, or a field of the source.",
        ),
    ] = "residual",
    layers: Annotated[
        list[str] | None,
        typer.Option(
            "--layer", metavar="NAME", help="Add grid, momenta or transport. May be repeated."
        ),
    ] = None,
    turn: Annotated[
        tuple[float, float],
        typer.Option(
            metavar="RIGHT UP", help="Swing 3-D shapes by these degrees.", show_default=False
        ),
    ] = (0, 0),
    force: Force = False,
) -> None:
    """Show a fit in a window, or write a picture of it."""
    from register.fitting.drawing.showing import show
    from register.fitting.drawing.staging import Look
    from register.fitting.outcome import Outcome

    show(Outcome.load(folder), output, Look(colour, layers or (), turn), force=force)
    if output:
        typer.echo(f"Wrote {output}")
