"""Options and output that the commands of a study share."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from register.outputs import check_file

from .fit_options import DEFORMATION

AtlasFolder = Annotated[Path, typer.Argument(metavar="ATLAS", help="The folder of an atlas.")]
Metadata = Annotated[
    Path, typer.Option(metavar="CSV", help="A table with a row for each subject, and its name.")
]
Model = Annotated[
    Literal["geodesic", "textbook"],
    typer.Option(
        "--model",
        help="A sum of Gaussians; or one Gaussian and the plain loss.",
        rich_help_panel=DEFORMATION,
    ),
]
NoPictures = Annotated[bool, typer.Option("--no-pictures", help="Draw nothing.")]
ObjectCount = Annotated[
    int, typer.Option("--objects", min=1, metavar="N", help="Every N files are one subject.")
]
Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS", help="Work on this Dask scheduler's cluster, not on local cores."
    ),
]


def grouped(paths: Sequence[Path], objects: int) -> list[Any]:
    """Return a path for each subject or, for several objects, a dictionary of paths."""
    if len(paths) % objects:
        raise typer.BadParameter(f"{len(paths)} files are not subjects of {objects} objects each")
    rows = [paths[first : first + objects] for first in range(0, len(paths), objects)]
    return [dict(enumerate(row)) if objects > 1 else row[0] for row in rows]


def write_objects(shapes: Any, path: Path, *, force: bool, inputs: Iterable[Path]) -> str:
    """Write a shape, or several objects as FILE, FILE_2 and so on; return their names."""
    from register import write
    from register.paths import stem_of

    objects, stem = shapes if isinstance(shapes, list) else [shapes], stem_of(path)
    extension = path.name.removeprefix(stem)
    paths = [path, *(path.with_name(f"{stem}_{k + 1}{extension}") for k in range(1, len(objects)))]
    for each in paths:
        check_file(each, force=force, inputs=inputs)
    for shape, each in zip(objects, paths, strict=True):
        write(shape, each)
    return ", ".join(map(str, paths))
