"""`register regress`, `register predict` and `register transport`: change over time."""

from pathlib import Path
from typing import Annotated, Any

import typer

from register.outputs import check_writable

from .display import progress_bar, warn
from .fit_options import with_fit_options
from .options import Folder, Force, OutputFile
from .study_options import (
    Metadata,
    Model,
    NoPictures,
    ObjectCount,
    Scheduler,
    grouped,
    write_objects,
)


@with_fit_options(without=("model",))
def regress(
    shapes: Annotated[
        list[Path], typer.Argument(metavar="SHAPES...", help="The subjects, or their atlas.")
    ],
    metadata: Metadata,
    time: Annotated[str, typer.Option(metavar="COLUMN", help="Numbers in any unit, or dates.")],
    output: Folder,
    at: Annotated[
        list[str] | None, typer.Option(metavar="TIME", help="Predict this time. May be repeated.")
    ] = None,
    objects: ObjectCount = 1,
    geodesic_model: Model = "geodesic",
    force: Force = False,
    no_pictures: NoPictures = False,
    scheduler: Scheduler = None,
    *,
    options: dict[str, Any],
) -> None:
    """Fit one geodesic through SHAPES at their times, and predict others.

    Unless it is given, their atlas is built first, in DIR/atlas, with the options of a fit.
    """
    with progress_bar() as progress:
        from register import population
        from register.population import atlases, regression, subjects, times

        check_writable([output / regression.HEAD], force=force)
        study, given = None, grouped(shapes, objects)
        if len(shapes) == 1 and (shapes[0] / atlases.HEAD).exists():
            study = population.Atlas.load(shapes[0])
        names = study.names if study else [each.name for each in subjects.subjects_of(given)]
        column = population.read_column(metadata, time, names)
        # Mistakes in the times are found before the atlas is built.
        times.as_numbers([*(value for value in column.values() if value is not None), *(at or ())])
        study = study or population.atlas(
            given,
            output / "atlas",
            model=geodesic_model,
            force=force,
            pictures=not no_pictures,
            scheduler=scheduler,
            progress=progress,
            **options,
        )
        result = population.regress(study, column)
        result.save(output, at=at or (), force=force, pictures=not no_pictures, inputs=[metadata])
    report = result.report
    typer.echo(
        f"{time} explains {report['explained']:.1%} of the variance of "
        f"{len(report['residuals'])} subjects, p = {report['p_value']:.2g}.\n"
        f"  wrote {output}: regression.npz, baseline.vtk{', predicted_TIME.vtk' if at else ''}"
    )
    warn(report)


def predict(
    regression: Annotated[
        Path, typer.Argument(metavar="REGRESSION", help="Its folder, or its regression.npz.")
    ],
    at: Annotated[str, typer.Option(metavar="TIME", help="A number or a date, as in the table.")],
    output: OutputFile,
    force: Force = False,
) -> None:
    """Write the shape that a regression predicts at a time."""
    from register.population import Regression

    shapes = Regression.load(regression).predict(at)
    typer.echo(f"Wrote {write_objects(shapes, output, force=force, inputs=[regression])}")


@with_fit_options(without=("model",))
def transport(
    shapes: Annotated[
        list[Path],
        typer.Argument(
            metavar="BEFORE AFTER OTHER", help="One subject at two times, and another subject."
        ),
    ],
    output: Folder,
    objects: ObjectCount = 1,
    geodesic_model: Model = "geodesic",
    force: Force = False,
    *,
    options: dict[str, Any],
) -> None:
    """Change OTHER as BEFORE changed into AFTER, by parallel transport."""
    if len(subjects := grouped(shapes, objects)) != 3:
        raise typer.BadParameter("give three subjects: BEFORE, AFTER and OTHER")

    from register import population

    check_writable([output / "transport.json"], force=force)
    result = population.transport(*subjects, model=geodesic_model, **options)
    result.save(output, force=force, inputs=shapes)
    norms = result.report["kernel_norm"]
    typer.echo(
        f"Carried a change of kernel norm {norms['before']:.3g}; it is now {norms['after']:.3g}.\n"
        f"  wrote {output}: deformed.vtk, transform.npz, transport.json"
    )
    warn(result.report)
