"""`register info`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from .options import AsJson


def info(
    path: Annotated[Path, typer.Argument(metavar="SHAPE", help="A shape file.")],
    as_json: AsJson = False,
) -> None:
    """Say what a shape file holds."""
    from register import read

    shape = read(path)
    facts = {
        "kind": shape.kind,
        "dimension": shape.dimension,
        "points": len(shape.points),
        "triangles": len(shape.triangles),
        "segments": len(shape.segments),
        "lowest": shape.points.min(axis=0).tolist(),
        "highest": shape.points.max(axis=0).tolist(),
        "fields": list(shape.fields),
    }
    if as_json:
        typer.echo(json.dumps(facts))
        return
    for name, value in facts.items():
        items = value if isinstance(value, list) else [value]
        text = ", ".join(f"{item:.8g}" if isinstance(item, float) else str(item) for item in items)
        typer.echo(f"{name:11}{text or 'none'}")
