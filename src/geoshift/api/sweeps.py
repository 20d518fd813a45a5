"""The public functions for tasks, data, sweeps and the cache. They import torch lazily."""

import os
import sys
from collections.abc import Mapping, Sequence
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from geoshift.leaderboard.record import Record
from geoshift.tasks.config import template
from geoshift.tasks.config.loader import list_task_names, load_task
from geoshift.tasks.config.task import Task
from geoshift.tasks.core.errors import make_unknown_name_error

if TYPE_CHECKING:
    from geoshift.benchmark.analysis.data_check import DataReport
    from geoshift.benchmark.planning.plan import Plan
    from geoshift.benchmark.scheduling.estimates import SweepEstimate
    from geoshift.benchmark.training.extensions import Callbacks, LoggerSource


def list_tasks() -> list[dict[str, Any]]:
    """Return the metadata of each built-in task, as `geoshift tasks --json` prints it."""
    return [
        {
            **task.model_dump(
                include={"name", "version", "description", "access", "kind", "setting"}
            ),
            "domains": list(task.domains),
            "tracks": list(task.tracks),
            "simulated": task.simulated,
            "metric": task.metric,
            "data": {
                name: domain.model_dump(include={"path", "credit", "terms", "get"})
                for name, domain in task.domains.items()
            },
        }
        for task in map(load_task, list_task_names())
    ]


def list_methods(
    task: str | Path | None = None, methods: Sequence[str] = (), families: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """Return the card of each selected method as a dict. By default, all methods are selected.

    If `task` is set, the key `tracks` maps each of its tracks to the reason that the method cannot
    run on it, or to None if it can.
    """
    loaded_task = None if task is None else load_task(task)
    from geoshift.methods.registry import select_methods

    cards = []
    for method in select_methods(methods if methods or families else ["*"], families):
        card = method.card
        entry: dict[str, Any] = {
            "name": card.name,
            "summary": (method.__doc__ or "").split("\n")[0],
            "family": card.family.value,
            "kinds": card.kinds,
            "settings": sorted(card.supported_settings),
            "fidelity": card.fidelity.value,
            "revision": card.revision,
            "paper": card.paper,
            "departures": card.departures,
            "tuned_on": sorted(card.tuned_on),
            "needs": sorted(need.value for need in card.needs),
            "options": method.Options.model_json_schema()["properties"],
        }
        if loaded_task:
            entry["tracks"] = {
                track_name: card.find_incompatibility(loaded_task, track)
                for track_name, track in loaded_task.tracks.items()
            }
        cards.append(entry)
    return cards


def plan(**selection: Any) -> "Plan":
    """Return the runs that `bench` would execute for `selection`."""
    from geoshift.benchmark.planning import plan as planner

    known_names = signature(planner.build_plan).parameters
    if unknown_names := selection.keys() - known_names:
        all_names = {*known_names, *signature(bench).parameters} - {"selection", *unknown_names}
        raise make_unknown_name_error("argument", min(unknown_names), all_names)
    return planner.build_plan(**selection)


def bench(
    *,
    out: str | Path = "runs",
    data: str | Path | None = None,
    quiet: bool = False,
    devices: str | int | Sequence[str | int] | None = None,
    devices_per_run: int = 1,
    executor: Literal["local", "slurm"] = "local",
    jobs: int | None = None,
    slurm: Mapping[str, Any] | None = None,
    checkpoint_every: float = 120,
    wandb: str | None = None,
    save_weights: bool = False,
    callbacks: "Callbacks" = (),
    logger: "LoggerSource | None" = None,
    **selection: Any,
) -> list[Record]:
    """Execute the selected runs that are unfinished in `out`, and return a record for every run.

    Arguments that are not listed below are the options of `geoshift bench` with the same names.

    Args:
        data: The data directory. The default is the environment variable GEOSHIFT_DATA.
        callbacks: Lightning callbacks, or a function that returns them for the name of a run.
            They can change training, so their runs are unranked.
        logger: A Lightning logger, or a function that returns one for the name of a run.
        **selection: `suite` or `task`, and optionally `methods` (names, wildcards or classes),
            `families`, `track`, `seeds`, `directions`, `split`, `settings`, `grid`, `search` and
            `validator`.
    """
    from geoshift.benchmark.scheduling.sweep import ExecutionConfig, run_sweep
    from geoshift.benchmark.training.extensions import SweepExtensions

    execution_config = ExecutionConfig(
        devices=devices,
        devices_per_run=devices_per_run,
        executor=executor,
        jobs=jobs,
        slurm=slurm or {},
        checkpoint_every=checkpoint_every,
        wandb=wandb,
        save_weights=save_weights,
        extensions=SweepExtensions.from_arguments(callbacks, logger),
    )
    return run_sweep(plan(**selection), Path(out), resolve_data_root(data), execution_config, quiet)


def estimate(
    plan: "Plan",
    out: str | Path = "runs",
    devices: str | int | Sequence[str | int] | None = None,
    devices_per_run: int = 1,
    executor: Literal["local", "slurm"] = "local",
) -> "SweepEstimate":
    """Estimate the time and disk space of `plan`'s unfinished runs from the records in `out`.

    `devices`, `devices_per_run` and `executor` are as in `bench`. They are needed because a
    finished run is only reused on the same machine configuration.
    """
    from geoshift.benchmark.scheduling import estimates
    from geoshift.benchmark.scheduling.layout import list_layouts

    layouts = list_layouts(plan.runs, devices, devices_per_run, executor == "slurm")
    return estimates.estimate_sweep(
        plan.runs, Path(out), [layout.hash_machine() for layout in layouts]
    )


def cache_usage() -> list[dict[str, Any]]:
    """Return the directory, entry count and size in bytes of each part of the cache."""
    from geoshift.benchmark.runtime import cache

    return cache.get_usage()


def prune_cache(days: float = 30, part: str | None = None) -> int:
    """Delete the cache entries that were not used for `days` days, and return the bytes freed."""
    from geoshift.benchmark.runtime import cache

    return cache.prune_entries(days, part)


def missing_data(task: str | Path | Task, data: str | Path | None = None) -> dict[str, str]:
    """Map the name of each domain whose files are missing or incomplete to the reason."""
    from geoshift.benchmark.data.download import get_missing_reason

    loaded_task = task if isinstance(task, Task) else load_task(task)
    reasons = {
        name: get_missing_reason(loaded_task, name, resolve_data_root(data))
        for name in loaded_task.domains
    }
    return {name: reason for name, reason in reasons.items() if reason}


def fetch_data(task: str | Path, data: str | Path | None = None) -> None:
    """Download the missing data of `task`.

    Raises:
        GeoshiftError: With the instructions, if a dataset requires a manual download.
    """
    from geoshift.benchmark.data.download import fetch_task_data

    fetch_task_data(
        load_task(task), resolve_data_root(data), lambda line: print(line, file=sys.stderr)
    )


def check_data(
    task: str | Path, data: str | Path | None = None, sheet: str | Path | None = None
) -> "DataReport":
    """Read all data of `task` and summarize it. `sheet` is a PNG file for a contact sheet."""
    from geoshift.benchmark.analysis.data_check import check_task_data

    return check_task_data(load_task(task), resolve_data_root(data), Path(sheet) if sheet else None)


def new_task(name: str, kind: str = "classification", folder: str | Path = ".") -> Path:
    """Write the commented task file `<name>.yaml` in the directory `folder`."""
    return template.write_task_template(name, kind, Path(folder))


def resolve_data_root(data: str | Path | None) -> Path | None:
    """Return the data directory: `data`, or else GEOSHIFT_DATA, or else None."""
    root = data or os.environ.get("GEOSHIFT_DATA")
    return Path(root).expanduser() if root else None
