"""Execute one job, in a worker process or in the process of the sweep."""

import gc
import traceback
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import torch

from geoshift.benchmark.data.board_data import BoardData, BoardDataCache
from geoshift.benchmark.evaluation.protocol import build_training_inputs
from geoshift.benchmark.evaluation.run_directory import RunDirectory
from geoshift.benchmark.evaluation.run_evaluator import execute_run
from geoshift.benchmark.planning.identity import identify_code
from geoshift.benchmark.planning.run import Run
from geoshift.benchmark.runtime import errors
from geoshift.benchmark.runtime.environment import retain_freed_memory
from geoshift.benchmark.runtime.errors import DivergedError
from geoshift.benchmark.scheduling.tracking import WandbTracker
from geoshift.benchmark.training.extensions import SweepExtensions
from geoshift.benchmark.training.history import TrainingHistory
from geoshift.benchmark.training.pipeline import train_stages
from geoshift.leaderboard.record import Record
from geoshift.tasks import ranks
from geoshift.tasks.core.errors import GeoshiftError

# Lightning's reference cycles keep a finished model alive. Only a long run is worth a collection.
COLLECT_AFTER_SECONDS = 3


@dataclass(frozen=True)
class WorkerConfig:
    """The settings that all jobs of a sweep share."""

    data_root: Path | None
    checkpoint_every: float  # seconds
    wandb_project: str | None
    extensions: SweepExtensions = field(default_factory=SweepExtensions)


@dataclass(frozen=True, eq=False)
class Job:
    """A run and the directory for its result."""

    run: Run
    directory: RunDirectory


class RunLocked:
    """The reply that another sweep is executing the run."""


class WorkerFault(NamedTuple):
    """The reply that a job failed in a way that a retry may fix."""

    cause: str
    traceback: str = ""


WorkerReply = Record | RunLocked | WorkerFault | GeoshiftError


class Worker:
    """Executes jobs on one device, as one rank of a worker group."""

    def __init__(
        self, config: WorkerConfig, device: torch.device, data_cache: BoardDataCache
    ) -> None:
        self.config, self.device, self.data_cache = config, device, data_cache
        if device.type == "cpu":
            retain_freed_memory()

    def execute_job(self, job: Job) -> WorkerReply | None:
        """Return the job's record or error. Ranks above 0 return None unless they fail."""
        on_gpu = self.device.type == "cuda"
        try:
            with (
                torch.random.fork_rng([self.device] if on_gpu else []),
                torch.cuda.device(self.device) if on_gpu else nullcontext(),
            ):
                data = self.data_cache.get_board_data(job.run)
                _check_identity(job, data)  # a worker may start long after the plan was built
                if ranks.process_group.rank == 0:
                    return self._run_on_rank_zero(job, data)
                self._run_on_other_rank(job, data)
                return None
        except Exception as error:
            cause = errors.describe_transient_error(error) or errors.sanitize_error(error)
            return errors.get_fatal_error(error) or WorkerFault(cause, traceback.format_exc())

    def _run_on_rank_zero(self, job: Job, data: BoardData) -> WorkerReply:
        run, directory = job.run, job.directory
        with directory.try_lock() as has_lock:
            early_reply = directory.load_finished_record() if has_lock else RunLocked()
            ranks.broadcast_object(early_reply is None)  # tells the other ranks whether to train
            if early_reply is not None:
                return early_reply
            stores = data.get_run_stores(run, self.device)
            with WandbTracker(self.config.wandb_project, run, directory) as tracker:
                extensions = self.config.extensions.create_for_run(run.name)
                history = TrainingHistory(
                    self.config.checkpoint_every, tracker.log_losses, extensions
                )
                result = execute_run(
                    run, stores, directory.identity, self.device, history, directory.needs_weights
                )
                self.config.extensions.finalize_run(
                    extensions, "failed" if result.record.status == "failed" else "success"
                )
                _check_identity(job, data)  # training may have imported an edited module
                directory.write_result(result)
                for file in history.checkpoint_paths if result.record.status != "failed" else ():
                    file.unlink(missing_ok=True)
                tracker.log_result(result.record, history, data.pixel_stores[run.direction.target])
        if result.record.cost.seconds > COLLECT_AFTER_SECONDS:
            gc.collect()
        return result.record

    def _run_on_other_rank(self, job: Job, data: BoardData) -> None:
        """Train only. Rank 0 alone predicts and scores, so that each sample counts once."""
        run = job.run
        if ranks.broadcast_object(False):
            inputs = build_training_inputs(run, data.get_run_stores(run, self.device), self.device)
            extensions = self.config.extensions.create_for_run(run.name, is_rank_zero=False)
            with suppress(DivergedError):
                history = TrainingHistory(extensions=extensions)
                train_stages(run.method.stages(run.options), inputs, history)
            gc.collect()


def _check_identity(job: Job, data: BoardData) -> None:
    run, expected = job.run, job.directory.identity
    for has_changed, subject in (
        (identify_code(run) != expected.code, f"The code of {run.method.card.name}"),
        (data.identity != expected.data, f"The data of {run.board.task.name}"),
    ):
        if has_changed:
            raise GeoshiftError(f"{subject} changed during the sweep. Run the command again.")
