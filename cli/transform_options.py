"""What the commands that use a saved transform share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from register.errors import ResultWarning
from register.outputs import check_file
from register.paths import file_of

if TYPE_CHECKING:
    from register import Transform

IMAGES = "Images"

TransformFile = Annotated[Path, typer.Argument(metavar="TRANSFORM", help="A fit's transform.npz.")]
Inverse = Annotated[bool, typer.Option("--inverse", help="Go from the target back to the source.")]
Time = Annotated[
    float, typer.Option(help="How far along the flow: 0 is the aligned source, 1 the target.")
]
FrameName = Annotated[
    Literal["LPS", "RAS"] | None,
    typer.Option(
        help="The axes of fitted shapes whose files stated none; the image's own by default.",
        case_sensitive=False,
        rich_help_panel=IMAGES,
    ),
]


def check_output(output: Path, force: bool, *inputs: Path | None) -> None:
    check_file(output, force=force, inputs=[file_of(path) for path in inputs if path])


def loaded(*paths: Path, inverse: bool) -> "Transform":
    """Return the transforms in turn as one, or the inverse of that."""
    from register import Transform

    whole = reduce(Transform.then, map(Transform.load, paths))
    return whole.inverse() if inverse else whole


@contextmanager
def showing_warnings() -> Iterator[None]:
    with warnings.catch_warnings(record=True, action="always", category=ResultWarning) as caught:
        yield
    for warning in caught or ():
        typer.secho(f"warning: {warning.message}", err=True, fg="yellow")


def note_frame(transform: "Transform", frame: str | None) -> None:
    if not (transform.frames or frame):
        typer.echo(
            "The shapes stated no frame, so they were taken to share the image's; see --frame"
        )
