"""The root of the `geoshift` command: its command groups, `--version` and error handling."""

import sys
from typing import Annotated

import typer
from typer import Option

import geoshift
from geoshift.benchmark.runtime.garbage_collection import reduce_gc_frequency
from geoshift.cli import leaderboard, mapping, reports, sweeps
from geoshift.tasks.core.errors import GeoshiftError

new_commands = typer.Typer(help="Create a file from a template.", no_args_is_help=True)
new_commands.command("method")(leaderboard.create_method)
new_commands.command("task")(sweeps.create_task)

app = typer.Typer(
    help=geoshift.__doc__,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
# `--help` lists the commands in this order. A group without a name adds top-level commands.
app.add_typer(sweeps.commands)
app.add_typer(reports.commands)
app.add_typer(mapping.commands)
app.add_typer(leaderboard.commands, name="leaderboard")
app.add_typer(sweeps.data_commands, name="data")
app.add_typer(new_commands, name="new")
app.add_typer(sweeps.cache_commands, name="cache")


def _print_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        typer.echo(f"geoshift {version('geoshift')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None: ...


def main() -> None:
    """Run the command line. An input or I/O error exits with a message and no traceback."""
    reduce_gc_frequency()
    try:
        app()
    except (GeoshiftError, OSError) as error:
        # The message may quote an untrusted file, so replace terminal control characters.
        sys.exit("".join(c if c.isprintable() or c == "\n" else " " for c in f"error: {error}"))
