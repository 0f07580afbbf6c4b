"""`register atlas` and `register groups`."""

import re
from pathlib import Path
from statistics import mean
from typing import Annotated, Any

import typer

from .display import progress_bar, warn
from .fit_options import with_fit_options
from .options import Folder, Force
from .study_options import (
    AtlasFolder,
    Metadata,
    Model,
    NoPictures,
    ObjectCount,
    Scheduler,
    grouped,
)


@with_fit_options(without=("model",))
def atlas(
    shapes: Annotated[
        list[Path], typer.Argument(metavar="SHAPES...", help="The subjects, or folders of them.")
    ],
    output: Folder,
    objects: ObjectCount = 1,
    start: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="The mesh for the template to keep; once for each object.",
            show_default="the first subject",
        ),
    ] = None,
    geodesic_model: Model = "geodesic",
    force: Force = False,
    no_pictures: NoPictures = False,
    scheduler: Scheduler = None,
    *,
    options: dict[str, Any],
) -> None:
    """Find the mean of SHAPES, fit it to each of them, and analyse their modes.

    Writes template.vtk, scores.csv, model.npz, atlas.html and a folder for each subject.
    After an interruption, the same command resumes.
    """
    subjects = grouped(shapes, objects)
    with progress_bar() as progress:
        from register import population

        result = population.atlas(
            subjects,
            output,
            start=dict(enumerate(start)) if start else None,
            model=geodesic_model,
            force=force,
            pictures=not no_pictures,
            scheduler=scheduler,
            progress=progress,
            **options,
        )
    distances = [subject["distance_percent"] for subject in result.report["subjects"]]
    shares = ", ".join(f"{share:.0%}" for share in result.model.explained[:5]) or "nothing"
    typer.echo(
        f"Built an atlas of {len(result.names)} subjects.\n"
        f"  distance  mean {mean(distances):.2g}% of the size, worst {max(distances):.2g}%\n"
        f"  modes     the first explain {shares}\n"
        f"  wrote     {output}: template.vtk, scores.csv, model.npz and a folder for each subject"
    )
    warn(result.report)


def groups(
    folder: AtlasFolder,
    metadata: Metadata,
    by: Annotated[str, typer.Option(metavar="COLUMN", help="Its groups, or a measurement.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="DIR", help="Where to write.", show_default="ATLAS/by_COLUMN"
        ),
    ] = None,
    permutations: Annotated[int, typer.Option(min=1, help="How often to shuffle.")] = 4999,
    force: Force = False,
    no_pictures: NoPictures = False,
) -> None:
    """Test whether groups of an atlas's subjects differ in shape, and show where."""
    from register import population

    output = output or folder / ("by_" + re.sub(r"\W+", "_", by))
    study = population.Atlas.load(folder)
    labels = population.read_column(metadata, by, study.names)
    result = population.compare(study, labels, permutations=permutations)
    result.save(output, force=force, pictures=not no_pictures, inputs=[metadata])
    report = result.report
    sizes = ", ".join(f"{name} ({count})" for name, count in (report["groups"] or {}).items())
    typer.echo(
        f"{by} explains {report['explained']:.1%} of the variance, p = {report['p_value']:.2g}.\n"
        f"  tested    {sizes or 'a straight-line trend'}\n"
        f"  left out  {', '.join(report['left_out']) or 'nobody'}\n"
        f"  wrote     {output}: groups.json, and groups.vtk with where the difference lies"
    )
    warn(report)
