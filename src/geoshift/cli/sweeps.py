"""The commands for tasks, methods, data, sweeps and the cache."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from rich.filesize import decimal
from typer import Argument, Option

import geoshift
from geoshift.cli.options import (
    DataDirectory,
    Settings,
    get_output_width,
    parse_grid,
    parse_settings,
)
from geoshift.leaderboard.export.catalogue import render_method_catalog
from geoshift.tasks.config.kind_specs import KINDS, KindName
from geoshift.tasks.config.task import ScoredSplit
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.text import format_plain_table

commands = typer.Typer()
data_commands = typer.Typer(help="Download and inspect a task's data.", no_args_is_help=True)
cache_commands = typer.Typer()

AsJson = Annotated[bool, Option("--json", help="Print all fields as JSON.")]
TaskName = Annotated[str | None, Option(help="A task's name or file.")]
TaskArgument = Annotated[str, Argument(help="A task's name or file.")]
Methods = Annotated[
    list[str] | None,
    Option(help="A name, a wildcard such as 'da*', or a chain's file. Repeatable. Default: all."),
]
Families = Annotated[list[str] | None, Option(help="Add a family's methods. Repeatable.")]


@commands.command("tasks")
def list_tasks(as_json: AsJson = False) -> None:
    """List the tasks."""
    columns = ["name", "version", "kind", "setting", "domains", "tracks", "description"]
    _print_listing(geoshift.list_tasks(), columns, as_json)


@commands.command("methods")
def list_methods(
    as_json: AsJson = False,
    task: TaskName = None,
    method: Methods = None,
    family: Families = None,
    markdown: Annotated[bool, Option("--markdown", help="Print the cards as Markdown.")] = False,
) -> None:
    """List the methods and the kinds that each runs on, or with --task the tracks."""
    cards = geoshift.list_methods(task, method or (), family or ())
    if markdown:
        typer.echo(render_method_catalog(cards), nl=False)
        return
    if not as_json:
        cards = [
            {**card, **{kind: "x" if kind in card["kinds"] else "" for kind in KINDS}}
            for card in cards
        ]
    support_columns = ["tracks"] if task else [*KINDS, "summary"]
    _print_listing(cards, ["name", "family", "fidelity", *support_columns], as_json)


@commands.command("bench")
def run_bench(
    suite: Annotated[str | None, Option(help="A suite's name or file.")] = None,
    task: TaskName = None,
    method: Methods = None,
    family: Families = None,
    track: Annotated[str | None, Option(help="Default: all.")] = None,
    seed: Annotated[list[int] | None, Option(help="Repeatable. Default: the task's.")] = None,
    direction: Annotated[list[str] | None, Option(help="'A->B'. Repeatable. Default: all.")] = None,
    split: Annotated[ScoredSplit, Option(help="Develop on dev, which is never ranked.")] = "test",
    settings: Settings = None,
    grid: Annotated[
        list[str] | None,
        Option(help="key=value,value with a key of --set. Repeatable. Runs every combination."),
    ] = None,
    search: Annotated[
        int | None, Option(help="Try this many option sets, and select without target labels.")
    ] = None,
    validator: Annotated[str | None, Option(help="The criterion of --search.")] = None,
    data: DataDirectory = None,
    out: Annotated[Path, Option(help="The output directory for records.")] = Path("runs"),
    devices: Annotated[
        str,
        Option(help="One for each worker: 0,1 or 0,0 or cpu,cpu. `auto` is all GPUs, else cores."),
    ] = "auto",
    devices_per_run: Annotated[int, Option(help="Workers that share each run, with DDP.")] = 1,
    executor: Literal["local", "slurm"] = "local",
    jobs: Annotated[int | None, Option(help="The size of the Slurm array. Default: 8.")] = None,
    slurm: Annotated[
        list[str] | None, Option(help="An option of sbatch, as partition=gpu. Repeatable.")
    ] = None,
    checkpoint_every: Annotated[float, Option(help="In seconds.")] = 120,
    wandb: Annotated[str | None, Option(help="Log to this Weights & Biases project.")] = None,
    save_weights: Annotated[
        bool, Option("--save-weights", help="Keep each run's model, for geoshift.load_model.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="List the runs, the missing data, and time and disk.")
    ] = False,
) -> None:
    """Run a sweep and print its boards. Finished runs are not repeated."""
    selection: dict[str, Any] = {
        "suite": suite,
        "task": task,
        "methods": method or (),
        "families": family or (),
        "track": track,
        "seeds": seed or (),
        "directions": direction or (),
        "split": split,
        "settings": parse_settings(settings),
        "grid": parse_grid(grid),
        "search": search,
        "validator": validator,
    }
    if dry_run:
        plan = geoshift.plan(**selection)
        typer.echo("\n".join(map(str, plan.runs)))
        missing = [
            f"{name} lacks {domain}: {reason}"
            for name, loaded_task in {
                run.board.task.name: run.board.task for run in plan.runs
            }.items()
            for domain, reason in geoshift.missing_data(loaded_task, data).items()
        ]
        estimate = geoshift.estimate(plan, out, devices, devices_per_run, executor)
        summary = f"{len(plan.runs)} runs. {estimate}"
        summary += f" Domains with missing data: {len(missing)}."
        typer.echo("\n".join([*plan.skipped, *missing, summary]), err=True)
        return
    sbatch_options = [option.partition("=") for option in slurm or ()]
    records = geoshift.bench(
        out=out,
        data=data,
        devices=devices,
        devices_per_run=devices_per_run,
        executor=executor,
        jobs=jobs,
        slurm={key: value if separator else True for key, separator, value in sbatch_options},
        checkpoint_every=checkpoint_every,
        wandb=wandb,
        save_weights=save_weights,
        **selection,
    )
    # Print complete boards, including the entries of earlier sweeps in the same output directory.
    board_keys = {(record.board.hash, record.board.data, record.split) for record in records}
    tables = [
        table
        for table in geoshift.load_tables(out)
        if (table.board.hash, table.board.data, table.split) in board_keys
    ]
    typer.echo(geoshift.render(tables, width=get_output_width()), nl=False)
    if failed_count := sum(record.status == "failed" for record in records):
        raise GeoshiftError(
            f"{failed_count} of {len(records)} runs failed. The same command retries them."
        )


@data_commands.command("fetch")
def fetch_data(task: TaskArgument, data: DataDirectory = None) -> None:
    """Download a task's data and verify its checksums, or print manual download steps."""
    geoshift.fetch_data(task, data)


@data_commands.command("check")
def check_data(
    task: TaskArgument,
    data: DataDirectory = None,
    out: Annotated[Path, Option(help="The directory for the contact sheet.")] = Path("runs"),
) -> None:
    """Show counts, class proportions, bands and duplicates, and draw a contact sheet."""
    sheet = out / f"{Path(task).stem}-sheet.png"
    report = geoshift.check_data(task, data, sheet)
    typer.echo(str(report))
    typer.echo(f"The contact sheet is {sheet}.", err=True)
    if report.problems:
        raise GeoshiftError(f"{task}: {report.problems[0]}.")


def create_task(name: str, kind: KindName = "classification") -> None:
    """Write NAME.yaml, a commented task file."""
    typer.echo(geoshift.new_task(name, kind))


@cache_commands.callback(invoke_without_command=True)
def show_cache(context: typer.Context, as_json: AsJson = False) -> None:
    """Show the cache, or prune it."""
    if context.invoked_subcommand is None:
        parts = [{**part, "size": decimal(part["bytes"])} for part in geoshift.cache_usage()]
        _print_listing(parts, ["part", "entries", "size", "holds", "folder"], as_json)


@cache_commands.command("prune")
def prune_cache(
    days: Annotated[
        float, Option(help="Keep entries used in the last DAYS days. 0 keeps none.")
    ] = 30,
    part: Annotated[str | None, Option(help="Default: all.")] = None,
) -> None:
    """Delete cache entries that were not used recently. Records are never deleted."""
    typer.echo(f"Freed {decimal(geoshift.prune_cache(days, part))}.")


def _print_listing(items: list[dict[str, Any]], columns: list[str], as_json: bool) -> None:
    def format_cell(value: Any) -> str:
        if isinstance(value, dict):
            return "; ".join(
                f"not {key}: {reason}" if reason else key for key, reason in value.items()
            )
        return ", ".join(value) if isinstance(value, list) else str(value)

    if as_json:
        typer.echo(json.dumps(items, indent=2))
    else:
        rows = [[format_cell(item[column]) for column in columns] for item in items]
        typer.echo(format_plain_table([columns, *rows]), nl=False)
