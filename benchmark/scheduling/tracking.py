"""Log runs to Weights & Biases. Without a project name, nothing is logged or sent."""

import re
from collections import Counter, defaultdict
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any, Self

from geoshift.benchmark.data.domain_store import DomainStore
from geoshift.benchmark.evaluation.run_directory import PREDICTIONS_FILE_NAME, RunDirectory
from geoshift.benchmark.planning.run import Run
from geoshift.benchmark.training.history import TrainingHistory
from geoshift.benchmark.visualization.prediction_sheet import (
    build_prediction_table,
    draw_prediction_sheet,
)
from geoshift.leaderboard.ranking.table import tabulate
from geoshift.leaderboard.record import Record
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.hashing import compute_digest

BOARD_COLUMNS = ["task", "track", "split", "rank", "method", "score", "worst", "gain", "seconds"]


def check_project(project: str | None) -> None:
    """Raise if `project` is set but is not a valid name, or wandb is not installed."""
    if project is not None and not re.fullmatch(r"[^/\\#?%:]{1,128}", project):
        raise GeoshiftError(
            f"--wandb takes a project's name, without any of / \\ # ? % : (got {project!r})."
        )
    if project is not None and not find_spec("wandb"):
        raise GeoshiftError("--wandb needs wandb. In the checkout, run: pip install '.[wandb]'")


def _start_wandb_run(project: str, output_directory: Path, **init_options: Any) -> Any:
    import wandb

    # The record already describes the machine, so wandb collects no metadata about it.
    settings = wandb.Settings(
        host="geoshift",
        silent=True,
        console="off",
        disable_git=True,
        disable_code=True,
        x_disable_meta=True,
        x_save_requirements=False,
    )
    try:
        return wandb.init(
            project=project,
            dir=output_directory,
            settings=settings,
            reinit="create_new",
            **init_options,
        )
    except wandb.Error as error:
        raise GeoshiftError(
            f"Weights & Biases cannot start ({' '.join(str(error).split())}). Run `wandb login`, "
            "or set WANDB_MODE=offline."
        ) from None


class WandbTracker:
    """A context manager that logs one run as a wandb run. A resumed run keeps its wandb id."""

    def __init__(self, project: str | None, run: Run, directory: RunDirectory) -> None:
        self.project, self.run, self.directory = project, run, directory
        self.logged_counts: Counter[str] = Counter()
        self.wandb_run: Any = None

    def __enter__(self) -> Self:
        run, task, method_name = self.run, self.run.board.task, self.run.method.card.name
        if self.project is not None:
            config = {"task": task.name, "track": run.board.name, "method": method_name}
            config |= {"direction": str(run.direction), "split": run.split}
            options = run.settings
            self.wandb_run = _start_wandb_run(
                self.project,
                self.directory.output_directory,
                id=compute_digest(self.directory.path.parts[-4:]),
                resume="allow",
                name=f"{method_name} {run.direction} seed {run.seed}",
                group=f"{task.name}-v{task.version} {run.board.name}",
                job_type=method_name,
                config={**config, "seed": run.seed, "options": options, **run.track_changes},
            )
            self.wandb_run.define_metric("*", step_metric="iteration")
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if self.wandb_run:
            self.wandb_run.finish(exit_code=int(error_type is not None))

    def log_losses(self, history: TrainingHistory) -> None:
        """Log the new losses and pseudo-label rounds. A loss's `iteration` is within its stage."""
        if not self.wandb_run:
            return
        rows: dict[tuple[str, int], dict[str, float]] = defaultdict(dict)
        for name, curve in history.loss_curves.items():
            for step in range(self.logged_counts[name], len(curve)):
                rows[name.partition("/")[0], step][name] = curve[step]
            self.logged_counts[name] = len(curve)
        for (_, step), row in rows.items():
            self.wandb_run.log({"iteration": step + 1, **row})
        for round_ in [*chain(*history.pseudo_label_rounds.values())][
            self.logged_counts["rounds"] :
        ]:
            self._log_pseudo_label_round(round_, "coverage", "balance", "churn")
            self.logged_counts["rounds"] += 1

    def _log_pseudo_label_round(self, round_: dict[str, Any], *names: str) -> None:
        values = {
            f"pseudo-labels/{name}": round_[name] for name in names if round_[name] is not None
        }
        self.wandb_run.log({"iteration": round_["iteration"], **values})

    def log_result(self, record: Record, history: TrainingHistory, target: DomainStore) -> None:
        """Log the remaining losses, the scores, the cost and sample predictions of the run."""
        if not self.wandb_run:
            return
        import wandb

        self.log_losses(history)
        task, summary = self.run.board.task, record.model_dump(include={"status", "cause", "score"})
        for fraction, score in sorted(history.scores.items()):
            self.wandb_run.log(
                {"iteration": round(fraction * self.run.track.iterations), "watch": score}
            )
        for round_ in history.pseudo_label_scores:
            self._log_pseudo_label_round(round_, "accuracy", "auc")
        if record.statistics:
            summary |= {metric: record.statistics.score(metric) for metric in record.board.also}
            file = self.directory.path / PREDICTIONS_FILE_NAME
            if task.dense:
                samples: Any = wandb.Image(draw_prediction_sheet(task, target, file))
            else:
                columns, *rows = build_prediction_table(task, file)
                samples = wandb.Table(columns, rows)
            self.wandb_run.log({"predictions": samples})
        self.wandb_run.summary.update(summary | record.cost.model_dump())


def log_boards(project: str | None, records: list[Record], output_directory: Path) -> None:
    """Log the ranking of `records` as one table, in a separate wandb run."""
    if project is None:
        return
    import wandb

    rows = [
        [*(getattr(row, column) for column in BOARD_COLUMNS), "; ".join(row.unranked)]
        for table in tabulate(records)
        for row in table.rows
    ]
    with _start_wandb_run(project, output_directory, name="boards", job_type="boards") as wandb_run:
        wandb_run.log({"boards": wandb.Table([*BOARD_COLUMNS, "unranked"], rows)})
