"""Put the commands together, and turn errors into one line."""

import gc
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from register.errors import RegisterError, needing_memory

from .apply import apply
from .atlas import atlas, groups
from .batch import batch
from .distance import distance
from .fit import fit
from .growth import predict, regress, transport
from .info import info
from .interop import compose, correspond, export, import_deformetrica, transfer
from .model import generate, project
from .view import view


class Commands(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Read `register A B` as `register fit A B`."""
        if args and args[0] not in {*self.commands, "-h", "--help", "--version"}:
            args = ["fit", *args]
        return super().parse_args(ctx, args or ["--help"])

    def main(self, *args: Any, **kwargs: Any) -> Any:
        try:
            with needing_memory("the command"):
                sys.exit(super().main(*args, **{**kwargs, "standalone_mode": False}))
        except RegisterError as error:
            message, status = str(error), 1
        except typer.TyperException as error:
            message, status = f"{error.format_message()} (see --help)", 2
        typer.echo(f"register: {' '.join(message.splitlines())}", err=True)
        sys.exit(status)


app = typer.Typer(
    cls=Commands,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
PANELS: dict[str, list[Any]] = {
    "Shapes": [fit, view, distance, info],
    "Transforms": [apply, compose, export, transfer, correspond, import_deformetrica],
    "Studies": [batch, atlas, groups, generate, project, regress, predict, transport],
}
for panel, commands in PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"register {version('register')}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Deform one mesh, curve set or point cloud onto another, smoothly and invertibly.

    `register SOURCE TARGET` is short for `register fit SOURCE TARGET`.
    See `register fit --help` for its options.
    """


def run() -> None:
    """The console script."""
    # Importing torch and Numba makes a million lasting objects, which the collector would rescan.
    gc.set_threshold(200_000)
    try:
        app()
    finally:
        gc.freeze()
