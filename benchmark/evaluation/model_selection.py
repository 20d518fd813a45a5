"""Run the hyperparameter search of one run."""

from contextlib import suppress
from typing import Any

from geoshift.benchmark.data.domain_store import DomainStore
from geoshift.benchmark.evaluation.evaluation_set import build_source_validation_set
from geoshift.benchmark.evaluation.trials import (
    TrialEvaluator,
    add_ensemble_scores,
    select_best_trial,
)
from geoshift.benchmark.planning.run import Run
from geoshift.benchmark.planning.search_space import list_validators, sample_trial_options
from geoshift.benchmark.runtime.errors import DivergedError
from geoshift.benchmark.training.history import TrainingHistory
from geoshift.benchmark.training.stage_runner import ScoreFunction
from geoshift.methods.training.inputs import TrainingInputs
from geoshift.tasks.core.schema import Schema


def select_options(
    run: Run,
    inputs: TrainingInputs,
    source: DomainStore,
    history: TrainingHistory,
    score_function: ScoreFunction,
) -> tuple[Schema, list[dict[str, Any]]]:
    """Train every trial, and select the one that the run's validator scores highest.

    On the dev split, all validators are computed and `score_function` scores each trial, so that
    the validators' regret can be measured.

    Returns:
        The selected options, and the options, validator scores and target score of each trial.
    """
    assert run.search
    task, validator, is_dev = run.board.task, run.search.validator, run.split == "dev"
    validator_names = [
        validator,
        *(name for name in list_validators(task) if is_dev and name != validator),
    ]
    # The source has no unknown class, so an open-set metric does not apply to it.
    metric = "accuracy" if task.setting_spec.has_unknown else task.metric
    validation_set = build_source_validation_set(run, source, inputs.source.device)
    evaluator, trials = TrialEvaluator(run.method, inputs, validation_set, metric), []
    scores: list[float | None] = []
    for options in sample_trial_options(run.method.card.name, run.options, run.search):
        trial_history = TrainingHistory(
            history.checkpoint_every, checkpoint_paths=history.checkpoint_paths
        )
        trial, model = evaluator.run_trial(options, validator_names, trial_history)
        history.seconds += trial_history.seconds
        history.peak_mb = max(history.peak_mb, trial_history.peak_mb)
        trials.append(trial)
        scores.append(None)
        with suppress(DivergedError):
            scores[-1] = score_function(model) if is_dev and model else None
    add_ensemble_scores(trials, validator_names)
    summaries = [
        {
            "options": trial.options.model_dump(mode="json"),
            "validators": trial.validator_scores,
            "score": score,
        }
        for trial, score in zip(trials, scores, strict=True)
    ]
    best_index = select_best_trial([trial.validator_scores for trial in trials], validator)
    return trials[best_index].options, summaries
