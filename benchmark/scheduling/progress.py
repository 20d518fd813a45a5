"""Report the progress of a sweep on standard error."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import timedelta
from statistics import fmean

from rich.console import Console
from rich.status import Status
from rich.text import Text

from geoshift.benchmark.planning.run import Run
from geoshift.benchmark.scheduling.worker import Job
from geoshift.leaderboard.record import Record


class SweepProgress:
    """Prints the result of each run, with an estimate of the remaining time."""

    def __init__(self, quiet: bool) -> None:
        self.console = Console(stderr=True, quiet=quiet, soft_wrap=True)
        # Both are keyed by board hash and method name.
        self.remaining_counts: Counter[tuple[str, str]] = Counter()
        self.durations: dict[tuple[str, str], list[float]] = defaultdict(list)
        self.total_count, self.concurrency = 0, 1

    def log_message(self, message: str) -> None:
        self.console.print(Text(message))

    def register_jobs(self, jobs: Iterable[Job], concurrency: int) -> None:
        """Set the jobs to count, of which `concurrency` run at the same time."""
        self.remaining_counts = Counter(_get_timing_key(job.run) for job in jobs)
        self.total_count, self.concurrency = self.remaining_counts.total(), concurrency

    def show_status(self, message: str) -> Status:
        """Return a context manager that shows a spinner with `message`."""
        return self.console.status(Text(message), refresh_per_second=2)

    def report_result(self, job: Job, record: Record, seconds: float) -> None:
        self.durations[_get_timing_key(job.run)].append(seconds)
        self.remaining_counts[_get_timing_key(job.run)] -= 1
        if record.status == "failed":
            result = f"failed, {record.cause}; see {job.directory.path / 'error.txt'}"
        else:
            result = f"{record.score:.1f}" + (f", diverged: {record.cause}" if record.cause else "")
        finished_count = self.total_count - self.remaining_counts.total()
        timing = f"{seconds:.1f} s"
        if finished_count < self.total_count:
            timing += f", about {timedelta(seconds=round(self.estimate_remaining_seconds()))} left"
        self.log_message(f"[{finished_count}/{self.total_count}] {job.run}: {result} ({timing})")

    def estimate_remaining_seconds(self) -> float:
        """Estimate each run from its method on its board, else its board, else all boards."""
        means = {key: fmean(durations) for key, durations in self.durations.items()}
        total_seconds = 0.0
        for key, count in self.remaining_counts.items():
            board_means = [mean for other_key, mean in means.items() if other_key[0] == key[0]]
            total_seconds += count * means.get(key, fmean(board_means or means.values()))
        return total_seconds / max(min(self.concurrency, self.remaining_counts.total()), 1)


def _get_timing_key(run: Run) -> tuple[str, str]:
    return run.board.hash, run.method.card.name
