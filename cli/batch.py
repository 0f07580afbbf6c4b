"""`register batch`."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from .display import progress_bar
from .fit_options import with_fit_options
from .options import Folder
from .study_options import NoPictures, Scheduler

INTERRUPTED = 130  # as shells report Ctrl-C
NAMED_WARNINGS = 5


@with_fit_options()
def batch(
    output: Folder,
    source: Annotated[
        Path | None, typer.Argument(metavar="SOURCE", help="The shape to deform.")
    ] = None,
    targets: Annotated[
        list[Path] | None,
        typer.Argument(metavar="TARGETS...", help="The shapes to reach, or folders of them."),
    ] = None,
    manifest: Annotated[
        Path | None,
        typer.Option(
            metavar="CSV", help="A table with columns source and target, in place of the shapes."
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Fit every pair again.")] = False,
    no_pictures: NoPictures = False,
    scheduler: Scheduler = None,
    *,
    options: dict[str, Any],
) -> None:
    """Deform SOURCE onto each of the TARGETS, or fit the pairs of a manifest.

    Each pair gets a folder in DIR, beside summary.csv and index.html. A pair that fails does so
    alone. The same command again fits only what is missing or has changed.
    """
    if source if manifest else not targets:
        raise typer.BadParameter("give SOURCE and at least one TARGET, or else --manifest")
    try:
        with progress_bar() as progress:
            from register.population import batches

            outcomes = batches.batch(
                source,
                targets or None,
                output,
                manifest=manifest,
                force=force,
                pictures=not no_pictures,
                scheduler=scheduler,
                progress=progress,
                **options,
            )
    except KeyboardInterrupt:
        again = "run it again without --force" if force else "run it again"
        typer.echo(f"register: interrupted; finished pairs are kept, so {again} to go on", err=True)
        raise typer.Exit(INTERRUPTED) from None

    counts = Counter(outcome.status for outcome in outcomes)
    reused = sum(outcome.reused for outcome in outcomes)
    typer.echo(
        f"Fitted {len(outcomes) - counts['failed']} of {len(outcomes)} pairs"
        f"{f' ({reused} in an earlier run)' if reused else ''}: "
        f"{counts['warning']} with warnings, {counts['failed']} failed.\n"
        f"  wrote {output}: summary.csv, and index.html with the worst fits first"
    )
    for outcome in [each for each in outcomes if each.status == "warning"][:NAMED_WARNINGS]:
        typer.secho(f"warning: {outcome.name}: {outcome.message}", err=True, fg="yellow")
    for outcome in outcomes:
        if outcome.status == "failed":
            typer.secho(f"register: {outcome.name} failed: {outcome.message}", err=True, fg="red")
    if counts["failed"]:
        raise typer.Exit(1)
