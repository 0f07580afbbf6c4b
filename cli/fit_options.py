"""The options of a fit, which every command that fits takes alike."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal

import typer

from .options import (
    DATA_TERM,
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

ALIGNMENT, DEFORMATION = "Alignment", "Deformation"
Command = Callable[..., None]


def with_fit_options(*, without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Add the options to a command, whose parameter `options` gets them as keywords of `fit`."""
    shared = {
        name: parameter
        for name, parameter in inspect.signature(_declarations).parameters.items()
        if name not in without
    }

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            options = {name: given.pop(name) for name in shared}
            command(**given, options=options)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]
        run.__signature__ = inspect.Signature([*own, *shared.values()])  # type: ignore[attr-defined]
        run.__annotations__ = _declarations.__annotations__ | command.__annotations__
        return run

    return decorate


def _declarations(
    *,
    loss: LossName = "sinkhorn",
    blur: Annotated[str | None, length_option("The finest detail to match.")] = None,
    reach: Annotated[
        str | None, length_option("How far transport looks, at the end; the flat norm's ρ.")
    ] = None,
    p: Power = None,
    penalty: Penalty = None,
    kernel: KernelName = None,
    scales: Scales = None,
    partial: Annotated[
        bool,
        typer.Option(
            "--partial",
            help="The target shows only a part of the source.",
            rich_help_panel=DATA_TERM,
        ),
    ] = False,
    weights: Weights = None,
    features: Annotated[
        list[str] | None,
        typer.Option(
            "--feature",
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
    threads: Threads = None,
) -> None:
    """Typer reads options from a signature."""
