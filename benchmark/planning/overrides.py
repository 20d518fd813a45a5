"""Apply `--set` and `--grid` values to methods and tracks."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import product
from math import prod
from typing import Any

from geoshift.benchmark.planning.search_space import SEARCH_KEYS
from geoshift.methods import Method
from geoshift.tasks.config.task import Board, Task
from geoshift.tasks.config.track import Track
from geoshift.tasks.core.errors import GeoshiftError, suggest_name, validate_model
from geoshift.tasks.core.schema import Schema

TRACK_PREFIX = "track."
MAX_GRID_SIZE = 1000  # combinations

Overrides = Mapping[str, Any]


def expand_grid(overrides: Overrides, grid: Mapping[str, Sequence[Any]]) -> list[Overrides]:
    """Return `overrides` extended by each combination of the values in `grid`."""
    for key, values in grid.items():
        if key in overrides:
            raise GeoshiftError(f"'{key}' is both set and in the grid. Give it once.")
        if isinstance(values, str) or not isinstance(values, Collection) or not len(values):
            raise GeoshiftError(f"The grid needs a list of values for '{key}', not {values!r}.")
    if (size := prod(map(len, grid.values()))) > MAX_GRID_SIZE:
        raise GeoshiftError(f"The grid has {size:,} combinations. The limit is {MAX_GRID_SIZE:,}.")
    combinations = product(*grid.values())
    return [{**overrides, **dict(zip(grid, values, strict=True))} for values in combinations]


def check_override_keys(overrides: Overrides, methods: Iterable[type[Method]]) -> None:
    """Raise for a key that applies to none of `methods`.

    A key has the form `option`, `method.option` or `track.key`.
    """
    known_keys = {
        key
        for method in methods
        for option in method.Options.model_fields
        for key in (option, f"{method.card.name}.{option}")
    }
    for key in overrides:
        if key not in known_keys and key not in SEARCH_KEYS and not key.startswith(TRACK_PREFIX):
            hint = suggest_name(
                key, known_keys | {TRACK_PREFIX + name for name in Track.model_fields}
            )
            raise GeoshiftError(f"No selected method has the option '{key}'. {hint}")


def build_method_options(method: type[Method], overrides: Overrides) -> Schema:
    """Return the validated options of `method`. `method.option` takes precedence over `option`."""
    name = method.card.name
    values = {
        option: overrides[key]
        for option in method.Options.model_fields
        for key in (option, f"{name}.{option}")
        if key in overrides
    }
    return validate_model(method.Options, values, f"Option of {name}")


def apply_track_overrides(board: Board, overrides: Overrides) -> tuple[Track, dict[str, Any]]:
    """Return the track to run, and its values that differ from `board.track`, by dotted key."""
    content = board.task.model_dump()
    for key, value in overrides.items():
        if key.startswith(TRACK_PREFIX):
            *parents, leaf = key.removeprefix(TRACK_PREFIX).split(".")
            node = content["tracks"][board.name]
            for parent in parents:
                if not isinstance(node.get(parent), dict):
                    node[parent] = {}
                node = node[parent]
            node[leaf] = value
    track = validate_model(Task, content, f"--set on {board.task.name}").tracks[board.name]
    original, updated = _flatten_dict(board.track.model_dump()), _flatten_dict(track.model_dump())
    return track, {
        key: value for key, value in updated.items() if (key, value) not in original.items()
    }


def _flatten_dict(content: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flattened: dict[str, Any] = {}
    for key, value in content.items():
        flattened |= (
            _flatten_dict(value, f"{prefix}{key}.")
            if isinstance(value, dict)
            else {prefix + key: value}
        )
    return flattened
