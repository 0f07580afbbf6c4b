"""`register distance`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from .options import (
    DATA_TERM,
    AsJson,
    Device,
    KernelName,
    LossName,
    Penalty,
    Power,
    Scales,
    Threads,
    Weights,
    length_option,
)


def distance(
    first: Annotated[Path, typer.Argument(metavar="A", help="A shape.")],
    second: Annotated[Path, typer.Argument(metavar="B", help="Another, in the same frame.")],
    loss: LossName = "sinkhorn",
    blur: Annotated[
        str | None, length_option("The transport's blur, or the kernel's width.")
    ] = None,
    reach: Annotated[
        str | None, length_option("Let transport create and destroy mass; the flat norm's ρ.")
    ] = None,
    p: Power = None,
    penalty: Penalty = None,
    kernel: KernelName = None,
    scales: Scales = None,
    unbiased: Annotated[
        bool,
        typer.Option(
            "--unbiased",
            help="For a kernel between random samples: leave out each point's pair with itself.",
            rich_help_panel=DATA_TERM,
        ),
    ] = False,
    weights: Weights = None,
    raw_masses: Annotated[
        bool,
        typer.Option(
            "--raw-masses", help="Do not scale each shape's mass to one.", rich_help_panel=DATA_TERM
        ),
    ] = False,
    device: Device = "auto",
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Print the loss between two shapes as they stand, without aligning or deforming them.

    A length L is in the files' units (0.5) or relative to the larger shape's size (1%).
    """
    from register import fitting, losses

    of_kernel = {"kernel": kernel, "scales": scales, "unbiased": unbiased or None}
    term = losses.named(loss, blur=blur, reach=reach, p=p, penalty=penalty, **of_kernel)
    found = fitting.distance(
        first, second, term, weights=weights, raw_masses=raw_masses, device=device, threads=threads
    )
    if as_json:
        typer.echo(json.dumps({"loss": loss, **found}))
    else:
        lengths = [f"{name} {found[name]:.4g}" for name in ("blur", "reach") if name in found]
        typer.echo(f"{found['value']:.7g}  ({', '.join([loss, *lengths])})")
    if not found["converged"]:
        typer.secho(
            "warning: Sinkhorn did not converge; try a larger --blur", err=True, fg="yellow"
        )
