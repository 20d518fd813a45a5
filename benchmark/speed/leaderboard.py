"""Time the leaderboard commands on many synthetic results for the real boards."""

from datetime import date
from itertools import count, product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from geoshift.benchmark.speed.timing import time_python
from geoshift.leaderboard.publishing.repository import Checkout, get_entry_stem
from geoshift.leaderboard.publishing.submission import Submission
from geoshift.leaderboard.record import BoardInfo, build_board_info
from geoshift.tasks.config.loader import list_task_names, load_task
from geoshift.tasks.config.task import Board
from geoshift.tasks.core.text import format_plain_table
from geoshift.tasks.scoring import (
    ConfusionStatistics,
    DetectionStatistics,
    ImageQualityStatistics,
    OpenSetStatistics,
    Statistics,
)

COMMAND = "-m", "geoshift", "leaderboard"
# As in scenes-small. Dense task kinds use `SCENE_COUNT` groups.
GROUP_COUNTS = {"classification": 250}
SCENE_COUNT, DETECTION_COUNT = 30, 400


def benchmark_leaderboard(runs: int = 50_000) -> None:
    """Time `show` on the published results, and `check` and `build` on synthetic results."""
    timings = {"show, as published": time_python(*COMMAND, "show")}
    with TemporaryDirectory() as directory:
        run_count = write_synthetic_checkout(Path(directory), runs)
        for name, *options in ["check"], ["build", "--out", f"{directory}/site"]:
            timings[f"{name}, {run_count:,} synthetic runs"] = time_python(
                *COMMAND, name, "--checkout", directory, *options
            )
    rows = [[name, f"{timing.seconds:.2f}"] for name, timing in timings.items()]
    print(format_plain_table([["geoshift leaderboard", "seconds"], *rows], [0]))


def write_synthetic_checkout(root: Path, min_run_count: int) -> int:
    """Submit synthetic methods to every board until there are `min_run_count` runs.

    Returns:
        The number of runs that were written.
    """
    for directory in "leaderboard", "methods/hybrid":
        (root / directory).mkdir(parents=True)
    (root / "pyproject.toml").touch()
    tasks, checkout, run_count = map(load_task, list_task_names()), Checkout(root), 0
    boards = [
        build_board_info(Board(task, name), "0" * 16) for task in tasks for name in task.tracks
    ]
    for number in count():
        if run_count >= min_run_count:
            break
        name = f"synthetic-{number}" if number else "source-only"
        card = f"Card(name='{name}', paper='none', family=Family.HYBRID)"
        file = root / "methods" / "hybrid" / f"{name.replace('-', '_')}.py"
        file.write_text(f"class Synthetic(Method):\n    card = {card}\n")
        for board in boards:
            submission = _build_submission(board, name, np.random.default_rng([number, run_count]))
            checkout.add_file(checkout.results / get_entry_stem(submission), submission)
            run_count += len(submission.runs)
    return run_count


def _build_submission(board: BoardInfo, name: str, rng: np.random.Generator) -> Submission:
    accuracy, runs = 0.6 if name == "source-only" else rng.uniform(0.5, 0.8), []
    for (source, target), seed in product(board.directions, board.seeds):
        statistics = build_synthetic_statistics(board, accuracy, rng)
        run = {"source": source, "target": target, "seed": seed, "split": "test", "status": "ok"}
        run |= {"score": statistics.score(board.metric), "statistics": statistics}
        cost = {"seconds": 10 ** rng.uniform(0, 1) * 100**accuracy, "peak_memory_mb": 1}
        runs.append(run | {"cost": cost, "track_changes": {}, "options": {}, "environment": 0})
    method = {"name": name, "revision": 1, "family": "hybrid", "fidelity": "from-paper"}
    environment: dict[str, object] = {
        "commit": None,
        "libraries": {},
        "hardware": "none",
        "precision": "none",
    }
    return Submission.model_validate(
        {
            **{"date": date.today(), "notes": "synthetic", "board": board, "runs": runs},
            "method": method | {"oracle": False, "options": {}, "changed": []},
            "environments": [environment],
        }
    )


def build_synthetic_statistics(
    board: BoardInfo, accuracy: float, rng: np.random.Generator
) -> Statistics:
    """Build random statistics for `board`, whose score increases with `accuracy` in [0, 1]."""
    class_count = len(board.classes)
    if board.kind == "dehazing":
        values = {
            key: rng.normal(30 * accuracy, 1, SCENE_COUNT).tolist()
            for key in ImageQualityStatistics.METRICS
        }
        return ImageQualityStatistics(
            images=[1] * SCENE_COUNT, input_psnr=[10.0] * SCENE_COUNT, **values
        )
    if board.kind == "detection":
        indices = np.arange(DETECTION_COUNT)
        return DetectionStatistics(
            objects=[[DETECTION_COUNT // SCENE_COUNT // class_count + 1] * class_count]
            * SCENE_COUNT,
            group=(indices // class_count % SCENE_COUNT).tolist(),
            label=(indices % class_count).tolist(),
            bin=rng.integers(50, 600, DETECTION_COUNT).tolist(),
            hit=(31 * (rng.random(DETECTION_COUNT) < accuracy)).tolist(),
            excused=[0] * DETECTION_COUNT,
            count=[1] * DETECTION_COUNT,
        )
    group_count = GROUP_COUNTS.get(board.kind, SCENE_COUNT)
    indices = np.arange(
        group_count if board.kind in GROUP_COUNTS else 10 * group_count * class_count
    )
    truth = indices // (1 if board.kind in GROUP_COUNTS else group_count) % class_count
    wrong_labels = (truth + rng.integers(1, class_count, len(indices))) % class_count
    predicted = np.where(rng.random(len(indices)) < accuracy, truth, wrong_labels)
    if board.metric == "hos":
        return OpenSetStatistics.from_novelty(
            truth, predicted, indices % group_count, class_count, rng.random(len(indices))
        )
    return ConfusionStatistics.from_predictions(
        truth, predicted, indices % group_count, class_count
    )
