"""Start, supervise and stop the workers of a sweep."""

import gc
import multiprocessing
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from pickle import PicklingError
from tempfile import TemporaryDirectory
from time import monotonic, sleep
from uuid import uuid4

import torch

from geoshift.benchmark.data.board_data import BoardDataCache
from geoshift.benchmark.runtime.environment import limit_threads
from geoshift.benchmark.runtime.signals import use_signal_handler
from geoshift.benchmark.scheduling.layout import WorkerLayout
from geoshift.benchmark.scheduling.worker import Job, Worker, WorkerConfig, WorkerFault, WorkerReply
from geoshift.benchmark.scheduling.worker_process import (
    GRACE_SECONDS,
    READY_MESSAGE,
    RankConfig,
    serve_jobs,
)
from geoshift.leaderboard.record import Record
from geoshift.tasks.core.errors import GeoshiftError

POLL_SECONDS = 0.5
# A terminal or a cluster sends these to every process of a job, and only the sweep handles them.
WORKER_IGNORED_SIGNALS = [
    number for number in signal.Signals if number.name in ("SIGINT", "SIGUSR2")
]


class WorkerGroup:
    """One worker process per device, which together execute one job at a time.

    The processes start with the first job, and restart after any error that may have left them
    in an inconsistent state.
    """

    def __init__(
        self,
        config: WorkerConfig,
        devices: list[torch.device],
        thread_count: int,
        rendezvous_directory: Path,
    ):
        self.config, self.devices, self.thread_count = config, devices, thread_count
        self.rendezvous_directory = rendezvous_directory
        self.processes: dict[Connection, BaseProcess] = {}  # in rank order
        self.ready_pipes: set[Connection] = set()
        self.replies: dict[Connection, WorkerReply | None] = {}
        self.job: Job | None = None

    def submit_job(self, job: Job) -> None:
        self.job, self.replies = job, {}
        if not self.processes:
            self._start_processes()
        for pipe in self.ready_pipes:
            self._send_job(pipe)

    def receive_message(self, pipe: Connection) -> WorkerReply | None:
        """Read one message from `pipe`, and return the job's reply if that ends the job."""
        try:
            message = pipe.recv()
        except (EOFError, ConnectionError):
            message = self._describe_exit(pipe)
        if isinstance(message, str) and message == READY_MESSAGE:
            self.ready_pipes.add(pipe)
            self._send_job(pipe)
            return None
        reply: WorkerReply | None = message
        self.replies[pipe] = reply
        # After an error on one rank, the others may be blocked in a collective operation.
        may_be_blocked = (
            isinstance(reply, Record) and reply.status != "ok" and len(self.processes) > 1
        )
        if may_be_blocked or isinstance(reply, WorkerFault | GeoshiftError):
            self.kill_processes()
            return reply
        has_all_replies = len(self.replies) == len(self.processes)
        return self.replies[next(iter(self.processes))] if has_all_replies else None

    def request_stop(self) -> list[BaseProcess]:
        """Send SIGTERM to rank 0 if it has a job, and return it if it may have state to save."""
        rank_zero = [
            process for pipe, process in self.processes.items() if pipe in self.ready_pipes
        ][:1]
        for process in rank_zero if self.job else ():
            process.terminate()
        return rank_zero if self.job and len(self.ready_pipes) == len(self.processes) else []

    def kill_processes(self) -> None:
        for pipe, process in self.processes.items():
            process.kill()
            process.join()
            pipe.close()
        self.processes, self.ready_pipes = {}, set()

    def _start_processes(self) -> None:
        context = multiprocessing.get_context("spawn")  # neither CUDA nor OpenMP is fork-safe
        rendezvous_file = self.rendezvous_directory / uuid4().hex
        for rank in range(len(self.devices)):
            parent_pipe, child_pipe = context.Pipe()
            rank_config = RankConfig(self.devices, rank, self.thread_count, rendezvous_file)
            process = context.Process(
                target=serve_jobs, args=(child_pipe, self.config, rank_config)
            )
            with use_signal_handler(signal.SIG_IGN, *WORKER_IGNORED_SIGNALS), child_pipe:
                process.start()
                self.processes[parent_pipe] = process

    def _send_job(self, pipe: Connection) -> None:
        assert self.job is not None
        try:
            with suppress(ConnectionError):  # the next `receive_message` reports the exit
                pipe.send(self.job)
        except (PicklingError, AttributeError):
            raise GeoshiftError(
                f"Workers cannot import {self.job.run.method.__name__}. Define it at the top level "
                "of a file."
            ) from None

    def _describe_exit(self, pipe: Connection) -> WorkerReply:
        process = self.processes[pipe]
        process.join(5)
        exit_code = process.exitcode or 0
        if exit_code > 0 and pipe not in self.ready_pipes:
            return GeoshiftError(
                "A worker cannot start; its error is above. A script that uses several devices "
                'must call geoshift under `if __name__ == "__main__":`.'
            )
        if exit_code < 0:
            hint = ", perhaps for lack of memory" if exit_code == -signal.SIGKILL else ""
            return WorkerFault(f"a worker was killed by {signal.Signals(-exit_code).name}{hint}")
        return WorkerFault(
            f"a worker exited with the code {exit_code}" if exit_code else "a worker was stopped"
        )


class ProcessWorkerPool:
    """Distributes jobs over groups of long-lived worker processes."""

    def __init__(self, groups: list[WorkerGroup]) -> None:
        self.groups = groups

    def has_idle_worker(self) -> bool:
        return any(group.job is None for group in self.groups)

    def submit_job(self, job: Job) -> None:
        next(group for group in self.groups if group.job is None).submit_job(job)

    def collect_replies(self) -> Iterator[tuple[Job, WorkerReply]]:
        """Wait up to `POLL_SECONDS`, and yield at most one job that has ended, with its reply."""
        groups_by_pipe = {
            pipe: group for group in self.groups if group.job for pipe in group.processes
        }
        for pipe in wait(list(groups_by_pipe), POLL_SECONDS):
            assert isinstance(pipe, Connection)
            group = groups_by_pipe[pipe]
            if group.job and (reply := group.receive_message(pipe)) is not None:
                job, group.job = group.job, None
                yield job, reply
                return  # the other pipes may belong to a group that has since been restarted


class InProcessWorkerPool:
    """Executes jobs in the sweep's process, since a single device needs no subprocess."""

    def __init__(self, worker: Worker) -> None:
        self.worker, self.jobs = worker, list[Job]()

    def has_idle_worker(self) -> bool:
        return not self.jobs

    def submit_job(self, job: Job) -> None:
        self.jobs.append(job)

    def collect_replies(self) -> Iterator[tuple[Job, WorkerReply]]:
        """Execute the submitted job and yield it with its reply, or sleep if there is none."""
        if not self.jobs:
            sleep(POLL_SECONDS)
            return
        reply = self.worker.execute_job(job := self.jobs.pop())
        assert reply is not None
        if isinstance(reply, WorkerFault):
            gc.collect()
            torch.cuda.empty_cache()
        yield job, reply


@contextmanager
def open_worker_pool(
    layout: WorkerLayout, config: WorkerConfig, data_cache: BoardDataCache
) -> Iterator[ProcessWorkerPool | InProcessWorkerPool]:
    """Yield a pool for `layout`. On exit, workers get `GRACE_SECONDS` to save a checkpoint."""
    device_groups, thread_count = layout.groups, layout.thread_count
    if sum(map(len, device_groups)) == 1:
        with limit_threads(thread_count):
            yield InProcessWorkerPool(Worker(config, device_groups[0][0], data_cache))
        return
    with TemporaryDirectory() as rendezvous_directory:
        groups = [
            WorkerGroup(config, devices, thread_count, Path(rendezvous_directory))
            for devices in device_groups
        ]
        try:
            yield ProcessWorkerPool(groups)
        finally:
            try:
                deadline = monotonic() + GRACE_SECONDS
                for process in [
                    rank_zero for group in groups for rank_zero in group.request_stop()
                ]:
                    process.join(max(deadline - monotonic(), 0))
            finally:
                for group in groups:
                    group.kill_processes()
