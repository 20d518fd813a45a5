"""Train and score one run, and build its record."""

import traceback
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np
import torch

from geoshift.benchmark.data.domain_store import DomainStore
from geoshift.benchmark.evaluation import active_learning
from geoshift.benchmark.evaluation.evaluation_set import (
    build_evaluation_set,
    build_source_validation_set,
)
from geoshift.benchmark.evaluation.feature_embedding import compute_feature_embedding
from geoshift.benchmark.evaluation.model_selection import select_options
from geoshift.benchmark.evaluation.protocol import (
    build_oracle_pool,
    build_training_inputs,
    get_scorable_pool_labels,
    get_target_pool_name,
)
from geoshift.benchmark.evaluation.pseudo_label_scores import score_round
from geoshift.benchmark.evaluation.rejection import predict_with_rejection, reject_below_threshold
from geoshift.benchmark.evaluation.run_record import build_record, summarize_history
from geoshift.benchmark.evaluation.run_result import PredictionArchive, RunResult
from geoshift.benchmark.evaluation.saved_weights import serialize_weights
from geoshift.benchmark.evaluation.user_metric import attach_user_metric, compute_score
from geoshift.benchmark.planning.run import Run, RunIdentity
from geoshift.benchmark.runtime import errors
from geoshift.benchmark.runtime.errors import DivergedError
from geoshift.benchmark.training.history import TrainingHistory
from geoshift.benchmark.training.inference import predict_pool
from geoshift.benchmark.training.pipeline import train_stages
from geoshift.benchmark.visualization.translation_sheet import draw_translation_sheet
from geoshift.methods import Method, Need, Pool
from geoshift.tasks.kinds.outputs import Prediction
from geoshift.tasks.scoring import ConfusionStatistics, Statistics

# The pixels that an intermediate evaluation of a dense kind predicts, relative to those trained on.
MONITORED_PIXEL_FRACTION = 1 / 25
# The source samples that the constant prediction is fitted on. Dense kinds divide by the tile side.
MAX_CONSTANT_SAMPLES = 4096


class RunEvaluator:
    """Trains and scores one run. Results are attributes, so that they survive an exception.

    Attributes:
        monitored_set: The part of `evaluation_set` that the intermediate scores are computed on.
        round_statistics: The statistics of the trained model, then those after each query round.
        selected_options: The options that the hyperparameter search selected, if there is one.
        analysis: Entries for the run's `analysis.json`.
    """

    def __init__(
        self,
        run: Run,
        stores: Mapping[str, DomainStore],
        device: torch.device,
        history: TrainingHistory,
    ) -> None:
        self.run, self.stores, self.device, self.history = run, stores, device, history
        self.task, track = run.board.task, run.track
        self.inputs = build_training_inputs(run, stores, device)
        self.monitored_set = self.evaluation_set = build_evaluation_set(run, stores, device)
        if self.task.dense:
            window_count = (
                track.iterations
                * track.batch
                * (track.build_grid().size / track.build_grid(True).size) ** 2
            )
            self.monitored_set = self.evaluation_set.limit_windows(
                int(MONITORED_PIXEL_FRACTION * window_count)
            )
        self.round_statistics: list[Any] = []
        self.archive: PredictionArchive | None = None
        self.translation_sheet: Any = None
        self.weights: bytes | None = None
        self.selected_options: dict[str, Any] = {}
        self.analysis: dict[str, Any] = {"scored": len(self.monitored_set.window_ends)}

    def compute_monitored_score(self, method: Method) -> float:
        """Score `method` on `monitored_set`."""
        predictions = self._predict_pool(method, self.monitored_set.pool)
        return self.monitored_set.compute_score(self.inputs.kind, predictions, self.task.metric)

    def train_and_evaluate(self, save_weights: bool = False) -> None:
        """Run any hyperparameter search, train the method, and score it on `evaluation_set`."""
        run, history, options = self.run, self.history, self.run.options
        if run.search:
            source = self.stores[run.direction.source]
            with errors.capture_convergence_warnings():  # only the final model's warnings count
                options, self.analysis["search"] = select_options(
                    run, self.inputs, source, history, self.compute_monitored_score
                )
            self.selected_options, search_seconds = options.model_dump(mode="json"), history.seconds
        method = train_stages(
            run.method.stages(options), self.inputs, history, self.compute_monitored_score
        )
        if run.search:
            # The best trial is retrained so that no model stays in memory. It is charged once.
            history.seconds = search_seconds
        self.translation_sheet = draw_translation_sheet(self.task, self.inputs, method)
        is_fully_monitored = len(self.monitored_set.pool) == len(self.evaluation_set.pool)
        monitored_score = (
            None if is_fully_monitored else self.compute_monitored_score(deepcopy(method))
        )
        is_active = Need.ORACLE in run.method.card.needs
        # A test-time method is saved as it was before the first prediction.
        saved_method = deepcopy(method) if save_weights and not is_active else method
        with history.measure_cost(self.device):
            self._evaluate_predictions(self._predict_pool(method, self.evaluation_set.pool))
            if is_active:
                self._run_active_learning(method)
        if save_weights:
            final_run, pool = replace(run, options=options), self.evaluation_set.pool
            self.weights = serialize_weights(final_run, self.inputs, saved_method, pool)
        history.scores[1.0] = (
            compute_score(self.round_statistics[-1], self.task.metric)
            if monitored_score is None
            else monitored_score
        )
        self.analysis |= method.report()
        if not self.task.dense and run.seed == self.task.seeds[0]:
            self.analysis["view"] = compute_feature_embedding(
                method, self.evaluation_set.select_labeled()
            )

    def score_constant_prediction(self) -> None:
        """Replace the statistics with those of a constant prediction, for a diverged run."""
        source, tile_size = (
            self.inputs.source,
            self.run.track.build_grid().size if self.task.dense else 1,
        )
        indices = np.arange(min(len(source), MAX_CONSTANT_SAMPLES // tile_size))
        self.round_statistics.clear()
        prediction = self.inputs.kind.predict_constant(source.get_labels(indices))
        if self.task.setting_spec.has_unknown:
            prediction = reject_below_threshold(prediction, 0)
        self._evaluate_predictions(repeat(prediction, len(self.evaluation_set.pool)))

    def compute_statistics(self) -> Statistics:
        """Return the run's statistics: in the active setting, the area under the learning curve.

        A method that makes no query has a flat learning curve.
        """
        statistics: Statistics = self.round_statistics[0]
        if queries := self.task.queries:
            repeat_count = 1 if len(self.round_statistics) > 1 else queries.rounds + 1
            curve = self.round_statistics * repeat_count
            statistics = ConfusionStatistics.from_learning_curve(curve)
        return attach_user_metric(statistics, self.task.metric, self.run.direction.target)

    def _predict_pool(self, method: Method, pool: Pool) -> Iterator[Prediction]:
        if not self.task.setting_spec.has_unknown:
            return predict_pool(method, pool, self.run.seed)
        source_pool = build_source_validation_set(
            self.run, self.stores[self.run.direction.source], self.device
        ).pool
        return predict_with_rejection(method, source_pool, pool, self.run.seed)

    def _evaluate_predictions(self, predictions: Iterator[Prediction]) -> None:
        with PredictionArchive() as self.archive:
            self.archive.add_array("names", self.evaluation_set.truth.names)
            self.round_statistics.append(
                self.inputs.kind.evaluate(
                    predictions, self.evaluation_set.truth, self.archive.add_array
                )
            )

    def _run_active_learning(self, method: Method) -> None:
        def build_curve_point(label_count: int) -> dict[str, Any]:
            return {
                "labels": label_count,
                "score": compute_score(self.round_statistics[-1], self.task.metric),
                **method.report(),
            }

        assert self.task.queries
        points = self.analysis["learning_curve"] = [build_curve_point(0)]
        pool = build_oracle_pool(self.run, self.stores[self.run.direction.target], self.device)
        for label_count in active_learning.iterate_query_rounds(method, pool, self.task.queries):
            self._evaluate_predictions(
                predict_pool(method, self.evaluation_set.pool, self.run.seed)
            )
            points.append(build_curve_point(label_count))


def execute_run(
    run: Run,
    stores: Mapping[str, DomainStore],
    identity: RunIdentity,
    device: torch.device,
    history: TrainingHistory,
    save_weights: bool = False,
) -> RunResult:
    """Train and score `run`.

    Divergence and errors in the method are recorded in the result's status. Transient errors and
    errors that must stop the sweep are raised.
    """
    evaluator, status, traceback_text = RunEvaluator(run, stores, device, history), "ok", ""
    try:
        with errors.capture_convergence_warnings() as warning_messages:
            evaluator.train_and_evaluate(save_weights)
        cause = next(iter(warning_messages), None)
    except DivergedError as error:
        status, cause = "diverged", str(error)
        evaluator.score_constant_prediction()
    except Exception as error:
        if errors.get_fatal_error(error) or errors.describe_transient_error(error):
            raise  # the method did not cause it
        status, cause, traceback_text = (
            "failed",
            errors.sanitize_error(error),
            traceback.format_exc(),
        )

    statistics, archive = (
        (None, None) if traceback_text else (evaluator.compute_statistics(), evaluator.archive)
    )
    fields = {
        "status": status,
        "cause": cause,
        "statistics": statistics,
        "chosen": evaluator.selected_options,
    }
    if rounds := [
        round_ for stage_rounds in history.pseudo_label_rounds.values() for round_ in stage_rounds
    ]:
        indices, labels = get_scorable_pool_labels(
            run, stores[get_target_pool_name(run)], len(rounds[0]["labels"])
        )
        history.pseudo_label_scores = [
            score_round(evaluator.inputs.kind, round_, indices, labels) for round_ in rounds
        ]
    record = build_record(run, identity, device, history, **fields)
    return RunResult(
        record,
        archive,
        summarize_history(history) | evaluator.analysis,
        traceback_text,
        evaluator.translation_sheet,
        evaluator.weights,
    )
