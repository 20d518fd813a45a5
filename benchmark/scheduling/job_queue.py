"""The queue that all workers of a sweep take their jobs from."""

from collections import Counter, deque
from collections.abc import Iterable
from time import monotonic

from geoshift.benchmark.scheduling.estimates import get_shared_stage_key
from geoshift.benchmark.scheduling.worker import Job

POSTPONE_SECONDS = 2.0  # before retrying a run that another sweep has locked


class JobQueue:
    """Tracks pending, running and postponed jobs. It is truthy while any job is unfinished.

    Attributes:
        running: The start time of each running job.
        fault_counts: The number of failed attempts at each job.
    """

    def __init__(self, jobs: Iterable[Job]) -> None:
        self.pending = deque(jobs)
        self.running: dict[Job, float] = {}
        self.fault_counts: Counter[Job] = Counter()
        self._postponed: deque[tuple[float, Job]] = deque()
        self._stage_keys = {job: get_shared_stage_key(job.run) for job in self.pending}
        self._cached_keys: set[str | None] = {None}

    def __bool__(self) -> bool:
        return bool(self.pending or self.running or self._postponed)

    def take_job(self) -> Job | None:
        """Start the first pending job, preferring one that will not wait for a shared stage."""
        while self._postponed and self._postponed[0][0] < monotonic():
            self.pending.append(self._postponed.popleft()[1])
        if not self.pending:
            return None
        keys_in_training = {self._stage_keys[job] for job in self.running} - self._cached_keys
        job = next(
            (
                candidate
                for candidate in self.pending
                if self._stage_keys[candidate] not in keys_in_training
            ),
            self.pending[0],
        )
        self.pending.remove(job)
        self.running[job] = monotonic()
        return job

    def finish_job(self, job: Job) -> float:
        """Mark `job` as finished, and return its duration in seconds."""
        self._cached_keys.add(self._stage_keys[job])
        return monotonic() - self.running.pop(job)

    def retry_job(self, job: Job) -> None:
        """Move a running job to the front of the queue."""
        del self.running[job]
        self.pending.appendleft(job)

    def postpone_job(self, job: Job) -> None:
        """Move a running job to the back of the queue after `POSTPONE_SECONDS`."""
        del self.running[job]
        self._postponed.append((monotonic() + POSTPONE_SECONDS, job))
