"""`register apply`."""

from pathlib import Path
from typing import Annotated

import typer

from register.errors import FileError, ShapeError

from .options import Force, protect_inputs


def apply(
    transform: Annotated[Path, typer.Argument(metavar="TRANSFORM", help="A fit's transform.npz.")],
    shape: Annotated[Path, typer.Argument(metavar="SHAPE", help="The shape or landmarks to move.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Its extension sets the format.")
    ],
    inverse: Annotated[
        bool, typer.Option("--inverse", help="Go from the target back to the source.")
    ] = False,
    time: Annotated[
        float, typer.Option(help="How far along the flow: 0 is the aligned source, 1 the target.")
    ] = 1.0,
    force: Force = False,
) -> None:
    """Move any shape by a saved transform."""
    protect_inputs([transform, shape], [output])
    if output.exists() and not force:
        raise FileError(f"{output}: already exists; choose another name, or use --force")

    from register import Transform, read, write

    mapping = Transform.load(transform)
    try:
        moved = (mapping.inverse() if inverse else mapping)(read(shape), time)
    except ShapeError as error:
        raise ShapeError(f"{shape}: {error}") from error
    write(moved, output)
    typer.echo(f"Moved {len(moved.points):,} points to {output}")
