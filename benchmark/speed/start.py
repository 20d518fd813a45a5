"""Time the commands that must start quickly."""

from collections.abc import Callable
from functools import partial

from geoshift.benchmark.speed.timing import Timing, compare_timings, time_python


def benchmark_startup(repeats: int = 7) -> None:
    """Time `--help`, `tasks` and `leaderboard show`."""

    def time_cli(command_line: str) -> Timing:
        return time_python("-m", "geoshift", *command_line.split())._replace(output="")

    command_lines = "--help", "tasks", "leaderboard show"
    variants: dict[str, Callable[[], Timing]] = {
        command_line: partial(time_cli, command_line) for command_line in command_lines
    }
    compare_timings("Quick commands", variants, repeats)
