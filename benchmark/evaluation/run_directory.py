"""Locate, lock and write the output directory of one run."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from geoshift.benchmark.evaluation.run_result import RunResult
from geoshift.benchmark.evaluation.saved_weights import WEIGHTS_FILE_NAME
from geoshift.benchmark.planning.run import Run, RunIdentity
from geoshift.benchmark.runtime.atomic_io import open_atomic, write_text_atomic
from geoshift.leaderboard.record import RECORD_FILE_NAME, Record, get_last_used_file, load_record
from geoshift.tasks.config.task import Board
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.hashing import compute_digest

PREDICTIONS_FILE_NAME = "predictions.npz"
TRANSLATION_SHEET_FILE_NAME = "translations.png"
ANALYSIS_FILE_NAME = "analysis.json"


def get_board_directory(output_directory: Path, board: Board) -> Path:
    return output_directory / f"{board.task.name}-v{board.task.version}" / board.name


def check_version(output_directory: Path, board: Board) -> None:
    """Raise if `output_directory` has results of a different board with the same task version."""
    board_directory = get_board_directory(output_directory, board)
    for file in board_directory.glob(f"*/*/{RECORD_FILE_NAME}"):
        record = load_record(file)
        if record.status == "failed":
            continue
        if record.board.hash != board.hash:
            raise GeoshiftError(
                f"{board.task.name} has changed since {board_directory} was written, and "
                f"is still at version {board.task.version}. Raise `version`, or use another --out."
            )
        return


class RunDirectory:
    """The directory of one run. Its path depends on the identity, so no result replaces another."""

    def __init__(
        self, output_directory: Path, run: Run, identity: RunIdentity, needs_weights: bool = False
    ) -> None:
        entry_name = f"{run.method.card.name}-{identity.hash_entry(run)[:10]}"
        run_name = f"{run.direction.source}-to-{run.direction.target}-seed{run.seed}-{run.split}"
        self.output_directory, self.identity = output_directory, identity
        self.path = get_board_directory(output_directory, run.board) / entry_name / run_name
        self.needs_weights = needs_weights
        self.last_used_file = get_last_used_file(self.path, run.split)

    def load_finished_record(self) -> Record | None:
        """Return the run's record, or None if the run is pending, has failed or lacks weights."""
        record = self._load_scored_record()
        lacks_weights = self.needs_weights and not (self.path / WEIGHTS_FILE_NAME).exists()
        return None if record and record.status == "ok" and lacks_weights else record

    def _load_scored_record(self) -> Record | None:
        if not (self.path / RECORD_FILE_NAME).exists():
            return None
        record = load_record(self.path / RECORD_FILE_NAME)
        return None if record.status == "failed" else record

    @contextmanager
    def try_lock(self) -> Iterator[bool]:
        """Lock the run without blocking. Yield False if another sweep holds the lock."""
        lock = FileLock(
            self.output_directory
            / ".locks"
            / compute_digest(self.path.relative_to(self.output_directory).parts)
        )
        try:
            acquired_lock = lock.acquire(blocking=False)
        except Timeout:
            acquired_lock = None
        with acquired_lock or nullcontext():
            yield acquired_lock is not None

    def mark_used(self) -> None:
        """Make this the version of its method that the tables of `output_directory` show."""
        write_text_atomic(self.last_used_file, datetime.now(UTC).isoformat(timespec="microseconds"))

    def write_result(self, result: RunResult) -> None:
        if result.record.status == "failed" and self._load_scored_record():
            # The run was repeated for its weights, and its earlier result still holds.
            write_text_atomic(self.path / "error.txt", result.traceback)
            return
        self.path.mkdir(parents=True, exist_ok=True)
        for stale_file in [*self.path.glob("*.partial"), self.path / "error.txt"]:
            stale_file.unlink(missing_ok=True)
        if result.predictions:
            with (
                open_atomic(self.path / PREDICTIONS_FILE_NAME) as stream,
                result.predictions.file as file,
            ):
                file.seek(0)
                shutil.copyfileobj(file, stream)
        write_text_atomic(self.path / ANALYSIS_FILE_NAME, json.dumps(result.analysis))
        if result.translation_sheet:
            with open_atomic(self.path / TRANSLATION_SHEET_FILE_NAME) as stream:
                result.translation_sheet.save(stream, "png")
        if result.weights:
            with open_atomic(self.path / WEIGHTS_FILE_NAME) as stream:
                stream.write(result.weights)
        if result.traceback:
            write_text_atomic(self.path / "error.txt", result.traceback)
        self.mark_used()
        # The record marks the run as finished, so it is written last.
        write_text_atomic(self.path / RECORD_FILE_NAME, result.record.model_dump_json() + "\n")
