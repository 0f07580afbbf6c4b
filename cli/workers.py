"""The option of commands that can spread their work over a cluster."""

from typing import Annotated

import typer

Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS", help="Work on this Dask scheduler's cluster, not on local cores."
    ),
]
