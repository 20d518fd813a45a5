"""Time complete boards from a cold cache: a fine-tuning sweep and a frozen-feature sweep."""

from geoshift.benchmark.speed.scene_sets import open_scene_set
from geoshift.benchmark.speed.timing import Timing, compare_timings, time_command

FINETUNE_METHODS = "source-only", "adabn", "dann", "dan", "deep-coral", "mcc", "bnm", "pseudo-label"
FROZEN_METHODS = (
    *FINETUNE_METHODS,
    *("target-only", "standardize", "tent", "cdan", "mcd", "cbst", "mean-teacher"),
    *("coral", "sa", "tca", "jda", "spl"),
)
RUNS_PER_METHOD = 6  # two directions and three seeds


def benchmark_sweep(iterations: int = 300, repeats: int = 1, times: int = 1) -> None:
    """Time eight methods, two directions and three seeds against one script per run."""
    settings = {"track.iterations": iterations}
    with open_scene_set(times) as images:
        arguments = images.build_bench_arguments("finetune", settings, *FINETUNE_METHODS)

        def time_separate_scripts() -> Timing:
            """Time one run of each method and extrapolate, since the scripts are independent."""
            timings = [images.time_plain_loop(method, settings) for method in FINETUNE_METHODS]
            durations = ", ".join(f"{timing.seconds:.0f}" for timing in timings)
            total = RUNS_PER_METHOD * sum(timing.seconds for timing in timings)
            return Timing(
                total,
                max(timing.peak_mb for timing in timings),
                f"{RUNS_PER_METHOD} x ({durations})",
            )

        variants = {"a script for each run": time_separate_scripts}
        variants["geoshift bench"] = lambda: time_command(*arguments)._replace(output="")
        run_count = RUNS_PER_METHOD * len(FINETUNE_METHODS)
        title = f"{run_count} runs of {iterations} iterations on {images.title}"
        compare_timings(title, variants, repeats)


def benchmark_frozen_board(repeats: int = 3, times: int | None = None) -> None:
    """Time twenty methods on frozen features, including feature extraction."""
    for size_factor in [times] if times else [1, 10]:
        with open_scene_set(size_factor) as images:
            arguments = images.build_bench_arguments("frozen", {}, *FROZEN_METHODS)
            variants = {
                "geoshift bench": lambda arguments=arguments: time_command(*arguments)._replace(
                    output=""
                )
            }
            compare_timings(
                f"{RUNS_PER_METHOD * len(FROZEN_METHODS)} frozen runs on {images.title}",
                variants,
                repeats,
            )
