"""Find and load task and suite files."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from geoshift.tasks.config.letter_case import normalize_letter_case
from geoshift.tasks.config.task import Suite, Task
from geoshift.tasks.core.errors import GeoshiftError, make_unknown_name_error, validate_model

TASK_DIRECTORY = Path(__file__).parents[1] / "files"
SUITE_DIRECTORY = Path(__file__).parents[1] / "suites"
MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 200_000


def list_task_names() -> list[str]:
    """Return the sorted names of the built-in tasks."""
    return _list_yaml_names(TASK_DIRECTORY)


def load_task(name_or_file: str | Path, edit: Callable[[Any], Any] | None = None) -> Task:
    """Load and validate a built-in task by name, or a task file by path.

    Args:
        edit: A function that transforms the parsed content before validation.
    """
    file = _find_file("task", str(name_or_file), TASK_DIRECTORY)
    content = normalize_letter_case(read_yaml(file))
    task = validate_model(Task, edit(content) if edit else content, str(file))
    domains = {}
    for name, domain in task.domains.items():
        # `labels` is a path only for cubes and tables. Otherwise it is a pattern under `path`.
        paths = domain.model_dump(include={"path", "labels"} if task.patch else {"path"})
        resolved_paths = {key: _resolve_relative_path(file, path) for key, path in paths.items()}
        domains[name] = domain.model_copy(update=resolved_paths)
    tracks = {
        name: track.model_copy(update={"backbone": str((file.parent / track.backbone).resolve())})
        for name, track in task.tracks.items()
        if track.uses_checkpoint_file
    }
    task = task.model_copy(update={"domains": domains, "tracks": task.tracks | tracks})
    task._directory = file.parent.resolve()
    return task


def load_suite(name_or_file: str | Path) -> Suite:
    """Load and validate a built-in suite by name, or a suite file by path."""
    file = _find_file("suite", str(name_or_file), SUITE_DIRECTORY)
    suite = validate_model(Suite, read_yaml(file), str(file))
    items = [
        item.model_copy(update={"task": _resolve_relative_path(file, item.task)})
        for item in suite.tasks
    ]
    return suite.model_copy(update={"tasks": items})


@cache
def get_small_task_names() -> set[str]:
    """Return the names of the tasks that use dataset extracts or short training budgets.

    Their scores are not representative of the full datasets.
    """
    return {item.task for suite in ("demo", "small") for item in load_suite(suite).tasks}


def _list_yaml_names(directory: Path) -> list[str]:
    return sorted(file.stem for file in directory.glob("*.yaml"))


def _find_file(category: str, name: str, directory: Path) -> Path:
    if name in _list_yaml_names(directory):
        return directory / f"{name}.yaml"
    if Path(name).is_file():
        return Path(name)
    if Path(name).suffix:
        raise GeoshiftError(f"The {category} file {name} does not exist.")
    raise make_unknown_name_error(category, name, _list_yaml_names(directory))


def _resolve_relative_path(file: Path, path: str) -> str:
    """Resolve a `path` that starts with `./` or `../` against the directory of `file`."""
    if path.startswith(("./", "../")):
        return str((file.parent / path).resolve())
    return path


def read_yaml(file: Path) -> Any:
    """Parse `file` with the safe loader, and enforce limits on its size, depth and node count."""
    if file.stat().st_size > MAX_BYTES:
        raise GeoshiftError(f"{file} is over the limit of {MAX_BYTES:,} bytes.")
    try:
        loader = yaml.SafeLoader(file.read_bytes())
        _check_yaml_nodes(root := loader.get_single_node(), file)
        return root and loader.construct_document(root)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise GeoshiftError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from None


def _check_yaml_nodes(root: yaml.Node | None, file: Path) -> None:
    """Reject duplicate keys, which PyYAML silently overwrites, and unbounded alias expansion."""
    pending, node_count = [(root, 0)], 0
    while pending:
        node, depth = pending.pop()
        children = []
        if isinstance(node, yaml.SequenceNode):
            children = node.value
        elif isinstance(node, yaml.MappingNode):
            keys = set()
            for key, value in node.value:
                if isinstance(key, yaml.ScalarNode):
                    if key.value in keys:
                        line = key.start_mark.line + 1
                        raise GeoshiftError(f"{file}, line {line}: '{key.value}' is set twice.")
                    keys.add(key.value)
                children += [key, value]
        node_count += len(children)
        if depth > MAX_DEPTH or node_count > MAX_VALUES:
            raise GeoshiftError(f"{file} is over {MAX_DEPTH} levels or {MAX_VALUES:,} values.")
        pending += [(child, depth + 1) for child in children]
