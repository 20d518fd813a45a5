"""The commands that write HTML reports of sweeps and studies."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import geoshift
from geoshift.api.reports import Study
from geoshift.cli.options import DataDirectory

commands = typer.Typer()


@commands.command("analyze")
def analyze_sweep(
    runs: Annotated[Path, Argument(help="A sweep's directory.")] = Path("runs"),
    task: Annotated[str | None, Option(help="A name or a task file. Default: all.")] = None,
    method: Annotated[
        list[str] | None, Option(help="Plot it in detail. Repeatable. Default: the best two.")
    ] = None,
    out: Annotated[Path | None, Option(help="Default: report.html in the directory.")] = None,
    pdf: Annotated[Path | None, Option(help="A directory for each figure as a PDF.")] = None,
    data: DataDirectory = None,
) -> None:
    """Write a sweep's tables and figures into one HTML file."""
    typer.echo(geoshift.analyze(runs, out, task, method or (), data, pdf))


@commands.command("study")
def run_study(
    name: Study,
    data: DataDirectory = None,
    out: Annotated[Path | None, Option(help="Default: NAME.html in the --runs directory.")] = None,
    runs: Annotated[Path, Option(help="The directory for trained runs.")] = Path("runs"),
) -> None:
    """Rerun a paper's experiment under its original protocol, and print its tables."""
    out = out or runs / f"{name}.html"
    typer.echo(str(geoshift.study(name, out, data, runs=runs)), nl=False)
    typer.echo(f"The report is {out}.", err=True)
