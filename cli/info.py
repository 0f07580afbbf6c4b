"""`register info`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from register.errors import FileError

from .options import AsJson


def info(
    path: Annotated[Path, typer.Argument(metavar="SHAPE", help="A shape file.")],
    as_json: AsJson = False,
) -> None:
    """Say what a shape file holds."""
    from register import read
    from register.io.gifti import DetachedTrianglesError

    try:
        shape = read(path)
        triangles = len(shape.triangles)
    except FileError as error:
        if not isinstance(error.__cause__, DetachedTrianglesError):
            raise
        shape, triangles = error.__cause__.cloud, error.__cause__.triangles
        typer.secho(f"warning: {error}; no other command can use it", err=True, fg="yellow")
    facts = {
        "kind": "surface" if triangles else shape.kind,
        "dimension": shape.dimension,
        "points": len(shape.points),
        "triangles": triangles,
        "segments": len(shape.segments),
        "frame": shape.frame,
        "lowest": shape.points.min(axis=0).tolist(),
        "highest": shape.points.max(axis=0).tolist(),
        "fields": list(shape.fields),
    }
    if as_json:
        typer.echo(json.dumps(facts))
        return
    for name, value in facts.items():
        items = value if isinstance(value, list) else [value] * (value is not None)
        text = ", ".join(f"{item:.8g}" if isinstance(item, float) else str(item) for item in items)
        typer.echo(f"{name:11}{''.join(filter(str.isprintable, text)) or 'none'}")
