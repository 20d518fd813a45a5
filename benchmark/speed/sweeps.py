"""Time the overhead of a sweep: distributing runs to workers and skipping finished runs."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

from geoshift.benchmark.evaluation.run_directory import RunDirectory
from geoshift.benchmark.planning.plan import build_plan
from geoshift.benchmark.scheduling.sweep import ExecutionConfig, run_jobs, run_sweep
from geoshift.benchmark.speed.timing import time_python
from geoshift.leaderboard.record import RECORD_FILE_NAME
from geoshift.tasks.core.text import format_plain_table

BENCH_COMMAND = "-m", "geoshift", "bench"
ONE_CPU = ExecutionConfig(devices="cpu")
DIRECTION_GROUPS = ["west->east", "aviris->simulated"], ["east->west", "simulated->aviris"]


def benchmark_workers() -> None:
    """Time the demo on two CPU workers against two processes that run one direction each."""
    one_thread = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")

    def time_demo(*options: str) -> float:
        with TemporaryDirectory() as directory:
            command = *BENCH_COMMAND, "--suite", "demo", "--out", f"{directory}/runs", *options
            return time_python(*command, GEOSHIFT_CACHE=f"{directory}/cache", **one_thread).seconds

    process_options = [
        ["--devices=cpu", *(f"--direction={direction}" for direction in directions)]
        for directions in DIRECTION_GROUPS
    ]
    with ThreadPoolExecutor() as threads:
        separate_seconds = list(threads.map(lambda options: time_demo(*options), process_options))
    combined_seconds = time_demo("--devices=cpu,cpu")
    rows = [
        ["", "seconds", "time"],
        [
            "two processes, half each",
            " and ".join(f"{duration:.1f}" for duration in separate_seconds),
            "1.00x",
        ],
        [
            "--devices cpu,cpu",
            f"{combined_seconds:.1f}",
            f"{combined_seconds / max(separate_seconds):.2f}x",
        ],
    ]
    print("The demo suite from a cold cache, with one thread in each process")
    print(format_plain_table(rows, [0]))


def benchmark_planning(runs: int = 10_000) -> None:
    """Time planning a sweep whose runs are all finished. The records are copies of real ones."""
    methods = ["source-only", "standardize", "adabn", "dann", "mcc"]
    with TemporaryDirectory() as directory:
        output_directory, seeds = Path(directory), range(runs // (2 * len(methods)))
        selection: dict[str, Any] = {"task": "indian-pines", "track": "frozen", "methods": methods}
        real_records = run_jobs(
            build_plan(seeds=[0], **selection), output_directory, None, ONE_CPU, quiet=True
        )
        results = {
            (record.method.name, record.direction): (job, record)
            for job, record in real_records.items()
        }
        for run in build_plan(seeds=seeds, **selection).runs:
            job, record = results[run.method.card.name, run.direction]
            run_directory = RunDirectory(output_directory, run, job.directory.identity)
            run_directory.path.mkdir(exist_ok=True)
            copy = record.model_copy(update={"seed": run.seed})
            (run_directory.path / RECORD_FILE_NAME).write_text(copy.model_dump_json())

        start_time = perf_counter()
        records = run_sweep(
            build_plan(seeds=seeds, **selection), output_directory, None, ONE_CPU, quiet=False
        )
        api_seconds = perf_counter() - start_time
        options = [
            *(f"--method={method}" for method in methods),
            *(f"--seed={seed}" for seed in seeds),
        ]
        command_timing = time_python(
            *BENCH_COMMAND,
            "--task=indian-pines",
            "--track=frozen",
            "--out",
            output_directory,
            *options,
        )
    import_timing = time_python("-c", "import geoshift.benchmark.scheduling.sweep")
    rows = [
        ["", "seconds"],
        ["geoshift.bench: plan, read and skip", f"{api_seconds:.1f}"],
        ["the command, which also prints the board", f"{command_timing.seconds:.1f}"],
        ["of which Python, torch and Lightning start", f"{import_timing.seconds:.1f}"],
    ]
    print(f"A sweep of {len(records):,} finished runs")
    print(format_plain_table(rows, [0]))
