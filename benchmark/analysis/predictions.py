"""The section of a sweep's report that draws images, their truth and each method's prediction."""

from collections.abc import Iterator
from pathlib import Path

from geoshift.benchmark.analysis.runs import BoardRuns, FinishedRun
from geoshift.benchmark.data.domain_store import DomainStore, open_store
from geoshift.benchmark.data.roles import assign_domain_roles
from geoshift.benchmark.evaluation.run_directory import PREDICTIONS_FILE_NAME
from geoshift.benchmark.visualization.comparison import plot_comparison
from geoshift.benchmark.visualization.page import Section
from geoshift.tasks.config.loader import list_task_names, load_task
from geoshift.tasks.config.task import Board, Direction, Task
from geoshift.tasks.core.errors import MissingDataError
from geoshift.tasks.core.hashing import compute_digest

MAX_DIRECTIONS = 2


def report_predictions(
    board: BoardRuns, detailed_labels: list[str], task: Task | None, data_root: Path | None
) -> Iterator[Section]:
    """Yield a figure for each of the first directions, or a section that says what is missing.

    Args:
        task: The task of `board`, unless it is built in. The images are read from its files.
    """
    info = board.table.board
    task = task or (load_task(info.task) if info.task in list_task_names() else None)
    if not (task and info.track in task.tracks and Board(task, info.track).hash == info.hash):
        text = "To draw predictions, pass --task the task file that these runs were made with."
        yield Section("Predictions", text)
        return
    try:
        size = task.tracks[info.track].size
        stores = {name: open_store(task, name, size, data_root) for name in task.domains}
    except MissingDataError:
        yield Section("Predictions", "To draw predictions, pass --data the task's data directory.")
        return
    content = compute_digest({name: store.samples.fingerprint for name, store in stores.items()})
    if content != (info.content or info.data):
        yield Section("Predictions", "The task's files have changed since these runs.")
        return
    yield from _iterate_figures(board, detailed_labels, task, stores)


def _iterate_figures(
    board: BoardRuns, labels: list[str], task: Task, stores: dict[str, DomainStore]
) -> Iterator[Section]:
    directions = sorted(task.directions, key=lambda pair: set(pair) != set(task.directions[0]))
    figure_count = 0
    for direction in directions:
        runs = _select_runs(board, labels, direction)
        if runs and figure_count < MAX_DIRECTIONS:
            store = assign_domain_roles(task, direction, stores)[direction.target]
            files = {label: run.directory / PREDICTIONS_FILE_NAME for label, run in runs.items()}
            if picture := plot_comparison(task, store, files):
                figure_count += 1
                text = f"Scored samples of {direction.target}, in random order, with one seed."
                yield Section(f"Predictions, {direction}", text, [picture])


def _select_runs(
    board: BoardRuns, labels: list[str], direction: Direction
) -> dict[str, FinishedRun]:
    """Return each entry's run with the lowest seed in `direction`, if it saved its predictions."""
    selected = {}
    for label in labels:
        runs = [
            run
            for run in board.runs[label]
            if run.record.direction == direction
            and (run.directory / PREDICTIONS_FILE_NAME).exists()
        ]
        if runs:
            selected[label] = min(runs, key=lambda run: run.record.seed)
    return selected
