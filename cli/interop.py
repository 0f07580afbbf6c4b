"""Commands that take a transform to other tools and data, or bring one from Deformetrica."""

from pathlib import Path
from typing import Annotated

import typer

from register.errors import FileError
from register.outputs import write_folder
from register.paths import extension_of

from .options import Folder, Force, OutputFile
from .transform_options import (
    FrameName,
    Inverse,
    Time,
    TransformFile,
    check_output,
    loaded,
    note_frame,
    showing_warnings,
)

HOLD_TEXT = ".vtk", ".vtp", ".vtu", ".csv", ".tsv"
HOLD_NUMBERS = *HOLD_TEXT, ".ply", ".gii", ".gii.gz"

Source = Annotated[Path, typer.Argument(metavar="SOURCE", help="A shape that the transform takes.")]
Target = Annotated[Path, typer.Argument(metavar="TARGET", help="A shape where it arrives.")]


def compose(
    transforms: Annotated[
        list[Path], typer.Argument(metavar="TRANSFORMS...", help="In the order that they act.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="A new .npz.")],
    inverse: Annotated[
        bool, typer.Option("--inverse", help="Write the inverse of it all.")
    ] = False,
    force: Force = False,
) -> None:
    """Join saved transforms into one, or invert one."""
    _require_suffix(output, ".npz")
    check_output(output, force, *transforms)
    loaded(*transforms, inverse=inverse).save(output)
    typer.echo(f"Wrote {output}")


def export(
    transform: TransformFile,
    reference: Annotated[
        Path,
        typer.Option(
            metavar="IMAGE", help="The grid: the source's image or, with --inverse, the target's."
        ),
    ],
    output: OutputFile,
    inverse: Inverse = False,
    time: Time = 1.0,
    divide: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=1000,
            metavar="N",
            help="Cut the grid's steps into N; by default, as needed for a tenth of a voxel.",
        ),
    ] = None,
    frame: FrameName = None,
    force: Force = False,
) -> None:
    """Write a displacement field, as NIfTI or NRRD, for ITK, ANTs and Slicer.

    The field takes the source's points to the target. Those tools resample an image, and Slicer
    moves everything, by looking backwards: for them to move the source, use --inverse.
    """
    check_output(output, force, transform, reference)
    from register import interop

    interop.image_files.check_extension(output)
    mapping = loaded(transform, inverse=inverse)
    grid = interop.read_image(reference)
    with showing_warnings():
        field = interop.displacement_field(mapping, grid, time=time, divide=divide, frame=frame)
    interop.write_image(field, output)
    start, end = ("target", "source") if inverse else ("source", "target")
    typer.echo(
        f"Wrote {' x '.join(map(str, field.voxels.shape[:3]))} vectors to {output}. They take "
        f"points from the {start} to the {end}, and resample the {end}'s images onto the {start}."
    )
    if not divide and field.voxels.shape[:3] != grid.voxels.shape[:3]:
        typer.echo(
            "The grid is finer than the reference's, to keep points within a tenth of a voxel. "
            "To resample images only, --divide 1 is enough."
        )
    note_frame(mapping, frame)


def transfer(
    transform: TransformFile,
    source: Source,
    target: Target,
    output: OutputFile,
    fields: Annotated[
        list[str] | None,
        typer.Option("--field", metavar="NAME", help="May be repeated; all fields by default."),
    ] = None,
    inverse: Inverse = False,
    force: Force = False,
) -> None:
    """Write SOURCE, unmoved, with the labels and other fields of TARGET at its vertices."""
    check_output(output, force, transform, source, target)
    from register import interop, read, write

    given = read(source)
    labelled = interop.transfer(loaded(transform, inverse=inverse), given, target, fields)
    added = list(labelled.fields)[len(given.fields) :]
    for name in added:  # a writer leaves out what its format has no place for
        is_text = labelled.fields[name].dtype.kind in "USO"
        formats = HOLD_TEXT if is_text else HOLD_NUMBERS
        if extension_of(output) not in formats:
            raise FileError(f"{output}: cannot hold the field {name!r}; use {', '.join(formats)}")
    write(labelled, output)
    typer.echo(f"Wrote {output}, with {', '.join(added)}")


def correspond(
    transform: TransformFile,
    source: Source,
    target: Target,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="A CSV table.")],
    inverse: Inverse = False,
    force: Force = False,
) -> None:
    """Write where on TARGET each vertex of SOURCE lands: the nearest vertex and the very point."""
    _require_suffix(output, ".csv")
    check_output(output, force, transform, source, target)
    from register import interop

    found = interop.correspond(loaded(transform, inverse=inverse), source, target)
    found.save(output)
    typer.echo(f"Wrote {len(found.points):,} rows to {output}")


def import_deformetrica(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="Deformetrica's model.xml.")],
    output: Folder,
    data_set: Annotated[
        Path | None, typer.Argument(metavar="DATA_SET", show_default="data_set.xml beside MODEL")
    ] = None,
    parameters: Annotated[
        Path | None,
        typer.Option(
            "--parameters",
            "-p",
            metavar="FILE",
            show_default="optimization_parameters.xml beside MODEL",
        ),
    ] = None,
    results: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="What it wrote.", show_default="output beside MODEL"),
    ] = None,
    force: Force = False,
) -> None:
    """Turn a Deformetrica registration or atlas into DIR/SUBJECT/transform.npz."""
    from register import interop

    with showing_warnings():
        transforms = interop.import_deformetrica(model, data_set, parameters, results)
    listing = "".join(f"{name}\n" for name in transforms)
    writers = {"subjects.txt": lambda path: path.write_text(listing, encoding="utf-8")}
    writers |= {f"{name}/transform.npz": each.save for name, each in transforms.items()}
    write_folder(output, writers, force=force)
    typer.echo(f"Wrote {output / 'SUBJECT' / 'transform.npz'} for {', '.join(transforms)}")


def _require_suffix(output: Path, suffix: str) -> None:
    if output.suffix.lower() != suffix:
        raise typer.BadParameter(f"{output}: the name must end in {suffix}")
