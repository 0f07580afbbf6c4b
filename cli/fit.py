"""`register SOURCE TARGET`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from .display import progress_bar, summary
from .options import DATA_TERM, Device, Force, LossName, Weights, length_option, protect_inputs

ALIGNMENT, DEFORMATION = "Alignment", "Deformation"


def fit(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="The shape to deform.")],
    target: Annotated[Path, typer.Argument(metavar="TARGET", help="The shape to reach.")],
    more: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="SOURCE TARGET", help="More pairs of objects, under one deformation."
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="DIR", help="Where to write.", show_default="SOURCE_to_TARGET"
        ),
    ] = None,
    force: Force = False,
    loss: LossName = "sinkhorn",
    blur: Annotated[str | None, length_option("The finest detail to match.")] = None,
    reach: Annotated[str | None, length_option("How far Sinkhorn looks, at the end.")] = None,
    partial: Annotated[
        bool,
        typer.Option(
            "--partial",
            help="The target shows only a part of the source.",
            rich_help_panel=DATA_TERM,
        ),
    ] = False,
    landmarks: Annotated[
        tuple[Path, Path] | None,
        typer.Option(
            metavar="SOURCE_FILE TARGET_FILE",
            help="Points that correspond row by row, to guide the fit.",
            rich_help_panel=DATA_TERM,
        ),
    ] = None,
    weights: Weights = None,
    feature: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIELD",
            help="A point field whose values should match. May be repeated.",
            rich_help_panel=DATA_TERM,
        ),
    ] = None,
    align: Annotated[
        Literal["none", "rigid", "similarity", "affine"],
        typer.Option(help="What to remove before deforming.", rich_help_panel=ALIGNMENT),
    ] = "rigid",
    any_pose: Annotated[
        bool,
        typer.Option(
            "--any-pose",
            help="Search all orientations and scales first.",
            rich_help_panel=ALIGNMENT,
        ),
    ] = False,
    allow_mirror: Annotated[
        bool,
        typer.Option("--allow-mirror", help="Let that search reflect.", rich_help_panel=ALIGNMENT),
    ] = False,
    quality: Annotated[
        Literal["draft", "standard", "fine"],
        typer.Option(help="Trade time for a closer fit.", rich_help_panel=DEFORMATION),
    ] = "standard",
    stiffness: Annotated[
        float,
        typer.Option(help="Above 1, deform less; below, more.", rich_help_panel=DEFORMATION),
    ] = 1.0,
    kernel_width: Annotated[
        str | None, length_option("The smallest scale that is deformed.", DEFORMATION)
    ] = None,
    model: Annotated[
        Literal["stages", "geodesic", "textbook"],
        typer.Option(
            help="One geodesic per scale; one in all; or one Gaussian and the plain loss.",
            rich_help_panel=DEFORMATION,
        ),
    ] = "stages",
    device: Device = "auto",
    no_pictures: Annotated[
        bool, typer.Option("--no-pictures", help="Draw nothing. No command draws yet.")
    ] = False,
) -> None:
    """Deform SOURCE onto TARGET, and write deformed.vtk, transform.npz and report.json.

    Shapes are VTK, VTP, PLY, OBJ, STL or CSV files. Every default comes from the shapes.
    A length L is in the target's units (0.5) or relative to its size (1%).
    """
    paths = [source, target, *(more or [])]
    if len(paths) % 2:
        raise typer.BadParameter(f"shapes come in pairs, but {paths[-1]} has no target")
    folder = output or Path(f"{source.stem}_to_{target.stem}")
    sources, targets = (dict(enumerate(paths[side::2], start=1)) for side in (0, 1))

    with progress_bar() as progress:
        from register import fitting

        outputs = fitting.output_paths(folder, len(sources))
        protect_inputs([*paths, *(landmarks or ())], outputs)
        fitting.check_writable(outputs, force=force)
        result = fitting.fit(
            sources if more else source,
            targets if more else target,
            loss,
            blur=blur,
            reach=reach,
            landmarks=landmarks,
            progress=progress,
            model=model,
            quality=quality,
            align=align,
            any_pose=any_pose,
            allow_mirror=allow_mirror,
            partial=partial,
            stiffness=stiffness,
            kernel_width=kernel_width,
            weights=weights,
            features=feature or (),
            device=device,
        )
        result.save(folder, force=force)
    typer.echo(summary(result.report, outputs))
    for warning in result.report["warnings"]:
        typer.secho(f"warning: {warning}", err=True, fg="yellow")
