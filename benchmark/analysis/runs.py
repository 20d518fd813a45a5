"""Load the runs of a sweep's directory, with the files beside their records."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, cast
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from geoshift.benchmark.evaluation.run_directory import ANALYSIS_FILE_NAME, PREDICTIONS_FILE_NAME
from geoshift.benchmark.visualization.prediction_sheet import load_class_predictions
from geoshift.leaderboard.ranking.entry import group_entries
from geoshift.leaderboard.ranking.table import Row, Table, format_bench_command, rank_entries
from geoshift.leaderboard.record import Record, load_records_by_file
from geoshift.tasks.core.arrays import Floats
from geoshift.tasks.core.errors import GeoshiftError


@dataclass(frozen=True)
class FinishedRun:
    record: Record
    directory: Path

    @cached_property
    def analysis(self) -> dict[str, Any]:
        """The content of `analysis.json` without its curves, which are most of its size."""
        content = self._load_analysis()
        return {key: content[key] for key in content.keys() - {"losses", "logged"}}

    def load_training_curves(self) -> dict[str, Floats]:
        """Return the (step of the stage, value) rows of each loss term and logged value."""
        content = self._load_analysis()
        curves = {
            name: list(enumerate(values, 1)) for name, values in content.get("losses", {}).items()
        }
        curves |= {f"{name} (logged)": rows for name, rows in content.get("logged", {}).items()}
        return {name: np.array(rows, float) for name, rows in curves.items() if rows}

    def _load_analysis(self) -> dict[str, Any]:
        if not (file := self.directory / ANALYSIS_FILE_NAME).exists():
            return {}
        try:
            return dict(json.loads(file.read_bytes()))
        except (ValueError, TypeError) as error:
            raise _build_damaged_error(file, error) from None

    def load_correct_mask(self) -> NDArray[np.bool_] | None:
        """Return which samples were classified correctly, in the order of their names."""
        if not (file := self.directory / PREDICTIONS_FILE_NAME).exists():
            return None
        try:
            names, labels, predicted, _ = load_class_predictions(
                file, len(self.record.board.classes)
            )
        except KeyError:  # a dense kind, or a file of an earlier version
            return None
        except (ValueError, EOFError, BadZipFile) as error:
            raise _build_damaged_error(file, error) from None
        return np.asarray((predicted == labels)[np.argsort(names)])


class BoardRuns(NamedTuple):
    """One board. `rows` and `runs` are keyed by an entry's label, the best entry first."""

    table: Table
    rows: dict[str, Row]
    runs: dict[str, list[FinishedRun]]


def read_boards(directory: Path, task: str | None) -> list[BoardRuns]:
    """Load and rank the runs under `directory`, of `task` alone if it is given."""
    records = load_records_by_file(directory, task)
    directories = {id(record): file.parent for file, record in records.items()}
    boards = []
    for entries in group_entries(records.values()):
        table, rows, runs = rank_entries(entries).table, {}, {}
        entries_by_command = {
            format_bench_command(entry): entry for entry in entries if not entry.metadata.outdated
        }
        for row in table.rows:
            entry = entries_by_command[row.command]
            label = ", ".join(filter(None, [row.method, row.options, entry.track_changes_text]))
            if entry.counted_runs and label not in rows:
                rows[label] = row
                runs[label] = [
                    FinishedRun(cast(Record, run), directories[id(run)])
                    for run in entry.counted_runs
                ]
        boards.append(BoardRuns(table, rows, runs))
    return boards


def _build_damaged_error(file: Path, error: Exception) -> GeoshiftError:
    return GeoshiftError(f"{file} is damaged ({error}). Delete its directory, and run it again.")
