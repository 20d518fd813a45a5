"""Time commands and API calls in subprocesses, and print comparisons."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, TemporaryFile
from time import perf_counter, sleep
from typing import NamedTuple

import psutil

from geoshift.tasks.core.text import format_plain_table

_API_CALL_SCRIPT = """
import sys, time, geoshift, geoshift.benchmark.scheduling.sweep, geoshift.benchmark.mapping.adapt
start_time = time.perf_counter()
geoshift.{}(**{!r})
print(time.perf_counter() - start_time)
"""


class Timing(NamedTuple):
    """Wall-clock time, peak memory and the text that the measured code printed."""

    seconds: float
    peak_mb: float
    output: str = ""


def time_python(*arguments: object, **environment: str) -> Timing:
    """Time `python *arguments`, with `environment` added to the environment variables."""
    start_time, command = perf_counter(), [sys.executable, *map(str, arguments)]
    with TemporaryFile("w+") as stdout:
        process, peak_bytes = psutil.Popen(command, stdout=stdout, env=os.environ | environment), 0
        # Poll the memory, because the operating system's peak would include this process's memory
        # at the fork.
        for poll_index in count(1):
            if process.poll() is not None:
                break
            with suppress(psutil.Error):
                peak_bytes = max(
                    peak_bytes,
                    process.memory_info().rss,
                    0 if poll_index % 100 else _measure_process_tree_memory(process),
                )
            sleep(0.02)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        stdout.seek(0)
        return Timing(perf_counter() - start_time, peak_bytes / 1e6, stdout.read())


def _measure_process_tree_memory(process: psutil.Process) -> int:
    """Return the bytes that `process` and its descendants use, counting shared pages once."""
    memory_infos = [
        member.memory_full_info() for member in [process, *process.children(recursive=True)]
    ]
    return sum(getattr(info, "pss", info.rss) for info in memory_infos)


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    with TemporaryDirectory() as directory:
        yield Path(directory)


def time_command(*arguments: object, output_name: str = "runs") -> Timing:
    """Time `geoshift *arguments` from a cold cache."""
    with create_temporary_directory() as directory:
        command = "-m", "geoshift", *arguments, "--out", directory / output_name
        return time_python(*command, GEOSHIFT_CACHE=str(directory / "cache"))


def time_call(function: str, output_name: str = "runs", **arguments: object) -> Timing:
    """Time `geoshift.<function>(**arguments)` from a cold cache, excluding import time."""
    with create_temporary_directory() as directory:
        script = _API_CALL_SCRIPT.format(
            function, arguments | {"out": str(directory / output_name), "quiet": True}
        )
        timing = time_python("-c", script, GEOSHIFT_CACHE=str(directory / "cache"))
    return Timing(float(timing.output), timing.peak_mb)


def compare_timings(title: str, variants: Mapping[str, Callable[[], Timing]], repeats: int) -> None:
    """Run `variants` interleaved for `repeats` rounds, and print a table.

    The speedup of a variant is the first variant's time divided by its time in the same round.
    """

    def format_range(values: list[float], format_spec: str) -> str:
        value_range = (
            f" ({min(values):{format_spec}} to {max(values):{format_spec}})"
            if len(values) > 1
            else ""
        )
        return f"{median(values):{format_spec}}{value_range}"

    rounds = [[measure() for measure in variants.values()] for _ in range(repeats)]
    rows = [["", "seconds", "speed", "peak MB", ""]]
    for name, timings in zip(variants, zip(*rounds, strict=True), strict=True):
        speedups = [
            round_timings[0].seconds / timing.seconds
            for round_timings, timing in zip(rounds, timings, strict=True)
        ]
        peak = f"{max(timing.peak_mb for timing in timings):.0f}"
        seconds = format_range([timing.seconds for timing in timings], ".4g")
        rows.append([name, seconds, format_range(speedups, ".2f"), peak, timings[-1].output])
    print(title, format_plain_table(rows, [0, 4]), sep="\n", flush=True)
