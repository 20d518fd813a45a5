"""Choose the number of CPU workers and threads for `--devices auto`."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import psutil
import torch

from geoshift.benchmark.planning.run import Run
from geoshift.benchmark.scheduling.estimates import estimate_seconds_from_budget

MAX_CPU_WORKERS = 16
MIN_PARALLEL_SECONDS = 6.0  # the estimated work that outweighs the startup time of a worker
BYTES_PER_WORKER = 3e9
BYTES_PER_PIXEL = 8e3  # in a training step of a large network


def get_cpu_layouts(runs: Sequence[Run]) -> list[tuple[int, int]]:
    """Return (worker count, threads per worker) pairs, the fastest for `runs` first.

    More threads speed up a run little, and their count changes rounding. So a short sweep has one
    worker with the thread count of a long sweep, and their results can be compared.
    """
    finetune_tracks = (run.track for run in runs if run.track.mode == "finetune")
    pixels_per_step = max(
        (2 * track.batch * (track.size or 16) ** 2 for track in finetune_tracks), default=0
    )
    core_count = torch.get_num_threads()
    max_count_in_memory = _get_memory_limit() // (
        BYTES_PER_WORKER + BYTES_PER_PIXEL * pixels_per_step
    )
    is_short = not any(
        total >= MIN_PARALLEL_SECONDS
        for total in accumulate(map(estimate_seconds_from_budget, runs))
    )
    max_count = max(
        min(
            core_count,
            MAX_CPU_WORKERS,
            int(max_count_in_memory),
            MAX_CPU_WORKERS if is_short else len(runs),
        ),
        1,
    )
    # A worker count qualifies if it leaves at most an eighth of the cores idle.
    counts = [
        count
        for count in range(1, min(core_count, MAX_CPU_WORKERS) + 1)
        if core_count % count <= core_count // 8
    ]
    best_count = max(count for count in counts if count <= max_count)
    alternatives = [(count, core_count // count) for count in counts if count != best_count]
    return [(1 if is_short else best_count, core_count // best_count), *alternatives]


def _get_memory_limit() -> int:
    """Return the machine's memory in bytes, or the container's cgroup limit if that is lower."""
    with suppress(OSError, ValueError):
        return min(
            int(Path("/sys/fs/cgroup/memory.max").read_text()), psutil.virtual_memory().total
        )
    return psutil.virtual_memory().total
