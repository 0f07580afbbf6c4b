"""`register SOURCE TARGET`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from register.outputs import check_writable
from register.paths import file_of, stem_of

from .display import progress_bar, summary, warn
from .fit_options import with_fit_options
from .options import DATA_TERM, Force


@with_fit_options()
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
    landmarks: Annotated[
        tuple[Path, Path] | None,
        typer.Option(
            metavar="SOURCE_FILE TARGET_FILE",
            help="Points that correspond row by row, to guide the fit.",
            rich_help_panel=DATA_TERM,
        ),
    ] = None,
    no_pictures: Annotated[
        bool,
        typer.Option("--no-pictures", help="Write no report.html. `register view` still works."),
    ] = False,
    *,
    options: dict[str, Any],
) -> None:
    """Deform SOURCE onto TARGET, and write the deformed shape, the transform and a report.

    Shapes are meshes (VTK, VTP, VTU, PLY, OBJ, STL, OFF, GLB, GIFTI, FreeSurfer), streamlines (TRK,
    TCK), points (Slicer markups, CSV, TSV, XYZ, TXT, NPY), or NIfTI or NRRD label maps, of which
    `seg.nii.gz:3,5` takes two labels. Every default comes from the shapes.
    A length L is in the target's units (0.5) or relative to its size (1%).
    """
    paths = [source, target, *(more or [])]
    if len(paths) % 2:
        raise typer.BadParameter(f"shapes come in pairs, but {paths[-1]} has no target")
    folder = output or Path(f"{stem_of(source)}_to_{stem_of(target)}")
    sources, targets = (dict(enumerate(paths[side::2], start=1)) for side in (0, 1))

    with progress_bar() as progress:
        from register import fitting
        from register.engine import engine_threads

        outputs = fitting.output_paths(folder, len(sources), pictures=not no_pictures)
        inputs = [file_of(path) for path in (*paths, *(landmarks or ()))]
        check_writable(outputs, force=force, inputs=inputs)
        result = fitting.fit(
            sources if more else source,
            targets if more else target,
            landmarks=landmarks,
            progress=progress,
            **options,
        )
        progress(0.98, "Writing")
        with engine_threads(options["threads"]):
            result.save(folder, force=force, pictures=not no_pictures)
    typer.echo(summary(result.report, [path for path in outputs if path.exists()]))
    warn(result.report)
