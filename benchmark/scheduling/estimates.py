"""Estimate the duration and output size of runs from the records of earlier runs."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from rich.filesize import decimal

from geoshift.benchmark.evaluation.run_directory import RunDirectory, get_board_directory
from geoshift.benchmark.planning.identity import identify_all
from geoshift.benchmark.planning.run import CodeIdentity, DataIdentity, Run, RunIdentity
from geoshift.benchmark.runtime.atomic_io import get_disk_usage
from geoshift.leaderboard.record import RECORD_FILE_NAME, Record, load_record
from geoshift.methods.training.sequence import schedule_stages
from geoshift.tasks.core.hashing import compute_digest

MAX_RECORDS_PER_ENTRY = 3
SECONDS_PER_PIXEL = 1e-6  # a rough rate, for boards that have no record


class RunCost(NamedTuple):
    """The duration of a run and the size of its directory."""

    seconds: float
    bytes: float


def get_shared_stage_key(run: Run) -> str | None:
    """Return a key that is equal for runs that share their first stage, or None if unshared."""
    first_stage, *later_stages = run.method.stages(run.options)
    traits = first_stage.method.traits
    if not (first_stage.share and (later_stages or traits.reusable)):
        return None
    options = (first_stage.options or first_stage.method.Options()).model_dump(mode="json")
    domains = list(run.direction) if traits.uses_target else [run.direction.source]
    if traits.symmetric:
        domains.sort()
    stage = first_stage.method.__qualname__, first_stage.share, options
    return compute_digest(run.board.hash, run.track_changes, run.seed, domains, stage)


class CostEstimator:
    """Estimates the cost of runs from the records in `output_directory`."""

    def __init__(self, output_directory: Path) -> None:
        self.output_directory = output_directory
        self._records_by_board: dict[Path, list[tuple[Record, int]]] = {}

    def load_records(self, run: Run) -> list[tuple[Record, int]]:
        """Return a sample of the board's successful records, each with its directory's size."""
        directory = get_board_directory(self.output_directory, run.board)
        if directory not in self._records_by_board:
            entries = directory.glob("*/")
            files = [
                file
                for entry in entries
                for file in islice(entry.glob(f"*/{RECORD_FILE_NAME}"), MAX_RECORDS_PER_ENTRY)
            ]
            records = [(load_record(file), get_disk_usage(file.parent)) for file in files]
            self._records_by_board[directory] = [
                (record, size) for record, size in records if record.status == "ok"
            ]
        return self._records_by_board[directory]

    def estimate_cost(self, run: Run) -> RunCost | None:
        """Return the mean cost of the method on this board, or else of all its methods, or None."""
        same_track = [
            (record, size)
            for record, size in self.load_records(run)
            if record.track_changes == run.track_changes
        ]
        same_method = [
            (record, size)
            for record, size in same_track
            if record.method.name == run.method.card.name
        ]
        if not (records := same_method or same_track):
            return None
        return RunCost(
            fmean(record.cost.seconds for record, _ in records), fmean(size for _, size in records)
        )

    def estimate_seconds(self, run: Run) -> float:
        if cost := self.estimate_cost(run):
            return cost.seconds
        return estimate_seconds_from_budget(run)


def estimate_seconds_from_budget(run: Run) -> float:
    """Estimate the duration of `run` on a CPU from the number of pixels that it trains on."""
    stages, track, image_count = run.method.stages(run.options), run.track, 0
    for stage, (steps, _) in zip(stages, schedule_stages(stages, track), strict=True):
        batch_count = len(steps) * track.accumulate_grad_batches
        image_count += batch_count * track.batch * (2 if stage.method.traits.uses_target else 1)
    image_size = 4 if track.mode == "frozen" else track.size or 32
    if track.uses_patch_features:  # a cell costs about as much as four pixels of a ResNet-18
        image_size = 2 * track.build_grid().size
    return SECONDS_PER_PIXEL * image_count * image_size**2


def compute_total_seconds(durations: Iterable[tuple[Run, float]]) -> float:
    """Sum the durations of runs, counting a shared stage once although each duration includes it.

    The duration of a shared stage is taken to be that of the shortest run that starts from it.
    """
    groups: dict[str | None, list[float]] = defaultdict(list)
    for run, seconds in durations:
        groups[get_shared_stage_key(run)].append(seconds)
    return sum(
        sum(group) - (len(group) - 1) * min(group) if key else sum(group)
        for key, group in groups.items()
    )


@dataclass(frozen=True)
class SweepEstimate:
    """The cost of a plan's unfinished runs. The data is not read, and is assumed to be unchanged.

    Attributes:
        finished: The number of finished runs.
        estimated: The number of unfinished runs that `seconds` and `bytes` cover.
        unknown: The number of unfinished runs on boards that have no record yet.
        seconds: The duration on one device like those of the records.
        bytes: The size in the output directory, excluding the cache.
    """

    finished: int
    estimated: int
    unknown: int
    seconds: float
    bytes: float

    def __str__(self) -> str:
        duration, size = timedelta(seconds=round(self.seconds)), decimal(round(self.bytes))
        sentences = {
            f"{self.finished} are finished.": self.finished,
            f"{self.estimated} will take about {duration} on one device, and write {size}.": (
                self.estimated
            ),
            f"{self.unknown} have no earlier record of their board to estimate from.": self.unknown,
        }
        return " ".join(sentence for sentence, count in sentences.items() if count)


def estimate_sweep(runs: list[Run], output_directory: Path, machines: list[str]) -> SweepEstimate:
    """Estimate the cost of the unfinished `runs`.

    Args:
        machines: The hash of each worker layout that the sweep may use, the fastest first.
    """
    estimator, code_identities = CostEstimator(output_directory), identify_all(runs)

    def is_finished(run: Run, code: CodeIdentity, machine: str) -> bool:
        boards = (record.board for record, _ in estimator.load_records(run))
        data_identities = {
            DataIdentity(board.data, board.content or board.data) for board in boards
        }
        return any(
            RunDirectory(
                output_directory, run, RunIdentity(code, data, machine)
            ).load_finished_record()
            for data in data_identities
        )

    pairs = list(zip(runs, code_identities, strict=True))
    complete_machines = (
        machine
        for machine in machines[1:]
        if all(is_finished(run, code, machine) for run, code in pairs)
    )
    machine = next(complete_machines, machines[0])
    pending = [
        (run, estimator.estimate_cost(run))
        for run, code in pairs
        if not is_finished(run, code, machine)
    ]
    estimated = [(run, cost) for run, cost in pending if cost]
    return SweepEstimate(
        finished=len(runs) - len(pending),
        estimated=len(estimated),
        unknown=len(pending) - len(estimated),
        seconds=compute_total_seconds((run, cost.seconds) for run, cost in estimated),
        bytes=sum(cost.bytes for _, cost in estimated),
    )
