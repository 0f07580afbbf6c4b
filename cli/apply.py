"""`register apply`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from register.errors import ShapeError
from register.paths import IMAGE_EXTENSIONS, extension_of, labels_of

from .options import Force, OutputFile
from .transform_options import (
    IMAGES,
    FrameName,
    Inverse,
    Time,
    TransformFile,
    check_output,
    loaded,
    note_frame,
    showing_warnings,
)


def apply(
    transform: TransformFile,
    shape: Annotated[
        Path, typer.Argument(metavar="SHAPE", help="The shape, landmarks or image to move.")
    ],
    output: OutputFile,
    inverse: Inverse = False,
    time: Time = 1.0,
    force: Force = False,
    reference: Annotated[
        Path | None,
        typer.Option(
            metavar="IMAGE",
            help="An image where the moved one arrives, whose grid it takes.",
            rich_help_panel=IMAGES,
        ),
    ] = None,
    interpolation: Annotated[
        Literal["auto", "nearest", "linear"],
        typer.Option(help="Auto is nearest for label maps, else linear.", rich_help_panel=IMAGES),
    ] = "auto",
    outside: Annotated[
        float, typer.Option(help="The value beyond the image's edge.", rich_help_panel=IMAGES)
    ] = 0.0,
    frame: FrameName = None,
) -> None:
    """Move any shape, landmark file, image or label map by a saved transform."""
    if extension_of(output) in IMAGE_EXTENSIONS:
        if reference is None:
            raise typer.BadParameter("an image needs --reference, for the grid that it takes")
        if labels_of(shape):
            raise typer.BadParameter(f"{shape}: labels are chosen only to make a surface")
    elif reference or frame or outside or interpolation != "auto":
        raise typer.BadParameter(f"{output} is not an image, but an option for images is given")
    check_output(output, force, transform, shape, reference)
    mapping = loaded(transform, inverse=inverse)

    if reference is None:
        from register import read, write

        try:
            moved = mapping(read(shape), time)
        except ShapeError as error:
            raise ShapeError(f"{shape}: {error}") from error
        write(moved, output)
        stated = f", in {moved.frame}" if moved.frame else ""
        typer.echo(f"Moved {len(moved.points):,} points to {output}{stated}")
        return

    from register.interop import image_files, read_image, warping

    image_files.check_extension(output)
    image = read_image(shape)
    chosen = warping.chosen_interpolation(image, interpolation)
    with showing_warnings():
        warped = warping.warp_image(
            mapping, image, reference, time=time, interpolation=chosen, outside=outside, frame=frame
        )
    image_files.write_image(warped, output)
    typer.echo(f"Warped {shape} to {output}, with {chosen} interpolation")
    note_frame(mapping, frame)
