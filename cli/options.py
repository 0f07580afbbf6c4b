"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from register.errors import OptionError
from register.shapes.lengths import in_units

DATA_TERM = "Data term"


def checked_length(text: str | None) -> str | None:
    try:
        in_units(text or 1, 1.0, "it")
    except OptionError as error:
        raise typer.BadParameter(str(error)) from None
    return text


def length_option(help_text: str, panel: str = DATA_TERM) -> typer.models.OptionInfo:
    return typer.Option(metavar="L", callback=checked_length, help=help_text, rich_help_panel=panel)


LossName = Annotated[
    Literal[
        "sinkhorn", "mmd", "energy", "currents", "varifold", "landmarks", "w1", "flat", "sobolev"
    ],
    typer.Option(help="How shapes are compared.", case_sensitive=False, rich_help_panel=DATA_TERM),
]
Power = Annotated[
    int | None,
    typer.Option(
        "--p",
        min=1,
        max=2,
        help="The power in Sinkhorn's cost; 2 by default.",
        rich_help_panel=DATA_TERM,
    ),
]
Penalty = Annotated[
    Literal["kl", "tv"] | None,
    typer.Option(
        help="On mass that Sinkhorn leaves beyond its reach; kl by default.",
        case_sensitive=False,
        rich_help_panel=DATA_TERM,
    ),
]
KernelName = Annotated[
    Literal["gaussian", "laplacian", "matern", "cauchy"] | None,
    typer.Option(
        help="Of mmd, currents and varifold (gaussian by default), or of sobolev (matern).",
        case_sensitive=False,
        rich_help_panel=DATA_TERM,
    ),
]
Scales = Annotated[
    list[float] | None,
    typer.Option(
        metavar="K",
        help="Sum the kernel over K times the blur, for each K. Repeat it for each.",
        rich_help_panel=DATA_TERM,
    ),
]
Weights = Annotated[
    str | None,
    typer.Option(
        metavar="FIELD", help="Weigh both shapes by this point field.", rich_help_panel=DATA_TERM
    ),
]
Device = Annotated[
    Literal["auto", "cpu", "cuda"], typer.Option(help="Where to compute; auto chooses by size.")
]
Threads = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Cores to use; all by default.")
]
OutputFile = Annotated[
    Path, typer.Option("--output", "-o", metavar="FILE", help="Its extension sets the format.")
]
Folder = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where to write.")]
Force = Annotated[bool, typer.Option("--force", help="Replace earlier output.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
