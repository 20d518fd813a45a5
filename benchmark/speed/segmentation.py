"""Time segmentation of large synthetic GeoTIFFs: training against torchgeo, and scoring."""

from functools import partial
from pathlib import Path

from geoshift.benchmark.speed.rasters import SMALL_SCENE_SIZE, write_task
from geoshift.benchmark.speed.timing import (
    Timing,
    compare_timings,
    create_temporary_directory,
    time_command,
    time_python,
)


def _time_bench_command(task: Path) -> Timing:
    single_run_options = "--method=source-only", "--direction=a->b", "--seed=0"
    return time_command("bench", "--task", task, *single_run_options)._replace(output="")


def benchmark_tiles(side: int = 5000, repeats: int = 3) -> None:
    """Time training on batches of 16 tiles from two scenes, at 64 px and at ten times that area."""
    for size, iterations in (64, 300), (208, 60):
        with create_temporary_directory() as directory:
            scenes = dict.fromkeys(["a/train", "a/train1"], side)
            task = write_task(directory, scenes, size=size, iterations=iterations, batch=16)
            time_torchgeo = partial(time_python, Path(__file__).with_name("torchgeo_loop.py"), task)
            title = f"{iterations} iterations on tiles of {size} px from scenes of {side:,} px"
            compare_timings(
                title,
                {"torchgeo": time_torchgeo, "geoshift bench": partial(_time_bench_command, task)},
                repeats,
            )


def time_scene_scoring(side: int) -> Timing:
    """Time a one-step run that scores a scene of `side` x `side` pixels."""
    with create_temporary_directory() as directory:
        return _time_bench_command(
            write_task(directory, {"b/test": side}, size=256, iterations=1, batch=4)
        )


def benchmark_large_scene(side: int = 6000, repeats: int = 1) -> None:
    """Time reading, predicting, blending and scoring one scene at increasing sizes."""
    variants = {
        f"{length:,} px": partial(time_scene_scoring, length)
        for length in (SMALL_SCENE_SIZE, round(side / 10**0.5), side)
    }
    compare_timings("A run that takes one step, and scores one scene", variants, repeats)
