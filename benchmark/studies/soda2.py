"""Run the experiments that a review of SoDa2 requested, on the dev split of Indian Pines."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binomtest

from geoshift.benchmark.evaluation.run_directory import PREDICTIONS_FILE_NAME
from geoshift.benchmark.planning.plan import Plan, build_plan
from geoshift.benchmark.planning.run import Run
from geoshift.benchmark.runtime.devices import AUTO
from geoshift.benchmark.scheduling.sweep import ExecutionConfig, run_jobs
from geoshift.benchmark.visualization import figures
from geoshift.benchmark.visualization.page import Section, Table
from geoshift.leaderboard.record import Record
from geoshift.methods.open_set.soda2 import Start, fit_mixture, is_in_top_component
from geoshift.tasks.config.settings import OPEN_METRICS
from geoshift.tasks.config.task import Board
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.scoring import ConfusionStatistics

TASK_NAME = "indian-pines-open"
FULL_MODEL = "soda2"
CLOSED_SET_VARIANT = "soda2, no unknown class"
# The option that each ablation sets to 0.
ABLATIONS = {
    "soda2, no attention": "attention",
    "soda2, one MMD": "decoupled",
    "soda2, one branch": "intrinsic",
}
BASELINES = "source-only", "osbp", "sta", "damc", "uadal", "anna", "mts", "wgdt"
TWO_STAGE_BASELINE = "uadal"
MIXTURE_SEED_COUNT = 5  # for each initialization method of the Gaussian mixture


class StudyRun(NamedTuple):
    """A finished run, with the file of its saved predictions."""

    record: Record
    predictions_file: Path

    def load_array(self, name: str) -> NDArray[Any]:
        """Return the array `name` of the predictions file, sorted by sample name."""
        with np.load(self.predictions_file) as arrays:
            return np.asarray(arrays[name][np.argsort(arrays["names"])])

    @property
    def unknown_class_index(self) -> int:
        return len(self.record.board.classes) - 1


def plan_runs() -> dict[str, list[Run]]:
    """Return the runs of SoDa2, its ablations, its closed-set variant and each baseline."""

    def plan_method(method: str, **settings: int) -> list[Run]:
        return build_plan(
            task=TASK_NAME, track="finetune", split="dev", methods=[method], settings=settings
        ).runs

    soda2_runs = {FULL_MODEL: plan_method(FULL_MODEL)} | {
        name: plan_method(FULL_MODEL, **{option: 0}) for name, option in ABLATIONS.items()
    }
    task = soda2_runs[FULL_MODEL][0].board.task
    domains = {
        name: domain.model_copy(update={"private": {}}) for name, domain in task.domains.items()
    }
    board = Board(
        task.model_copy(update={"name": f"{TASK_NAME}-all-known", "domains": domains}), "finetune"
    )
    return (
        soda2_runs
        | {CLOSED_SET_VARIANT: [replace(run, board=board) for run in soda2_runs[FULL_MODEL]]}
        | {name: plan_method(name) for name in BASELINES}
    )


def run_study(
    data_root: Path | None, log_message: Callable[[str], None], runs_directory: Path
) -> list[Section]:
    """Run the study, and return its report's sections. It resumes from `runs_directory`."""
    planned_runs = plan_runs()
    all_runs = [run for runs in planned_runs.values() for run in runs]
    log_message(f"{len(all_runs)} runs, which are kept in {runs_directory}.")
    execution_config = ExecutionConfig(devices=AUTO)
    results = iter(
        run_jobs(Plan(all_runs), runs_directory, data_root, execution_config, False).items()
    )
    finished_runs: dict[str, list[StudyRun]] = defaultdict(list)
    for name, runs in planned_runs.items():
        for run, (job, record) in zip(runs, results, strict=False):
            if record.status == "failed":
                raise GeoshiftError(f"{run} failed ({record.cause}). The same command retries it.")
            finished_runs[name].append(StudyRun(record, job.directory.path / PREDICTIONS_FILE_NAME))
    closed_set_runs = finished_runs.pop(CLOSED_SET_VARIANT)
    best_baseline = max(BASELINES, key=lambda name: _compute_mean_score(finished_runs[name], "hos"))
    return [
        _build_score_section(finished_runs),
        _build_novelty_section(finished_runs[FULL_MODEL]),
        _build_initialization_section(finished_runs[FULL_MODEL]),
        _build_mcnemar_section(
            finished_runs[FULL_MODEL], finished_runs[best_baseline], best_baseline
        ),
        _build_timing_section(finished_runs),
        _build_closed_set_section(closed_set_runs),
    ]


def _compute_mean_score(runs: Sequence[StudyRun], metric: Any) -> float:
    return fmean(run.record.statistics.score(metric) for run in runs if run.record.statistics)


def _group_by_direction(runs: Sequence[StudyRun]) -> dict[str, list[StudyRun]]:
    names = dict.fromkeys(str(run.record.direction) for run in runs)
    return {name: [run for run in runs if str(run.record.direction) == name] for name in names}


def _format_mean_and_std(values: Sequence[float]) -> str:
    """Format `values`, of which there may be one or none if runs diverged."""
    mean = f"{fmean(values):.1f}" if values else "-"
    return f"{mean} ± {stdev(values):.1f}" if len(values) > 1 else mean


def _build_score_section(finished_runs: Mapping[str, list[StudyRun]]) -> Section:
    rows = [
        [
            name,
            *(f"{_compute_mean_score(runs, metric):.1f}" for metric in OPEN_METRICS),
            *(
                _format_mean_and_std([run.record.score or 0 for run in direction_runs])
                for direction_runs in _group_by_direction(runs).values()
            ),
            str(sum(run.record.status == "diverged" for run in runs)),
        ]
        for name, runs in finished_runs.items()
    ]
    header = [
        "method",
        "HOS",
        "OS*",
        "UNK",
        "AUROC",
        *(f"HOS {direction}" for direction in _group_by_direction(finished_runs[FULL_MODEL])),
        "diverged",
    ]
    return Section(
        "Ablations and baselines",
        "Percent on dev: means over directions and seeds, ± over seeds.",
        [Table(header, rows)],
    )


def _build_novelty_section(runs: Sequence[StudyRun]) -> Section:
    """Plot each run's histograms of the novelty scores of known and unknown pixels."""
    novelty_scores = {}
    for run in runs:
        novelty = run.load_array("novelty")
        unknown_mask = run.load_array("labels") == run.unknown_class_index
        novelty_scores[f"{run.record.direction}, seed {run.record.seed}"] = {
            "known": novelty[~unknown_mask],
            "unknown": novelty[unknown_mask],
        }
    text = "The published rule needs the unknown pixels to lie to the right of the known ones."
    return Section(
        "The score of known and unknown pixels",
        text,
        [figures.plot_histograms(text, novelty_scores, "squared cosine")],
    )


def _build_initialization_section(runs: Sequence[StudyRun]) -> Section:
    """Tabulate how HOS varies with the initialization of the Gaussian mixture."""

    def compute_hos(run: StudyRun, initialization: Start, seed: int) -> float:
        novelty, labels = run.load_array("novelty").astype(float), run.load_array("labels")
        rejected = is_in_top_component(fit_mixture(novelty, 2, initialization, seed), novelty)
        predicted = np.where(
            rejected, run.unknown_class_index, run.load_array("probabilities").argmax(1)
        )
        return ConfusionStatistics.from_predictions(
            labels, predicted, 0 * labels, run.unknown_class_index + 1
        ).score("hos")

    rows, successful_runs = [], [run for run in runs if run.record.status == "ok"]
    for initialization in get_args(Start) if successful_runs else ():
        scores = np.array(
            [
                [compute_hos(run, initialization, seed) for seed in range(MIXTURE_SEED_COUNT)]
                for run in successful_runs
            ]
        )
        ranges = np.ptp(scores, axis=1)
        summary = scores.mean(), ranges.mean(), ranges.max()
        rows.append([initialization, *(f"{value:.1f}" for value in summary)])
    text = (
        f"The mixture is fitted again to each run's scored pixels, from {MIXTURE_SEED_COUNT} seeds "
        "of each start."
    )
    return Section(
        "The mixture's start", text, [Table(["start", "HOS", "mean range", "widest range"], rows)]
    )


def compute_mcnemar_test(
    first_correct: NDArray[np.bool_], second_correct: NDArray[np.bool_]
) -> tuple[int, int, float]:
    """Compare two classifiers, given the masks of the samples that they classify correctly.

    Returns:
        The number of samples that only the first classifies correctly, the number that only the
        second does, and the exact two-sided p-value.
    """
    first_only = int((first_correct & ~second_correct).sum())
    second_only = int((second_correct & ~first_correct).sum())
    discordant_count = first_only + second_only
    p_value = binomtest(first_only, discordant_count).pvalue if discordant_count else 1.0
    return first_only, second_only, p_value


def _build_mcnemar_section(
    soda2_runs: Sequence[StudyRun], baseline_runs: Sequence[StudyRun], baseline_name: str
) -> Section:
    rows = []
    for pair in zip(soda2_runs, baseline_runs, strict=True):
        soda2_only, baseline_only, p_value = compute_mcnemar_test(
            *(run.load_array("predicted") == run.load_array("labels") for run in pair)
        )
        rows.append(
            [
                f"{pair[0].record.direction}, seed {pair[0].record.seed}",
                str(soda2_only),
                str(baseline_only),
                f"{p_value:.2g}",
            ]
        )
    text = (
        f"{baseline_name} has the best HOS of the baselines. The test counts pixels as "
        "independent, which neighbours are not, so its p is too small."
    )
    return Section(
        "McNemar's test",
        text,
        [Table(["run", "only soda2 right", f"only {baseline_name} right", "p"], rows)],
    )


def _build_timing_section(finished_runs: Mapping[str, list[StudyRun]]) -> Section:
    mean_seconds = {
        name: fmean(run.record.cost.seconds for run in finished_runs[name])
        for name in (FULL_MODEL, *BASELINES)
    }
    rows = [
        [name, f"{seconds:.1f}", f"{seconds / mean_seconds[FULL_MODEL]:.2f}"]
        for name, seconds in mean_seconds.items()
    ]
    text = (
        f"To train and predict, under the track's one budget of steps. {TWO_STAGE_BASELINE} has "
        "two stages, and sta, anna and wgdt have phases."
    )
    return Section("Training time", text, [Table(["method", "seconds", "against soda2"], rows)])


def _build_closed_set_section(runs: Sequence[StudyRun]) -> Section:
    """Tabulate the percentage of pixels that are rejected when no class is unknown."""
    rows = [
        [
            direction,
            _format_mean_and_std(
                [
                    100 * np.mean(run.load_array("predicted") == run.unknown_class_index)
                    for run in direction_runs
                    if run.record.status == "ok"
                ]
            ),
        ]
        for direction, direction_runs in _group_by_direction(runs).items()
    ]
    text = "The same task without its private classes, so that every rejection is wrong."
    return Section(
        "A target with no unknown class", text, [Table(["direction", "rejected, %"], rows)]
    )
