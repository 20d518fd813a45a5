"""Assemble a sweep's report. A section is omitted if no run has its data."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from geoshift.benchmark.analysis.loss_curves import report_losses
from geoshift.benchmark.analysis.predictions import report_predictions
from geoshift.benchmark.analysis.runs import BoardRuns, FinishedRun, read_boards
from geoshift.benchmark.analysis.selection_regret import iterate_search_regrets
from geoshift.benchmark.visualization import figures
from geoshift.benchmark.visualization.page import Page, Section, Table
from geoshift.leaderboard.export.columns import (
    build_board_columns,
    build_board_notes,
    format_board_title,
    to_cells,
)
from geoshift.leaderboard.findings.regret import build_regret_cells
from geoshift.leaderboard.ranking.entry import BASELINE
from geoshift.tasks.config.loader import load_task
from geoshift.tasks.config.task import Direction
from geoshift.tasks.core.errors import GeoshiftError, suggest_name
from geoshift.tasks.scoring import ConfusionStatistics

DETAILED_ENTRY_COUNT = (
    2  # entries that are drawn in detail beside the baseline, unless some are named
)
MAX_DIRECTIONS, MAX_PANELS, MAX_CURVES = 2, 12, 10  # in one figure


def build_sweep_report(
    directory: Path, task: str | None, methods: Sequence[str], data_root: Path | None = None
) -> Page:
    """Report on the runs under `directory`. `methods` are drawn in detail, or else the best.

    Args:
        task: The name or the file of the only task to report on.
    """
    user_task = load_task(task) if task and Path(task).suffix else None
    boards = read_boards(directory, user_task.name if user_task else task)
    known_names = {row.method for board in boards for row in board.rows.values()}
    if unknown_names := [name for name in methods if name not in known_names]:
        hint = suggest_name(unknown_names[0], known_names)
        raise GeoshiftError(f"{directory} holds no run of '{unknown_names[0]}'. {hint}")
    sections = []
    header, *rows = build_regret_cells(
        [regret for board in boards for regret in iterate_search_regrets(board)]
    )
    if rows:
        text = "Points that each choice loses against the best trial by target labels, on dev."
        sections.append(Section("Regret of label-free selection", text, [Table(header, rows)]))
    for board in boards:
        header, *rows = to_cells(build_board_columns(board.table))
        notes = [
            note for note in build_board_notes(board.table) if " has no rank: missing" not in note
        ]
        sections.append(
            Section(format_board_title(board.table), ". ".join(notes), [Table(header, rows)])
        )
        detailed_labels = _select_detailed_labels(board, methods)
        for build_sections in (
            _report_transfer,
            _report_cost,
            _report_learning_curves,
            report_losses,
            partial(report_predictions, task=user_task, data_root=data_root),
            _report_confusion,
            _report_source_overlap,
            _report_features,
            _report_band_selection,
            _report_pseudo_labels,
        ):
            sections += [
                section._replace(level=3) for section in build_sections(board, detailed_labels)
            ]
    return Page("Analysis of a sweep", sections)


def _select_detailed_labels(board: BoardRuns, methods: Sequence[str]) -> list[str]:
    def find_labels(*names: str) -> list[str]:
        return [label for label, row in board.rows.items() if row.method in names]

    unsupervised_labels = [
        label for label, runs in board.runs.items() if not runs[0].record.method.oracle
    ]
    best_labels = [label for label in unsupervised_labels if label not in find_labels(BASELINE)][
        :DETAILED_ENTRY_COUNT
    ]
    return list(
        dict.fromkeys(
            [*find_labels(BASELINE)[:1], *(find_labels(*methods) if methods else best_labels)]
        )
    )


def _group_by_direction(runs: list[FinishedRun]) -> dict[Direction, list[FinishedRun]]:
    groups = defaultdict(list)
    for run in runs:
        groups[run.record.direction].append(run)
    return groups


def _iterate_first_directions(
    board: BoardRuns, detailed_labels: list[str]
) -> Iterator[tuple[str, list[FinishedRun]]]:
    """Yield a panel title and the runs of the first direction, and of its reverse."""
    first = Direction(*board.table.board.directions[0])
    for label in detailed_labels:
        groups = _group_by_direction(board.runs[label])
        for direction in sorted(groups, key=lambda direction: set(direction) != set(first))[
            :MAX_DIRECTIONS
        ]:
            yield f"{label}\n{direction}", groups[direction]


def _report_transfer(board: BoardRuns, detailed_labels: list[str]) -> Iterator[Section]:
    directions = {
        str(Direction(*direction)): Direction(*direction)
        for direction in board.table.board.directions
    }
    rows = {label: row for label, row in board.rows.items() if row.gains and row.method != BASELINE}
    if len({source for source, _ in directions.values()}) > 2:
        rows = {
            label: row
            for index, (label, row) in enumerate(rows.items())
            if index < MAX_PANELS or label in detailed_labels
        }
    if gains := {
        label: {directions[name]: gain for name, gain in row.gains.items()}
        for label, row in rows.items()
    }:
        losses = {
            (label, directions[name])
            for label, row in rows.items()
            for name in row.negative_transfer
        }
        text = "Gains over source-only. Losses are red, and ! marks those beyond noise."
        yield Section("Transfer", text, [figures.plot_transfer_gains(gains, losses)])


def _report_cost(board: BoardRuns, detailed_labels: list[str]) -> Iterator[Section]:
    costs = {
        label: (max(row.seconds or 0, 1e-3), row.score)
        for label, row in board.rows.items()
        if row.score is not None and not board.runs[label][0].record.method.oracle
    }
    if len(costs) > 2:
        text = "The methods that no faster one beats are named."
        yield Section("Score against time", text, [figures.plot_cost_front(costs)])


def _average_curves(
    curves: Iterable[Sequence[Mapping[str, Any]]], x_key: str, y_key: str
) -> list[tuple[float, float]]:
    values = defaultdict(list)
    for point in (point for curve in curves for point in curve if point.get(y_key) is not None):
        values[point[x_key]].append(point[y_key])
    return [(position, fmean(samples)) for position, samples in sorted(values.items())]


def _collect_curves(
    board: BoardRuns, labels: Iterable[str], key: str, x_key: str, y_key: str
) -> dict[str, figures.Curves]:
    """Return, for each direction, the curve of each entry, averaged over seeds."""
    panels: dict[str, Any] = defaultdict(dict)
    for label in labels:
        for direction, runs in _group_by_direction(board.runs[label]).items():
            if curve := _average_curves((run.analysis.get(key, []) for run in runs), x_key, y_key):
                panels[f"{y_key}, {direction}"][label] = curve
    return dict(list(panels.items())[:MAX_PANELS])


def _report_learning_curves(board: BoardRuns, detailed_labels: list[str]) -> Iterator[Section]:
    names = "score", "source weight", "source in use"
    curves = {
        title: panel
        for y in names
        for title, panel in _collect_curves(
            board, board.runs, "learning_curve", "labels", y
        ).items()
    }
    if curves:
        text = (
            "The score, and the source's mean weight and fraction still in use, as labels arrive."
        )
        yield Section("Learning curves", text, [figures.plot_curves(text, curves, "target labels")])
    training_curves: dict[str, Any] = defaultdict(dict)
    for label in list(dict.fromkeys([*detailed_labels, *board.runs]))[:MAX_CURVES]:
        for direction, runs in _group_by_direction(board.runs[label]).items():
            points = [
                [{"x": float(x), "y": y} for x, y in run.analysis.get("scores", {}).items()]
                for run in runs
            ]
            if len(curve := _average_curves(points, "x", "y")) > 1:
                training_curves[str(direction)][label] = curve
    if training_curves:
        text = "The score during training. Only the last point counts."
        picture = figures.plot_curves(
            text, dict(list(training_curves.items())[:MAX_PANELS]), "fraction of the budget"
        )
        yield Section("Training", text, [picture])


def _report_confusion(board: BoardRuns, detailed_labels: list[str]) -> Iterator[Section]:
    classes, counts = board.table.board.classes, {}
    for title, runs in _iterate_first_directions(board, detailed_labels):
        if run_statistics := [
            run.record.statistics
            for run in runs
            if isinstance(run.record.statistics, ConfusionStatistics)
        ]:
            counts[title] = np.zeros((len(classes),) * 2)
            for statistics in run_statistics:
                np.add.at(counts[title], (statistics.truth, statistics.predicted), statistics.count)
    if counts:
        text = "Percent of each true class, over all seeds."
        yield Section("Confusion", text, [figures.plot_confusion_matrices(counts, classes)])


def _report_source_overlap(board: BoardRuns, detailed_labels: list[str]) -> Iterator[Section]:
    for label in detailed_labels:
        correct_masks: dict[str, dict[str, Any]] = defaultdict(dict)
        for (source, target), runs in _group_by_direction(board.runs[label]).items():
            if (mask := runs[0].load_correct_mask()) is not None:
                correct_masks[target][source] = mask
        best_sources = {
            target: dict(sorted(masks.items(), key=lambda item: -item[1].mean())[:3])
            for target, masks in list(correct_masks.items())[:MAX_PANELS]
            if len(masks) > 1
        }
        if best_sources:
            text = "Target samples that each of up to three sources gets right, with one seed."
            yield Section(
                f"What each source adds: {label}", text, [figures.plot_venn_diagrams(best_sources)]
            )


def _report_features(board: BoardRuns, detailed_labels: list[str]) -> Iterator[Section]:
    classes, clouds = np.array(board.table.board.classes), {}
    for title, runs in _iterate_first_directions(board, detailed_labels):
        if view := next(filter(None, (run.analysis.get("view") for run in runs)), None):
            points = np.array(view["points"], float)
            clouds[title] = figures.PointCloud(points, classes[view["labels"]], view["sources"])
    if clouds:
        text = "The head's input features. Crosses are source samples, and dots target samples."
        yield Section("Features", text, [figures.plot_projections(clouds)])


def _report_band_selection(board: BoardRuns, detailed_labels: list[str]) -> Iterator[Section]:
    first_fronts = {label: runs[0].analysis.get("front") for label, runs in board.runs.items()}
    selectors = [
        label for label, front in first_fronts.items() if front and len(front["bands"]) > 1
    ]
    panels = _iterate_first_directions(board, selectors[:MAX_CURVES])
    if fronts := {
        title: front for title, runs in panels if (front := runs[0].analysis.get("front"))
    }:
        text = "Subsets of bands that no other beats in both relevance and shift, with one seed."
        yield Section("Band selection", text, [figures.plot_band_fronts(fronts)])


def _report_pseudo_labels(board: BoardRuns, detailed_labels: list[str]) -> Iterator[Section]:
    ordered = dict.fromkeys([*detailed_labels, *board.runs])
    labels = [label for label in ordered if board.runs[label][0].analysis.get("pseudo_labels")]
    curves: dict[str, Any] = defaultdict(dict)
    for label, metric in product(
        labels[:MAX_CURVES], ("accuracy", "coverage", "balance", "churn", "auc")
    ):
        rounds = (run.analysis.get("pseudo_labels", []) for run in board.runs[label])
        numbered = (
            [metrics | {"round": number} for number, metrics in enumerate(run_rounds, 1)]
            for run_rounds in rounds
        )
        if curve := _average_curves(numbered, "round", metric):
            curves[metric][label] = curve
    if curves:
        text = "Means over directions and seeds."
        yield Section("Pseudo-label quality", text, [figures.plot_curves(text, curves, "round")])
