"""Train and validate the trials of a hyperparameter search, without any target label."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from geoshift.benchmark.evaluation import validators
from geoshift.benchmark.evaluation.evaluation_set import EvaluationSet
from geoshift.benchmark.runtime.errors import DivergedError
from geoshift.benchmark.training.history import TrainingHistory
from geoshift.benchmark.training.inference import (
    extract_features,
    get_predicted_classes,
    predict_pool,
    predict_source,
)
from geoshift.benchmark.training.pipeline import train_stages
from geoshift.methods import Method, Pool
from geoshift.methods.training.inputs import TrainingInputs
from geoshift.tasks.core.arrays import Floats
from geoshift.tasks.core.hashing import compute_digest
from geoshift.tasks.core.schema import Schema

# Limits on the target data that validators read.
MAX_SAMPLES = 2048
MAX_UNITS = 2**16  # predicted samples, pixels or boxes
MAX_INPUT_VALUES = 2**24  # summed over the samples
PROBABILITY_VALIDATORS = {
    "entropy": validators.compute_negative_entropy,
    "infomax": validators.compute_infomax,
    "bnm": validators.compute_bnm,
}


@dataclass
class Trial:
    """One candidate of a search.

    Attributes:
        validator_scores: The score of each validator, by name. Empty if the trial diverged.
        probabilities: [units, classes] predictions on the target, if a validator needed them.
    """

    options: Schema
    validator_scores: dict[str, float] = field(default_factory=dict)
    probabilities: Floats | None = None


@dataclass(frozen=True)
class TrialEvaluator:
    """Trains `method` with given options, and scores the model with validators."""

    method: type[Method]
    inputs: TrainingInputs
    source_validation_set: EvaluationSet
    metric: str

    def run_trial(
        self, options: Schema, validator_names: Sequence[str], history: TrainingHistory
    ) -> tuple[Trial, Method | None]:
        """Return the trial and its model, which is None if it diverged.

        The cost of training and of the first validator is added to `history`.
        """
        trial = Trial(options)
        try:
            model = train_stages(self.method.stages(options), self.inputs, history)
            for index, name in enumerate(validator_names):
                trial.validator_scores[name] = self._run_validator(
                    name, trial, model, TrainingHistory() if index else history
                )
        except DivergedError:
            return Trial(options), None
        return trial, model

    def _run_validator(
        self, name: str, trial: Trial, model: Method, history: TrainingHistory
    ) -> float:
        if name == "circular":
            return self._compute_circular_score(trial.options, model, history)
        with history.measure_cost(self.inputs.target.device):
            if name in ("source", "importance"):
                return self._compute_source_score(model, weighted=name == "importance")
            if trial.probabilities is None:
                trial.probabilities = self._predict_probabilities(model)
            # `add_ensemble_scores` sets the value of "ensv" once all trials have run.
            return PROBABILITY_VALIDATORS[name](trial.probabilities) if name != "ensv" else 0.0

    def _select_target_samples(self) -> Pool:
        pool = self.inputs.target
        return pool.select_first(
            int(np.clip(MAX_INPUT_VALUES // pool.take(np.arange(1)).numel(), 2, MAX_SAMPLES))
        )

    def _predict_probabilities(self, model: Method) -> Floats:
        # Predict with a copy, since test-time adaptation modifies the model.
        predictions = predict_pool(deepcopy(model), self._select_target_samples(), self.inputs.seed)
        units = torch.cat([batch.values.flatten(0, -2) for batch in predictions]).double().numpy()
        units = units[units.any(1)] if units.any() else units
        return np.asarray(units[:: len(units) // MAX_UNITS + 1])

    def _compute_source_score(self, model: Method, weighted: bool) -> float:
        """Score the held-out source samples, or compute their importance-weighted accuracy."""
        validation_set, inputs = self.source_validation_set, self.inputs
        predictions = predict_source(deepcopy(model), validation_set.pool, inputs.seed)
        if not weighted:
            return validation_set.compute_score(inputs.kind, predictions, self.metric)
        is_correct = get_predicted_classes(predictions) == validation_set.truth.labels
        pools = validation_set.pool, self._select_target_samples()
        is_frozen = inputs.track.mode == "frozen"
        source_features, target_features = (
            pool.numpy() if is_frozen else extract_features(model, pool) for pool in pools
        )
        return float(
            100
            * validators.compute_importance_weights(source_features, target_features)
            @ is_correct
        )

    def _compute_circular_score(
        self, options: Schema, model: Method, history: TrainingHistory
    ) -> float:
        """Adapt from the pseudo-labeled target back to the source, and score on the source."""
        inputs, target_samples = self.inputs, self.inputs.target.select_first(MAX_SAMPLES)
        with history.measure_cost(target_samples.device):
            labels = get_predicted_classes(
                predict_pool(deepcopy(model), target_samples, inputs.seed)
            )
        if len(np.unique(labels)) < 2:
            return 0.0
        reverse_inputs = replace(
            inputs,
            source=target_samples.with_labels(labels.__getitem__).with_scene(inputs.target),
            target=inputs.source.scene.select_first(len(inputs.source.scene)),
            source_key=compute_digest(inputs.target_key, labels.tolist()),
            target_key=compute_digest(inputs.source_key, "back"),
            domain_pair=inputs.domain_pair
            and inputs.domain_pair._replace(is_reversed=not inputs.domain_pair.is_reversed),
            paired_pools=inputs.paired_pools and inputs.paired_pools[::-1],
        )
        reverse_model = train_stages(self.method.stages(options), reverse_inputs, history)
        predictions = predict_pool(reverse_model, self.source_validation_set.pool, inputs.seed)
        return self.source_validation_set.compute_score(inputs.kind, predictions, self.metric)


def add_ensemble_scores(trials: list[Trial], validator_names: Sequence[str]) -> None:
    """Set the score of the `ensv` validator, which compares the trials with each other."""
    valid_trials = [trial for trial in trials if trial.probabilities is not None]
    if "ensv" in validator_names and valid_trials:
        agreements = validators.compute_ensv(
            [np.asarray(trial.probabilities) for trial in valid_trials]
        )
        for trial, agreement in zip(valid_trials, agreements, strict=True):
            trial.validator_scores["ensv"] = agreement


def select_best_trial(trial_scores: Sequence[Mapping[str, float]], validator: str) -> int:
    """Return the index of the trial that `validator` scores highest.

    A tie goes to the earliest trial, and the first trial has the default options.
    """
    return int(np.argmax([scores.get(validator, -np.inf) for scores in trial_scores]))
