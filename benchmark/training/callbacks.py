"""Lightning callbacks that record and checkpoint the training of one stage.

The trainer holds none of them: `fit_stage` forwards its hooks to them, in a fixed order.
"""

import signal
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import replace
from math import isfinite
from time import perf_counter
from typing import Any

from lightning import Callback, Trainer
from torch import Tensor

from geoshift.benchmark.runtime.environment import PeakMemoryMonitor
from geoshift.benchmark.runtime.errors import DivergedError
from geoshift.benchmark.runtime.signals import use_signal_handler
from geoshift.benchmark.training import checkpoints, pseudo_labels
from geoshift.benchmark.training.checkpoints import StageFiles, StageState
from geoshift.benchmark.training.history import TrainingHistory
from geoshift.methods import Method
from geoshift.tasks import ranks

LOSS_CHECK_INTERVAL = 50  # in steps; reading a loss synchronizes the host with the device


class StopRequestedError(Exception):
    """Exits Lightning's training loop after a signal has arrived and the state has been saved."""


class SigtermCallback(Callback):
    """Reinstalls the current SIGTERM handler over Lightning's, which exits without a checkpoint.

    Args:
        exit_stack: Undoes the installation when it is closed.
    """

    def __init__(self, exit_stack: ExitStack) -> None:
        self.handler, self.exit_stack = signal.getsignal(signal.SIGTERM), exit_stack

    def on_train_start(self, *_: Any) -> None:
        self.exit_stack.enter_context(use_signal_handler(self.handler, signal.SIGTERM))


class ResumeCallback(Callback):
    """Loads the states of the optimizers and of the user's `callbacks` into a resumed stage."""

    def __init__(self, state: StageState, callbacks: Sequence[Callback]) -> None:
        self.stage_state, self.callbacks = state, callbacks

    def on_train_start(self, trainer: Trainer, _: Any) -> None:
        state = self.stage_state
        for optimizer, state_dict in zip(trainer.optimizers, state.optimizers, strict=False):
            optimizer.load_state_dict(state_dict)
        for callback, state_dict in zip(self.callbacks, state.callbacks, strict=False):
            callback.load_state_dict(state_dict)


class LossHistoryCallback(Callback):
    """Appends each step's loss terms and logged values to `state`, every `LOSS_CHECK_INTERVAL`."""

    def __init__(self, method: Method, state: StageState) -> None:
        self.method, self.curves, self.logs = method, state.curves, state.logs
        self.pending_losses: list[tuple[int, str, Tensor]] = []
        self.pending_logs: list[tuple[int, str, Tensor | float]] = []

    def on_train_batch_end(self, *_: Any) -> None:
        iteration, terms = self.method.iteration, self.method.loss_terms
        logged_values = self.method.logged_values
        self.pending_losses += [(iteration, name, loss) for name, loss in terms.items()]
        step = iteration - self.method.context.steps.start
        self.pending_logs += [(step, name, value) for name, value in logged_values.items()]
        logged_values.clear()
        if iteration % LOSS_CHECK_INTERVAL == 0:
            self.flush_losses()

    def flush_losses(self) -> None:
        """Append the pending losses to `curves`, and raise `DivergedError` if one is not finite."""
        for step, name, logged_value in self.pending_logs:
            self.logs.setdefault(name, []).append((step, float(logged_value)))
        pending_losses, self.pending_losses, self.pending_logs = self.pending_losses, [], []
        for iteration, name, loss in pending_losses:
            if not isfinite(value := loss.item()):
                raise DivergedError(f"the loss '{name}' was {value} at iteration {iteration}")
            self.curves.setdefault(name, []).append(value)


class PseudoLabelCallback(Callback):
    """Records the method's pseudo-labels in `rounds`. Its time is excluded from the run's cost."""

    def __init__(
        self, method: Method, rounds: list[pseudo_labels.PseudoLabelRound], history: TrainingHistory
    ) -> None:
        self.method, self.rounds, self.history = method, rounds, history

    def on_train_batch_start(self, *_: Any) -> None:
        self.method.refresh_if_due()  # the round's labels are recorded before its first step
        pause_time = perf_counter()
        pseudo_labels.record_pseudo_labels(self.method, self.method.context.seed, self.rounds)
        self.history.seconds -= perf_counter() - pause_time


class CheckpointCallback(Callback):
    """Saves snapshots and checkpoints after a step, and stops training when a signal has arrived.

    It also scores the model at `evaluation_steps` and notifies `history.listener`. Its time is
    excluded from the run's cost.

    Args:
        state: The stage's loss curves, scores and pseudo-label rounds, which checkpoints include.
        loss_history: Flushed before each checkpoint, so that no diverged state is saved.
        memory: The monitor that measures this stage.
        previous_seconds: The part of `history.seconds` that earlier stages account for.
        evaluation_steps: The iterations at which to call `record_score`, unless they are snapshots.
        record_score: Scores a copy of `method`.
        is_stop_requested: Returns whether a deferred signal has arrived.
    """

    def __init__(
        self,
        method: Method,
        files: StageFiles,
        state: StageState,
        history: TrainingHistory,
        *,
        loss_history: LossHistoryCallback,
        memory: PeakMemoryMonitor,
        previous_seconds: float,
        evaluation_steps: list[int],
        record_score: Callable[[Method], None],
        is_stop_requested: Callable[[], bool],
    ) -> None:
        self.method, self.files, self.stage_state, self.history = method, files, state, history
        self.loss_history, self.memory = loss_history, memory
        self.previous_seconds = previous_seconds
        self.evaluation_steps, self.record_score = evaluation_steps, record_score
        self.is_stop_requested = is_stop_requested
        self.start_time = self.last_save_time = perf_counter()

    def on_train_batch_end(self, *_: Any) -> None:
        method, files, history = self.method, self.files, self.history
        pause_time = perf_counter()
        iteration, should_stop = method.iteration, self.is_stop_requested()
        if iteration in files.snapshot_steps:
            snapshot = StageState(iteration, method.state_dict())
            checkpoints.save_state(files.get_snapshot_path(iteration), snapshot)
        elif iteration in self.evaluation_steps:
            # Score a copy, so that the evaluation samples cannot affect training.
            self.record_score(deepcopy(method))

        # The last stage is saved before a long evaluation, unless retraining it is quick.
        is_finished = iteration == method.context.steps.stop
        interval = history.checkpoint_every / (10 if is_finished else 1)
        is_due = pause_time - self.last_save_time >= interval
        should_save = is_due or should_stop or (is_finished and files.is_shared)
        if ranks.process_group.rank == 0 and should_save:
            self._save_checkpoint(is_finished, pause_time)
        if history.listener and iteration % LOSS_CHECK_INTERVAL == 0:
            history.listener(history)
        history.seconds -= perf_counter() - pause_time
        if should_stop:
            raise StopRequestedError

    def _save_checkpoint(self, is_finished: bool, pause_time: float) -> None:
        method, files, history = self.method, self.files, self.history
        self.loss_history.flush_losses()
        optimizers = [] if is_finished else method.trainer.optimizers
        state = replace(
            self.stage_state,
            iteration=method.iteration,
            modules=method.state_dict(),
            optimizers=[optimizer.state_dict() for optimizer in optimizers],
            callbacks=[callback.state_dict() for callback in history.extensions.callbacks],
            seconds=history.seconds - self.previous_seconds + pause_time - self.start_time,
            peak_mb=max(history.peak_mb, self.memory.megabytes),
        )
        is_reusable = is_finished and files.is_shared
        file = files.get_snapshot_path(method.iteration) if is_reusable else files.checkpoint_path
        checkpoints.save_state(file, state)
        self.last_save_time = perf_counter()
