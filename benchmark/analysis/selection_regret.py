"""Measure what selecting a checkpoint or a trial by target labels would have gained."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from geoshift.benchmark.analysis.runs import BoardRuns
from geoshift.benchmark.evaluation.trials import select_best_trial
from geoshift.leaderboard.findings.hindsight import (
    DEFAULTS_SELECTOR,
    RANDOM_SELECTOR,
    CheckpointGain,
    Hindsight,
    SearchRegret,
)

DECIMAL_PLACES = 4


def compute_regrets(trials: Sequence[Mapping[str, Any]]) -> dict[str, float]:
    """Return the points that each validator loses against the best trial of one search.

    A trial that diverged gets the lowest score of the others.
    """
    scores = [trial["score"] for trial in trials if trial["score"] is not None]
    if not scores:
        return {}
    regrets = [
        max(scores) - (min(scores) if trial["score"] is None else trial["score"])
        for trial in trials
    ]
    validator_scores = [trial["validators"] for trial in trials]
    names = dict.fromkeys(name for trial_scores in validator_scores for name in trial_scores)
    return {name: regrets[select_best_trial(validator_scores, name)] for name in names} | {
        DEFAULTS_SELECTOR: regrets[0],
        RANDOM_SELECTOR: fmean(regrets),
    }


def iterate_search_regrets(board: BoardRuns) -> Iterator[SearchRegret]:
    """Yield the mean regrets of each entry that ran a search."""
    for label, runs in board.runs.items():
        if run_regrets := [
            regrets for run in runs if (regrets := compute_regrets(run.analysis.get("search", [])))
        ]:
            names = dict.fromkeys(name for regrets in run_regrets for name in regrets)
            means = {
                name: round(
                    fmean(regrets[name] for regrets in run_regrets if name in regrets),
                    DECIMAL_PLACES,
                )
                for name in names
            }
            method = board.rows[label].method
            yield SearchRegret(
                board=board.table.name, method=method, runs=len(run_regrets), regrets=means
            )


def iterate_checkpoint_gains(board: BoardRuns) -> Iterator[CheckpointGain]:
    """Yield, for each ranked entry that trains, the mean gain of its best checkpoint."""
    for label, runs in board.runs.items():
        curves = [run.analysis.get("scores", {}) for run in runs]
        if (row := board.rows[label]).rank and any(len(curve) > 1 for curve in curves):
            gain = fmean(
                max(curve.values()) - curve.get("1.0", run.record.score) if curve else 0.0
                for run, curve in zip(runs, curves, strict=True)
            )
            gain = round(gain, DECIMAL_PLACES)
            yield CheckpointGain(
                board=board.table.name, method=row.method, runs=len(runs), added=gain
            )


def compute_hindsight(boards: Sequence[BoardRuns]) -> Hindsight:
    return Hindsight(
        checkpoints=[item for board in boards for item in iterate_checkpoint_gains(board)],
        searches=[item for board in boards for item in iterate_search_regrets(board)],
    )
