"""Describe the hardware and libraries for run records, and tune memory and thread usage."""

import ctypes
import platform
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Self

import psutil
import torch
from threadpoolctl import threadpool_limits

from geoshift.leaderboard.record import Environment
from geoshift.tasks import ranks
from geoshift.tasks.networks.precision import get_precision

LIBRARIES = (
    *("geoshift", "lightning", "numpy", "pillow", "rasterio", "scikit-learn", "scipy"),
    *("segmentation-models-pytorch", "timm", "torch", "torchvision"),
)
SOURCE_DIRECTORIES = ("benchmark", "methods", "src", "tasks")
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def retain_freed_memory() -> None:
    """Stop glibc from returning large freed blocks to the operating system.

    Otherwise every training step on a CPU page-faults the same memory back in.
    """
    if platform.libc_ver()[0] == "glibc":
        for parameter in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(parameter, 2**30)


@contextmanager
def limit_threads(thread_count: int) -> Iterator[None]:
    """Set the thread count of torch and of the BLAS libraries, unless torch already has it."""
    if (previous_count := torch.get_num_threads()) == thread_count:
        yield
        return
    try:
        with threadpool_limits(thread_count):
            torch.set_num_threads(thread_count)
            yield
    finally:
        torch.set_num_threads(previous_count)


def describe_environment(device: torch.device) -> Environment:
    """Describe the environment of the current process."""
    return describe_machine(device, torch.get_num_threads(), ranks.process_group.world_size)


def describe_machine(device: torch.device, thread_count: int, group_size: int) -> Environment:
    """Describe `group_size` workers that share a run, each with `thread_count` threads."""
    processor = None
    if device.type == "cuda":
        hardware = torch.cuda.get_device_name(device)
    else:
        capability = torch.backends.cpu.get_cpu_capability()
        hardware = f"{platform.machine()} CPU, {capability}, {thread_count} threads"
        processor = torch.cpu.get_capabilities().get("cpu_name")
    return Environment(
        commit=_get_commit(),
        libraries=_get_library_versions(),
        hardware=hardware if group_size == 1 else f"{group_size} x {hardware}",
        processor=processor,
        precision=get_precision(device),
    )


@cache
def _get_library_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}


@cache
def _get_commit() -> str | None:
    """Return the hash of HEAD, with `-dirty` if a source file is modified or untracked."""
    checkout = Path(__file__).resolve().parents[2]
    if not (checkout / ".git").exists():  # installed from a wheel
        return None

    def run_git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", *arguments]
        return subprocess.run(command, cwd=checkout, capture_output=True, text=True).stdout.strip()

    commit = run_git("rev-parse", "--verify", "--quiet", "HEAD")
    changes = run_git("status", "--porcelain", "--untracked-files=all", "--", *SOURCE_DIRECTORIES)
    return f"{commit}-dirty" if commit and changes else commit or None


class PeakMemoryMonitor:
    """A context manager that measures peak memory.

    On a GPU this is torch's peak allocation. On a CPU it is the largest resident set size of the
    process, sampled every 0.1 seconds.
    """

    def __init__(self, device: torch.device) -> None:
        self.device, self._peak_resident_bytes = device, 0
        self._stop_event = threading.Event()
        self._sampler_thread = threading.Thread(target=self._sample_memory, daemon=True)

    def __enter__(self) -> Self:
        if self.device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(self.device)
        self._sampler_thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_event.set()
        self._sampler_thread.join()

    @property
    def megabytes(self) -> float:
        if self.device.type == "cuda":
            return torch.cuda.max_memory_allocated(self.device) / 1e6
        return self._peak_resident_bytes / 1e6

    def _sample_memory(self) -> None:
        while True:
            self._peak_resident_bytes = max(
                self._peak_resident_bytes, psutil.Process().memory_info().rss
            )
            if self._stop_event.wait(0.1):
                return
