"""Time one DANN run against the plain training loop, each from a cold cache."""

from typing import Any
from unittest.mock import patch

import torch

from geoshift.benchmark.runtime.devices import parse_devices
from geoshift.benchmark.runtime.environment import describe_environment
from geoshift.benchmark.speed.scene_sets import TASK, open_scene_set
from geoshift.benchmark.speed.timing import Timing, compare_timings, time_call, time_command
from geoshift.tasks.networks.precision import get_precision

DIRECTION = "aid->ucmerced"


def benchmark_one_run(iterations: int = 300, repeats: int = 3, times: int | None = None) -> None:
    """Time ResNet-18 at 64 px on the default dataset and on one ten times as large."""
    for size_factor in [times] if times else [1, 10]:
        _compare_with_plain_loop({"track.iterations": iterations}, size_factor, 2, repeats)


def benchmark_gpu_run(iterations: int = 1000, repeats: int = 3, times: int | None = None) -> None:
    """Time ResNet-50 at 224 px against the plain loop with 16 data loader workers."""
    if not torch.cuda.is_available():
        print("gpu-run is not measured: there is no GPU.\n")
        return
    track = {"iterations": iterations, "backbone": "resnet50.a1_in1k", "size": 224}
    for size_factor in [times] if times else [1, 10]:
        _compare_with_plain_loop(
            {f"track.{key}": value for key, value in track.items()}, size_factor, 16, repeats
        )


def _compare_with_plain_loop(
    settings: dict[str, Any], size_factor: int, worker_count: int, repeats: int
) -> None:
    with open_scene_set(size_factor) as images:
        options = (
            *images.build_bench_arguments("finetune", settings, "dann"),
            "--seed=0",
            "--direction",
            DIRECTION,
        )
        arguments: dict[str, Any] = {"task": TASK, "track": "finetune", "methods": ["dann"]}
        arguments |= {"settings": settings, "seeds": [0], "directions": [DIRECTION], "split": "dev"}

        def time_bench_command(**environment: str) -> Timing:
            with patch.dict("os.environ", environment):
                timing = time_command(*options)
            cells = next(line for line in timing.output.splitlines() if " dann " in line).split()
            score = next(cell for cell in cells if cell.replace(".", "").isdecimal())
            return timing._replace(output=f"accuracy {score}")

        default_precision = get_precision(device := parse_devices(None)[0])
        variants = {
            "plain loop, fp32": lambda: images.time_plain_loop("dann", settings, worker_count)
        }
        variants[f"geoshift bench, {default_precision}"] = time_bench_command
        if default_precision != "fp32":
            variants["geoshift bench, fp32"] = lambda: time_bench_command(GEOSHIFT_PRECISION="fp32")
        if size_factor == 1:
            variants["geoshift.bench"] = lambda: time_call(
                "bench", data=str(images.root), **arguments
            )
        steps, hardware = settings["track.iterations"], describe_environment(device).hardware
        compare_timings(
            f"DANN, {steps} iterations on {images.title}; {hardware}", variants, repeats
        )
