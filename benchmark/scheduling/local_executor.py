"""Execute jobs on the devices of this machine."""

import torch
from rich.text import Text

from geoshift.benchmark.data.board_data import BoardDataCache
from geoshift.benchmark.evaluation.run_record import build_failed_result
from geoshift.benchmark.runtime.errors import MAX_ATTEMPTS
from geoshift.benchmark.scheduling.estimates import CostEstimator
from geoshift.benchmark.scheduling.job_queue import JobQueue
from geoshift.benchmark.scheduling.layout import WorkerLayout
from geoshift.benchmark.scheduling.progress import SweepProgress
from geoshift.benchmark.scheduling.worker import Job, RunLocked, WorkerConfig, WorkerFault
from geoshift.benchmark.scheduling.worker_pool import open_worker_pool
from geoshift.leaderboard.record import Record
from geoshift.tasks.core.errors import GeoshiftError


def run_locally(
    jobs: list[Job],
    layout: WorkerLayout,
    config: WorkerConfig,
    data_cache: BoardDataCache,
    progress: SweepProgress,
) -> dict[Job, Record]:
    """Execute `jobs`, each up to `MAX_ATTEMPTS` times if it faults, and return their records."""
    groups = layout.groups
    # Several groups start with the longest runs to balance their load. One keeps the plan's order.
    if len(groups) > 1:
        estimator = CostEstimator(jobs[0].directory.output_directory)
        jobs = sorted(jobs, key=lambda job: -estimator.estimate_seconds(job.run))
    if groups[0][0].type == "cpu" and layout.thread_count < torch.get_num_threads():
        # Extract features here with all cores, since workers would wait for one of them to do it.
        for run in {(id(job.run.board), job.run.direction): job.run for job in jobs}.values():
            with progress.show_status(f"Reading {run.board.task.name}"):
                data_cache.get_board_data(run).get_run_stores(run, groups[0][0])
    queue, records = JobQueue(jobs), {}
    progress.register_jobs(jobs, len(groups))
    with open_worker_pool(layout, config, data_cache) as pool, progress.show_status("") as status:
        while queue:
            while pool.has_idle_worker() and (job := queue.take_job()):
                pool.submit_job(job)
            running_names = "\n".join(str(job.run) for job in queue.running)
            status.update(Text(running_names or "Waiting for runs that another sweep has begun"))
            for job, reply in pool.collect_replies():
                if isinstance(reply, GeoshiftError):
                    raise reply
                if isinstance(reply, WorkerFault):
                    queue.fault_counts[job] += 1
                    if queue.fault_counts[job] < MAX_ATTEMPTS:
                        progress.log_message(f"{job.run}: {reply.cause}. Trying again.")
                        queue.retry_job(job)
                        continue
                    reply = record_failure(job, reply)
                if isinstance(reply, RunLocked):
                    queue.postpone_job(job)
                else:
                    records[job] = reply
                    progress.report_result(job, reply, queue.finish_job(job))
    return records


def record_failure(job: Job, fault: WorkerFault) -> Record:
    """Record the run as failed, so that the next sweep retries it.

    If another sweep has finished the run in the meantime, return that record instead.
    """
    result = build_failed_result(
        job.run, job.directory.identity, fault.cause, fault.traceback or fault.cause
    )
    with job.directory.try_lock() as has_lock:
        if finished_record := job.directory.load_finished_record():
            return finished_record
        if has_lock:
            job.directory.write_result(result)
    return result.record
