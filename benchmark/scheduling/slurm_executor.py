"""Execute jobs as a Slurm job array, through submitit."""

import logging
import re
import signal
import subprocess
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from shutil import which
from time import sleep
from typing import Any

import submitit
import torch

from geoshift.benchmark.data.board_data import BoardDataCache
from geoshift.benchmark.runtime.devices import check_devices_available
from geoshift.benchmark.runtime.errors import MAX_ATTEMPTS
from geoshift.benchmark.runtime.signals import SignalInterrupt, interrupt_on_signals
from geoshift.benchmark.scheduling.estimates import (
    CostEstimator,
    compute_total_seconds,
    get_shared_stage_key,
)
from geoshift.benchmark.scheduling.layout import WorkerLayout
from geoshift.benchmark.scheduling.local_executor import record_failure, run_locally
from geoshift.benchmark.scheduling.progress import SweepProgress
from geoshift.benchmark.scheduling.worker import Job, WorkerConfig, WorkerFault
from geoshift.leaderboard.record import Record
from geoshift.tasks.core.errors import GeoshiftError

CLUSTER = "slurm"  # tests set submitit's "local", which emulates Slurm with subprocesses
DEFAULT_JOB_COUNT = 8
POLL_SECONDS = 10.0
TIMEOUT_MINUTES = 240  # the value is not critical, since a job that reaches it is requeued
MAX_REQUEUES = 1000
RESERVED_OPTIONS = {"array", "error", "nodes", "ntasks", "ntasks-per-node", "output", "signal"}


@dataclass
class ArrayTask(submitit.helpers.Checkpointable):
    """One task of the job array, which executes a subset of the jobs as a local sweep."""

    jobs: list[Job]
    groups: list[list[torch.device]]
    config: WorkerConfig

    def __call__(self) -> dict[Path, Record] | GeoshiftError:
        # Slurm sends this signal before preemption and before the time limit.
        warning_signal = submitit.JobEnvironment._usr_sig()
        requeue_handler: Any = signal.getsignal(warning_signal)
        while True:
            try:
                with interrupt_on_signals(signal.SIGTERM, warning_signal):
                    check_devices_available([device for group in self.groups for device in group])
                    data_cache = BoardDataCache(self.config.data_root)
                    thread_count = max(torch.get_num_threads() // sum(map(len, self.groups)), 1)
                    layout = WorkerLayout(self.groups, thread_count)
                    records = run_locally(
                        self.jobs, layout, self.config, data_cache, SweepProgress(False)
                    )
                    return {job.directory.path: record for job, record in records.items()}
            except GeoshiftError as error:
                return error
            except SignalInterrupt as interrupt:
                # A checkpoint is saved. After SIGTERM alone, resume until Slurm warns or kills.
                if warning_signal in interrupt.signals:
                    requeue_handler(warning_signal, None)


def build_sbatch_options(
    user_options: Mapping[str, Any], groups: list[list[torch.device]]
) -> dict[str, Any]:
    """Validate the `--slurm` options, and merge them over defaults for the devices in `groups`."""
    if CLUSTER == "slurm" and not which("sbatch"):
        raise GeoshiftError("--executor slurm needs sbatch, which is not on the PATH.")
    devices = [device for group in groups for device in group]
    options: dict[str, Any] = {"job_name": "geoshift", "requeue": True}
    options["cpus_per_task"] = 4 * len(devices)
    if devices[0].type == "cuda" and not any(re.match("gres|gpus", key) for key in user_options):
        options["gpus_per_node"] = 1 + max(device.index for device in devices)
    for key, value in user_options.items():
        name = key.removeprefix("--").replace("_", "-")
        if not re.fullmatch("[a-z][a-z-]+", name) or not str(value).isprintable():
            raise GeoshiftError(f"--slurm takes sbatch's long options on one line, not {key!r}.")
        if name in RESERVED_OPTIONS:
            raise GeoshiftError(f"--slurm cannot set {name}. Use --jobs to spread over nodes.")
        options[name.replace("-", "_")] = value
    return options


def partition_jobs(jobs: list[Job], max_count: int) -> list[list[Job]]:
    """Split `jobs` into at most `max_count` lists of similar estimated duration.

    Runs that share their first stage stay in the same list.
    """
    estimator, groups = CostEstimator(jobs[0].directory.output_directory), defaultdict(list)
    for job in jobs:
        groups[get_shared_stage_key(job.run) or job].append(job)
    timed_groups = [
        (
            compute_total_seconds((job.run, estimator.estimate_seconds(job.run)) for job in group),
            group,
        )
        for group in groups.values()
    ]
    partitions: list[list[Job]] = [[] for _ in range(min(max_count, len(timed_groups)))]
    loads = [0.0] * len(partitions)
    for seconds, group in sorted(timed_groups, key=lambda pair: -pair[0]):
        min_load_index = min(
            range(len(partitions)), key=lambda index: (loads[index], len(partitions[index]))
        )
        partitions[min_load_index] += group
        loads[min_load_index] += seconds
    return partitions


def run_on_cluster(
    jobs: list[Job],
    groups: list[list[torch.device]],
    config: WorkerConfig,
    sbatch_options: dict[str, Any],
    array_size: int,
    progress: SweepProgress,
) -> dict[Job, Record]:
    """Submit `jobs` as an array of at most `array_size` tasks, and wait for their records.

    Runs that are unfinished when the array ends are resubmitted, up to `MAX_ATTEMPTS` submissions.
    """
    log_directory = jobs[0].directory.output_directory / ".slurm"
    logging.getLogger("submitit").setLevel(logging.ERROR)  # it warns if sacct is disabled
    executor = submitit.AutoExecutor(log_directory, CLUSTER, slurm_max_num_timeout=MAX_REQUEUES)
    executor.update_parameters(
        timeout_min=TIMEOUT_MINUTES,
        stderr_to_stdout=True,
        slurm_additional_parameters=sbatch_options,
    )
    records: dict[Job, Record] = {}
    progress.register_jobs(jobs, array_size * len(groups))
    for _ in range(MAX_ATTEMPTS):
        array_tasks = [
            ArrayTask(partition, groups, config) for partition in partition_jobs(jobs, array_size)
        ]
        try:
            array = executor.submit_array(array_tasks)
        except submitit.core.utils.FailedJobError as error:
            raise GeoshiftError(f"Slurm refused the jobs: {' '.join(str(error).split())}") from None
        progress.log_message(
            f"Submitted {array[0].job_id} and {len(array) - 1} more. Logs are in {log_directory}."
        )
        try:
            with progress.show_status("Waiting for Slurm"):
                _wait_for_array(array, jobs, records, progress)
        except BaseException:
            for task in array:  # each task saves a checkpoint before it exits
                task.cancel(check=False)
            raise
        if not (jobs := [job for job in jobs if job not in records]):
            break
        progress.log_message(f"Slurm jobs ended with {len(jobs)} runs left. Their logs say why.")
    for job in jobs:
        records[job] = record_failure(
            job, WorkerFault("its Slurm job ended early", f"See the logs in {log_directory}.")
        )
        progress.report_result(job, records[job], 0)
    return records


def _wait_for_array(
    array: list[Any], jobs: list[Job], records: dict[Job, Record], progress: SweepProgress
) -> None:
    """Poll until `array` has ended, and add the record of each finished job to `records`."""
    results: dict[Path, Record] = {}
    pending_tasks, is_active = list(array), True
    while is_active and pending_tasks:
        sleep(POLL_SECONDS)
        is_active = _is_array_active(array)  # checked first, so that no result is missed
        for task in [task for task in pending_tasks if task.paths.result_pickle.exists()]:
            pending_tasks.remove(task)
            with suppress(submitit.core.utils.UncompletedJobError):
                if isinstance(result := task.result(), GeoshiftError):
                    raise result
                results |= result
        for job in [job for job in jobs if job not in records]:
            if record := results.get(job.directory.path) or job.directory.load_finished_record():
                records[job] = record
                progress.report_result(job, record, record.cost.seconds)


def _is_array_active(array: list[Any]) -> bool:
    if CLUSTER != "slurm":
        return not all(task.done() for task in array)
    # submitit uses sacct, which needs accounting. If squeue fails, assume that the array is active.
    command = ["squeue", "--me", "--noheader", "--format=%F"]
    process = subprocess.run(command, capture_output=True, text=True)
    return process.returncode != 0 or array[0].job_id.partition("_")[0] in process.stdout.split()
