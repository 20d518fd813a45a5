"""Execute the runs of a plan, skipping those that are already finished."""

import signal
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args

from lightning.pytorch.loggers import Logger

from geoshift.benchmark.data.board_data import BoardDataCache
from geoshift.benchmark.data.leakage import check_no_leakage
from geoshift.benchmark.evaluation.run_directory import RunDirectory, check_version
from geoshift.benchmark.evaluation.user_metric import check_user_metric
from geoshift.benchmark.planning.identity import identify_all
from geoshift.benchmark.planning.plan import Plan
from geoshift.benchmark.planning.run import DataIdentity, RunIdentity
from geoshift.benchmark.runtime import devices, errors
from geoshift.benchmark.runtime.devices import DeviceSpec
from geoshift.benchmark.runtime.signals import SignalInterrupt, interrupt_on_signals
from geoshift.benchmark.scheduling import tracking
from geoshift.benchmark.scheduling.layout import WorkerLayout, list_layouts
from geoshift.benchmark.scheduling.local_executor import run_locally
from geoshift.benchmark.scheduling.progress import SweepProgress
from geoshift.benchmark.scheduling.worker import Job, WorkerConfig
from geoshift.benchmark.training.extensions import SweepExtensions
from geoshift.leaderboard.record import Record
from geoshift.tasks.core.errors import GeoshiftError, make_unknown_name_error

Executor = Literal["local", "slurm"]


@dataclass(frozen=True)
class ExecutionConfig:
    """The command-line options that control where and how runs are executed.

    Attributes:
        jobs: The size of the Slurm job array.
        slurm: Additional sbatch options.
        checkpoint_every: The interval between checkpoints, in seconds.
        wandb: The Weights & Biases project to log to.
        save_weights: Whether each run must have its weights, and is repeated if it lacks them.
        extensions: The user's callbacks and logger.
        thread_count: The threads of each local worker. By default the cores are divided evenly.
    """

    devices: DeviceSpec
    devices_per_run: int = 1
    executor: Executor = "local"
    jobs: int | None = None
    slurm: Mapping[str, Any] = field(default_factory=dict)
    checkpoint_every: float = 120
    wandb: str | None = None
    save_weights: bool = False
    extensions: SweepExtensions = field(default_factory=SweepExtensions)
    thread_count: int | None = None

    def __post_init__(self) -> None:
        if self.executor not in get_args(Executor):
            raise make_unknown_name_error("executor", self.executor, get_args(Executor))
        if self.executor == "local" and (self.slurm or self.jobs is not None):
            raise GeoshiftError("--slurm and --jobs need --executor slurm.")
        if self.jobs is not None and self.jobs < 1:
            raise GeoshiftError(f"--jobs must be 1 or more, not {self.jobs}.")
        if not self.checkpoint_every >= 0:
            raise GeoshiftError(
                f"--checkpoint-every must be 0 or more, not {self.checkpoint_every}."
            )


def run_sweep(
    plan: Plan,
    output_directory: Path,
    data_root: Path | None,
    execution: ExecutionConfig,
    quiet: bool,
) -> list[Record]:
    """Execute the unfinished runs of `plan`, and return one record for each of its runs."""
    return list(run_jobs(plan, output_directory, data_root, execution, quiet).values())


def run_jobs(
    plan: Plan,
    output_directory: Path,
    data_root: Path | None,
    execution: ExecutionConfig,
    quiet: bool,
) -> dict[Job, Record]:
    """Like `run_sweep`, but key each record by its job, which holds the run's directory."""
    progress = SweepProgress(quiet)
    if key := execution.extensions.key:  # a callback can change training, so its runs are unranked
        runs = [replace(r, track_changes=r.track_changes | {"callbacks": key}) for r in plan.runs]
        plan = replace(plan, runs=runs)
    try:
        with interrupt_on_signals(signal.SIGINT, signal.SIGTERM):
            return _execute_plan(plan, output_directory.absolute(), data_root, execution, progress)
    except SignalInterrupt as interrupt:
        signal_name = interrupt.signals[0].name.replace("SIGINT", "Ctrl-C")
        progress.log_message(
            f"Stopped by {signal_name}. Finished runs are saved. Repeat the command to resume."
        )
        raise
    except OSError as error:
        raise errors.get_fatal_error(error) or error from None


def _execute_plan(
    plan: Plan,
    output_directory: Path,
    data_root: Path | None,
    execution: ExecutionConfig,
    progress: SweepProgress,
) -> dict[Job, Record]:
    layouts = list_layouts(
        plan.runs, execution.devices, execution.devices_per_run, execution.executor == "slurm"
    )
    if execution.thread_count:
        layouts = [layouts[0]._replace(thread_count=execution.thread_count)]
    groups = layouts[0].groups
    if execution.executor == "slurm":
        from geoshift.benchmark.scheduling import slurm_executor

        sbatch_options = slurm_executor.build_sbatch_options(execution.slurm, groups)
    else:
        devices.check_devices_available([device for group in groups for device in group])
    if execution.devices_per_run > 1 and any(run.search for run in plan.runs):
        raise GeoshiftError("A search runs on one device. Leave out --devices-per-run.")
    has_workers = execution.executor == "slurm" or sum(map(len, groups)) > 1
    if has_workers and isinstance(execution.extensions.logger, Logger):
        raise GeoshiftError(
            "Several processes cannot share one logger. Pass a function that creates one for each "
            'run, as in logger=lambda name: CSVLogger("logs", name).'
        )
    tracking.check_project(execution.wandb)
    for reason in plan.skipped:
        progress.log_message(reason)
    code_identities = identify_all(plan.runs)
    output_directory.mkdir(parents=True, exist_ok=True)

    data_cache = BoardDataCache(data_root)
    data_identities = _read_data(plan, output_directory, data_cache, progress)

    def build_jobs(layout: WorkerLayout) -> Iterator[Job]:
        machine = layout.hash_machine()
        for run, code in zip(plan.runs, code_identities, strict=True):
            identity = RunIdentity(code, data_identities[id(run.board)], machine)
            yield Job(run, RunDirectory(output_directory, run, identity, execution.save_weights))

    # A sweep that has finished with another thread count is not repeated.
    complete_layouts = (
        layout
        for layout in layouts[1:]
        if all(job.directory.load_finished_record() for job in build_jobs(layout))
    )
    layout = next(complete_layouts, layouts[0])
    jobs = list({job.directory.path: job for job in build_jobs(layout)}.values())
    records = {job: job.directory.load_finished_record() for job in jobs}
    pending = [job for job in jobs if records[job] is None]
    reused_directories = {
        job.directory.last_used_file: job.directory for job in jobs if records[job]
    }
    for directory in reused_directories.values():
        directory.mark_used()
    progress.log_message(
        f"{len(jobs)} runs: {len(jobs) - len(pending)} finished, {len(pending)} to do."
    )
    config = WorkerConfig(
        data_root and data_root.absolute(),
        execution.checkpoint_every,
        execution.wandb,
        execution.extensions,
    )
    if pending and execution.executor == "slurm":
        array_size = execution.jobs or slurm_executor.DEFAULT_JOB_COUNT
        records |= slurm_executor.run_on_cluster(
            pending, groups, config, sbatch_options, array_size, progress
        )
    elif pending:
        records |= run_locally(pending, layout, config, data_cache, progress)
    execution.extensions.finalize_sweep()
    finished = {job: record for job, record in records.items() if record}
    tracking.log_boards(execution.wandb, list(finished.values()), output_directory)
    return finished


def _read_data(
    plan: Plan, output_directory: Path, data_cache: BoardDataCache, progress: SweepProgress
) -> dict[int, DataIdentity]:
    """Read and check all data before any run starts. Return each identity by `id(board)`."""
    identities = {}
    for key, run in {id(run.board): run for run in plan.runs}.items():
        check_version(output_directory, run.board)
        check_user_metric(run.board.task.metric, len(run.board.task.scored_classes))
        with progress.show_status(f"Reading {run.board.task.name}"):
            data = data_cache.get_board_data(run)
            check_no_leakage(run.board.task, data.pixel_stores)
        identities[key] = data.identity
    return identities
