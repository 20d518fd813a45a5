"""Speed benchmarks. Run them on an otherwise idle machine."""

import sys
from collections.abc import Callable

import typer

from geoshift.benchmark.speed.boards import benchmark_frozen_board, benchmark_sweep
from geoshift.benchmark.speed.classical import benchmark_classical, benchmark_projections
from geoshift.benchmark.speed.leaderboard import benchmark_leaderboard
from geoshift.benchmark.speed.mapping import benchmark_dense_map, benchmark_pixel_map
from geoshift.benchmark.speed.one_run import benchmark_gpu_run, benchmark_one_run
from geoshift.benchmark.speed.segmentation import benchmark_large_scene, benchmark_tiles
from geoshift.benchmark.speed.start import benchmark_startup
from geoshift.benchmark.speed.steps import benchmark_step
from geoshift.benchmark.speed.sweeps import benchmark_planning, benchmark_workers
from geoshift.tasks.core.errors import GeoshiftError

app = typer.Typer(help=__doc__, add_completion=False, pretty_exceptions_enable=False)
BENCHMARKS: dict[str, Callable[[], None]] = {
    "start": benchmark_startup,
    "step": benchmark_step,
    "one-run": benchmark_one_run,
    "gpu-run": benchmark_gpu_run,
    "frozen-board": benchmark_frozen_board,
    "tiles": benchmark_tiles,
    "pixel-map": benchmark_pixel_map,
    "dense-map": benchmark_dense_map,
    "large-scene": benchmark_large_scene,
    "classical": benchmark_classical,
    "projections": benchmark_projections,
    "workers": benchmark_workers,
    "planning": benchmark_planning,
    "leaderboard": benchmark_leaderboard,
    "sweep": benchmark_sweep,
}
for name, benchmark in BENCHMARKS.items():
    app.command(name)(benchmark)


@app.callback(invoke_without_command=True)
def run_all_benchmarks(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        for benchmark in BENCHMARKS.values():
            benchmark()


if __name__ == "__main__":
    try:
        app()
    except GeoshiftError as error:
        sys.exit(f"error: {error}")
