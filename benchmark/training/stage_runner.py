"""Complete one stage: load it from the cache, resume it from a checkpoint, or train it anew."""

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import partial

from geoshift.benchmark.runtime.errors import DivergedError
from geoshift.benchmark.runtime.signals import defer_interrupts
from geoshift.benchmark.training import checkpoints
from geoshift.benchmark.training.callbacks import (
    CheckpointCallback,
    LossHistoryCallback,
    PseudoLabelCallback,
)
from geoshift.benchmark.training.checkpoints import StageFiles, StageState
from geoshift.benchmark.training.history import TrainingHistory
from geoshift.benchmark.training.trainer import fit_stage
from geoshift.methods import Method
from geoshift.methods.training.batches import BatchLoader
from geoshift.methods.training.state import restore_module

EVALUATION_COUNT = 5  # per run, including the final evaluation

ScoreFunction = Callable[[Method], float]


def get_evaluation_steps(steps: range) -> list[int]:
    """Return the evenly spaced iterations inside `steps` that are scored for analysis."""
    evaluation_steps = {
        steps.start + len(steps) * index // EVALUATION_COUNT for index in range(1, EVALUATION_COUNT)
    }
    return sorted(evaluation_steps - {steps.start})


@dataclass(frozen=True)
class StageRunner:
    """Trains or restores one stage, and adds its measurements to `history`.

    Attributes:
        score_function: Computes the intermediate scores, or None to skip them.
    """

    method: Method
    files: StageFiles
    history: TrainingHistory
    score_function: ScoreFunction | None

    def complete_stage(self, stage_number: int) -> None:
        """Bring `method` to its final iteration. `stage_number` counts from 1."""
        method, files, history, steps = (
            self.method,
            self.files,
            self.history,
            self.method.context.steps,
        )
        with files.get_lock():
            state = files.load_latest_state(steps.stop, bool(self.score_function)) or StageState(
                steps.start
            )
            if state.modules:
                restore_module(method, state.modules)
            method.iteration, state.modules = state.iteration, {}
            history.stage_losses[stage_number] = state.curves
            history.stage_logs[stage_number] = state.logs
            history.pseudo_label_rounds[stage_number] = state.rounds
            previous_seconds = history.seconds
            history.seconds += state.seconds
            history.peak_mb = max(history.peak_mb, state.peak_mb)
            history.checkpoint_paths.append(files.checkpoint_path)
            if method.iteration < steps.stop:
                self._train_remaining_steps(state, previous_seconds)
            for iteration in files.snapshot_steps if self.score_function else ():
                if snapshot := checkpoints.load_state(files.get_snapshot_path(iteration)):
                    method_copy = deepcopy(method)
                    restore_module(method_copy, snapshot.modules)
                    method_copy.iteration = iteration
                    self._record_score(state, method_copy)
            history.scores |= state.scores

    def _record_score(self, state: StageState, method_copy: Method) -> None:
        assert self.score_function is not None
        with suppress(DivergedError):
            state.scores[method_copy.progress] = self.score_function(method_copy)

    def _train_remaining_steps(self, state: StageState, previous_seconds: float) -> None:
        method, history, track = self.method, self.history, self.method.context.track
        config = track if method.traits.trains_network else track.translator
        assert config is not None
        batches = BatchLoader(method.context, config.batch, method.context.seed, method.iteration)
        evaluation_steps = get_evaluation_steps(method.context.steps) if self.score_function else []
        loss_history = LossHistoryCallback(method, state)
        with defer_interrupts() as is_stop_requested, history.measure_cost(method.device) as memory:
            callbacks = [
                PseudoLabelCallback(method, state.rounds, history),
                CheckpointCallback(
                    method,
                    self.files,
                    state,
                    history,
                    loss_history=loss_history,
                    memory=memory,
                    previous_seconds=previous_seconds,
                    evaluation_steps=evaluation_steps,
                    record_score=partial(self._record_score, state),
                    is_stop_requested=is_stop_requested,
                ),
            ]
            fit_stage(method, batches, state, callbacks, loss_history, history.extensions)
