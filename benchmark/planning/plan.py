"""Expand a selection of tasks, methods, directions and seeds into a list of runs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from glob import has_magic
from itertools import product
from pathlib import Path
from typing import Any, get_args

from geoshift.benchmark.planning.overrides import (
    Overrides,
    apply_track_overrides,
    build_method_options,
    check_override_keys,
    expand_grid,
)
from geoshift.benchmark.planning.run import Run
from geoshift.benchmark.planning.search_space import SearchConfig, build_search_config
from geoshift.leaderboard.ranking.entry import BASELINE
from geoshift.methods import Method
from geoshift.methods.registry import select_methods
from geoshift.tasks.config.loader import load_suite, load_task
from geoshift.tasks.config.task import Board, ScoredSplit, SuiteItem
from geoshift.tasks.core.errors import GeoshiftError, make_unknown_name_error
from geoshift.tasks.core.schema import Schema


@dataclass(frozen=True)
class Plan:
    """The runs of a sweep.

    Attributes:
        skipped: One message for each explicitly named method that cannot run on a board.
    """

    runs: list[Run] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


def build_plan(
    *,
    suite: str | Path | None = None,
    task: str | Path | None = None,
    methods: Sequence[str | type[Method]] = (),
    families: Sequence[str] = (),
    track: str | None = None,
    seeds: Sequence[int] = (),
    directions: Sequence[str] = (),
    split: ScoredSplit = "test",
    settings: Overrides | None = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    search: int | None = None,
    validator: str | None = None,
) -> Plan:
    """Validate a selection and list its runs, without reading any data.

    Exactly one of `suite` and `task` is required. An omitted filter selects everything that the
    suite or task lists.

    Args:
        methods: Method names, glob patterns or classes.
        directions: Strings of the form `source->target`.
        settings: The `--set` overrides of method options and track keys.
        grid: A list of values for each of some such keys. Every combination is run.
        search: The number of trials of a hyperparameter search in each run.
        validator: The criterion that selects among those trials.
    """
    if (suite is None) == (task is None):
        raise GeoshiftError("Give either --suite or --task. `geoshift tasks` lists the tasks.")
    if split not in get_args(ScoredSplit):
        raise make_unknown_name_error("split", split, get_args(ScoredSplit))
    for name, value in ("settings", settings), ("grid", grid):
        if not isinstance(value, Mapping | None):
            raise GeoshiftError(f"`{name}` must be a dictionary by option name, not {value!r}.")
    lists = {"methods": methods, "families": families, "seeds": seeds, "directions": directions}
    for name, items in lists.items():
        if isinstance(items, str) or not isinstance(items, Iterable | None):
            raise GeoshiftError(f"`{name}` must be a list, as in {name}=[{items!r}].")
    search_arguments = {"search": search, "validator": validator}
    settings = {
        **(settings or {}),
        **{key: value for key, value in search_arguments.items() if value is not None},
    }
    requested_directions = {direction.replace(" ", "") for direction in directions}
    boards = _load_boards(load_suite(suite).tasks if suite else [SuiteItem(task=str(task))], track)
    known_directions = {
        str(direction) for board, _ in boards for direction in board.task.directions
    }
    if unknown_directions := requested_directions - known_directions:
        raise make_unknown_name_error("direction", min(unknown_directions), known_directions)

    plan, planned_entries = Plan(), set[str]()
    for (board, suite_methods), overrides in product(boards, expand_grid(settings, grid or {})):
        run_track, track_changes = apply_track_overrides(board, overrides)
        board_directions = [
            direction
            for direction in board.task.directions
            if not requested_directions or str(direction) in requested_directions
        ]
        selectors = methods if methods or families else suite_methods or ["*"]
        explicit_methods = select_methods(
            [item for item in selectors if not (isinstance(item, str) and has_magic(item))]
        )
        for method in _resolve_methods(selectors, families):
            if reason := method.card.find_incompatibility(board.task, run_track):
                if method in explicit_methods:
                    board_name = f"{board.task.name} {board.name}"
                    message = f"{method.card.name} cannot run on {board_name}: {reason}."
                    if message not in plan.skipped:
                        plan.skipped.append(message)
                continue
            options = build_method_options(method, overrides)
            search_config = _pin_explicit_options(
                build_search_config(board.task, overrides), options
            )
            # A method that lacks a grid's option has one entry for all of its values.
            entry_key = repr((id(board), track_changes, method.card.name, options, search_config))
            if entry_key in planned_entries:
                continue
            planned_entries.add(entry_key)
            plan.runs.extend(
                Run(
                    board,
                    run_track,
                    track_changes,
                    method,
                    options,
                    direction,
                    seed,
                    split,
                    search_config,
                )
                for direction, seed in product(
                    board_directions, dict.fromkeys(seeds or board.task.seeds)
                )
            )
    if not plan.runs:
        reasons = plan.skipped or ["`geoshift methods --task TASK` says where each method can."]
        raise GeoshiftError(" ".join(["Nothing to run.", *reasons]))
    check_override_keys({**settings, **(grid or {})}, {run.method for run in plan.runs})
    return plan


def _pin_explicit_options(search: SearchConfig | None, options: Schema) -> SearchConfig | None:
    """Exclude the explicitly set options from `search`. Return None if no option remains."""
    pinned = options.model_fields_set
    if search is None or pinned == set(type(options).model_fields):
        return None
    return search.model_copy(update={"pinned": sorted(pinned)})


def _load_boards(items: list[SuiteItem], track: str | None) -> list[tuple[Board, list[str] | None]]:
    """Return each selected board with the method names that its suite item lists."""
    boards = []
    for item in items:
        task = load_task(item.task)
        for name in item.tracks or task.tracks:
            if name not in task.tracks:
                raise make_unknown_name_error(f"{task.name} track", name, task.tracks)
            boards.append((Board(task, name), item.methods))
    track_names = {board.name for board, _ in boards}
    if track is not None and track not in track_names:
        raise make_unknown_name_error("track", track, track_names)
    return [(board, methods) for board, methods in boards if track in (None, board.name)]


def _resolve_methods(
    selectors: Sequence[str | type[Method]], families: Sequence[str]
) -> list[type[Method]]:
    """Return the selected classes, the baseline first, because others reuse its cached stage."""
    methods = select_methods(selectors, families)
    names: set[str] = set()
    for method in methods:
        if "card" not in vars(method):
            raise GeoshiftError(f"{method.__name__} must define a `card` with a unique name.")
        if method.card.name in names:
            raise GeoshiftError(f"Two of the methods are called '{method.card.name}'. Rename one.")
        names.add(method.card.name)
    return sorted(methods, key=lambda method: method.card.name != BASELINE)
