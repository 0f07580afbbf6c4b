"""`register generate` and `register project`: using an atlas's model."""

from pathlib import Path
from typing import Annotated, Any

import typer

from register.outputs import check_writable
from register.paths import file_of

from .display import summary, warn
from .fit_options import with_fit_options
from .options import Folder, Force, OutputFile
from .study_options import NoPictures, write_objects

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="An atlas, or its model.npz.")]


def generate(
    atlas: ModelFile,
    output: OutputFile,
    sd: Annotated[
        list[float] | None,
        typer.Option(
            metavar="N", help="Standard deviations along mode 1; again for mode 2, and so on."
        ),
    ] = None,
    random: Annotated[
        int | None, typer.Option(min=0, metavar="SEED", help="Draw a shape at random.")
    ] = None,
    force: Force = False,
) -> None:
    """Make a shape from an atlas's modes; by default, the mean."""
    if sd and random is not None:
        raise typer.BadParameter("give --sd or --random, not both")

    from register.population import ShapeModel

    loaded, sd = ShapeModel.load(atlas), sd or []
    if len(sd) > len(loaded.deviations):
        raise typer.BadParameter(f"the model has only {len(loaded.deviations)} modes")
    scores = loaded.deviations[: len(sd)] * sd if random is None else loaded.random_scores(random)
    names = write_objects(loaded.generate(scores), output, force=force, inputs=[atlas])
    typer.echo(f"Wrote {names}")


@with_fit_options(without=("model", "kernel_width", "weights", "features"))
def project(
    atlas: ModelFile,
    shape: Annotated[
        list[Path],
        typer.Argument(metavar="SHAPE...", help="A file for each object."),
    ],
    output: Folder,
    force: Force = False,
    no_pictures: NoPictures = False,
    *,
    options: dict[str, Any],
) -> None:
    """Fit an atlas's modes to a new shape or, with --partial, complete a part of one.

    Writes what a pair does. The scores are in report.json.
    """
    from register.fitting import output_paths
    from register.population import ShapeModel

    outputs = output_paths(output, len(shape), pictures=not no_pictures)
    check_writable(outputs, force=force, inputs=list(map(file_of, shape)))
    result = ShapeModel.load(atlas).fit(dict(enumerate(shape)), **options)
    result.save(output, force=force, pictures=not no_pictures)
    typer.echo(summary(result.report, outputs))
    typer.echo(f"  {'first scores':14}{', '.join(f'{s:.3g}' for s in result.report['scores'][:5])}")
    warn(result.report)
