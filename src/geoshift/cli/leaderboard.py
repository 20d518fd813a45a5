"""The `geoshift leaderboard` commands, and `geoshift new method`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import geoshift
from geoshift.cli.options import DataDirectory, get_output_width
from geoshift.leaderboard.export.formats import Format
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.text import format_plain_table

commands = typer.Typer(help="Read and publish results.", no_args_is_help=True)

CheckoutDirectory = Annotated[
    Path | None, Option(help="A clone of the repository. Default: the one installed from.")
]
ReleaseName = Annotated[str | None, Option(help="A frozen version.")]
EntryName = Annotated[str, Argument(help="An entry's file, or its name.")]


@commands.command("show")
def show_boards(
    runs: Annotated[
        Path | None, Option(help="A sweep's directory. Default: what is published.")
    ] = None,
    task: Annotated[str | None, Option(help="Show only this task.")] = None,
    release: ReleaseName = None,
    format: Format = "table",
    per_class: Annotated[bool, Option("--per-class", help="Add each class's score.")] = False,
    checkout: CheckoutDirectory = None,
) -> None:
    """Print the boards."""
    tables = geoshift.load_tables(runs, task, release=release, checkout=checkout)
    if runs is None:
        typer.echo("These are the published boards. For a sweep's boards, pass --runs.", err=True)
    typer.echo(geoshift.render(tables, format, per_class, get_output_width()), nl=False)


@commands.command("build")
def build_site(out: Path = Path("site"), checkout: CheckoutDirectory = None) -> None:
    """Write the site, and print the path of its index page."""
    typer.echo(geoshift.build_site(out, checkout))


@commands.command("findings")
def print_findings(
    release: ReleaseName = None,
    runs: Annotated[
        Path | None, Option(help="First save this sweep's checkpoint scores and searches.")
    ] = None,
    checkout: CheckoutDirectory = None,
) -> None:
    """Print the findings across all boards, as Markdown."""
    typer.echo(geoshift.findings(release, runs, checkout), nl=False)


@commands.command("submit")
def submit_runs(
    runs: Annotated[Path, Argument(help="A sweep's directory.")],
    author: Annotated[str, Option(help="Shown with the entries.")] = "",
    notes: Annotated[str, Option(help="Shown with the entries.")] = "",
    checkout: CheckoutDirectory = None,
) -> None:
    """Turn finished runs into one file for each entry, to commit with a pull request."""
    written, present, refused = geoshift.submit(runs, author, notes, checkout)
    typer.echo("".join(f"{file}\n" for file in written), nl=False)
    typer.echo(f"Written: {len(written)}. Already on their board: {len(present)}.", err=True)
    if present and not written:
        typer.echo("To replace an entry, raise its method's revision, or retract it.", err=True)
    if refused:
        raise GeoshiftError("\n- ".join(["These were not submitted:", *refused]))


@commands.command("check")
def check_results(
    base: Annotated[
        str | None, Option(help="A git revision. Default: the merge base with main.")
    ] = None,
    outsider: Annotated[
        bool, Option("--outsider", help="Reject new reruns and releases, which maintainers add.")
    ] = False,
    checkout: CheckoutDirectory = None,
    head: Annotated[
        str | None, Option(help="The commit whose code new entries ran. Default: the working tree.")
    ] = None,
) -> None:
    """Recompute every score and check every rule. Prints the changes of rank, as Markdown."""
    report = geoshift.check_results(base, outsider, checkout, head)
    typer.echo(report.to_markdown(), nl=False)
    if report.problems:
        raise GeoshiftError(f"The check failed. {report.problems[0]}")


@commands.command("verify")
def verify_entry(
    entry: EntryName,
    data: DataDirectory = None,
    devices: Annotated[str | None, Option(help="As for `geoshift bench`.")] = None,
    out: Annotated[Path, Option(help="The parent directory of reruns.")] = Path("runs/.reruns"),
    checkout: CheckoutDirectory = None,
) -> None:
    """Rerun an entry, and record whether it agrees. This runs the method's code."""
    result = geoshift.verify(entry, out=out, data=data, devices=devices, checkout=checkout)
    rows = [
        [direction, f"{mean:+z.2f}", f"{tolerance:.2f}"]
        for direction, (mean, tolerance) in result.differences.items()
    ]
    typer.echo(
        format_plain_table([["direction", "rerun minus entry", "tolerance"], *rows], [0]), nl=False
    )
    if result.evidence == "rerun differs":
        raise GeoshiftError(f"The rerun differs. Committing {result.file} unranks the entry.")
    verdict = "agrees" if result.agrees else "is inconclusive: its seeds differ from the entry's"
    typer.echo(f"The rerun {verdict}. Commit {result.file}.", err=True)


@commands.command("retract")
def retract_entry(
    entry: EntryName,
    reason: Annotated[str, Option(help="Shown with the entry.")],
    checkout: CheckoutDirectory = None,
) -> None:
    """Remove an entry from the ranking. Its file is not deleted."""
    typer.echo(geoshift.retract(entry, reason, checkout))


@commands.command("release")
def create_release(version: str, checkout: CheckoutDirectory = None) -> None:
    """Freeze the current tables as a release."""
    typer.echo(geoshift.release(version, checkout))


def create_method(
    name: str, family: str = "self-training", checkout: CheckoutDirectory = None
) -> None:
    """Write a working method and its test."""
    typer.echo("\n".join(map(str, geoshift.new_method(name, family, checkout))))
    typer.echo(f"Try it: geoshift bench --task indian-pines --method {name} --split dev", err=True)
