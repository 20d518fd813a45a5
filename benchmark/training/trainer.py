"""Run the iterations of one stage with a Lightning trainer."""

import logging
import signal
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from contextvars import ContextVar
from typing import Any

from lightning import Callback, Trainer
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from lightning.pytorch.strategies import DDPStrategy

from geoshift.benchmark.runtime.signals import use_signal_handler
from geoshift.benchmark.training.callbacks import (
    LossHistoryCallback,
    ResumeCallback,
    SigtermCallback,
)
from geoshift.benchmark.training.checkpoints import StageState
from geoshift.benchmark.training.extensions import RunExtensions
from geoshift.methods import Method
from geoshift.methods.training.batches import BatchLoader
from geoshift.tasks import ranks

MAX_LOG_INTERVAL = 10  # in steps

_harness_callbacks: ContextVar[Sequence[Callback]] = ContextVar("harness_callbacks")


class _HarnessCallback(Callback):
    """Forwards the hooks of each iteration to `_harness_callbacks`.

    Those can score the model on target labels. This callback has no attributes, so that neither a
    method nor a user's callback can reach them through the trainer.
    """

    def on_train_start(self, *arguments: Any) -> None:
        for callback in _harness_callbacks.get():
            callback.on_train_start(*arguments)

    def on_train_batch_start(self, trainer: Trainer, method: Any, *arguments: Any) -> None:
        for callback in () if method.is_accumulating else _harness_callbacks.get():
            callback.on_train_batch_start(trainer, method, *arguments)

    def on_train_batch_end(self, trainer: Trainer, method: Any, *arguments: Any) -> None:
        for callback in () if method.is_accumulating else _harness_callbacks.get():
            callback.on_train_batch_end(trainer, method, *arguments)


class _WorkerGroupEnvironment(LightningEnvironment):
    """Tells Lightning that the sweep has started the processes, ignoring any cluster variables."""

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def local_rank(self) -> int:
        return ranks.process_group.rank

    def node_rank(self) -> int:
        return 0


class _UnwrappedDDPStrategy(DDPStrategy):
    def configure_ddp(self) -> None:
        """Skip the DDP wrapper, because `Method` averages the gradients of each phase itself."""


def fit_stage(
    method: Method,
    batches: BatchLoader,
    state: StageState,
    callbacks: Sequence[Callback] = (),
    loss_history: LossHistoryCallback | None = None,
    extensions: RunExtensions | None = None,
) -> None:
    """Train `method` on `batches`, from its current iteration.

    Args:
        state: Provides the optimizer states to resume from, and receives the loss curves.
        callbacks: They run once per iteration, and after a step once its losses are collected.
        loss_history: The callback that fills `state.curves`, if one of `callbacks` flushes it.
        extensions: The user's callbacks and logger.

    Raises:
        DivergedError: If a loss is not finite.
    """
    device, extensions = method.source.device, extensions or RunExtensions()
    loss_history = loss_history or LossHistoryCallback(method, state)
    logging.getLogger("lightning.pytorch.utilities.rank_zero").setLevel(logging.WARNING)
    with warnings.catch_warnings(), ExitStack() as exit_stack:
        # On an interrupt, Lightning disables Ctrl-C and exits, so the handlers must be restored.
        for number in signal.SIGINT, signal.SIGTERM:
            exit_stack.enter_context(use_signal_handler(signal.getsignal(number), number))
        warnings.filterwarnings("ignore", module="lightning")  # advice on deliberate settings
        harness_callbacks = [
            SigtermCallback(exit_stack),
            ResumeCallback(state, extensions.callbacks),
            loss_history,
            *callbacks,
        ]
        exit_stack.callback(_harness_callbacks.reset, _harness_callbacks.set(harness_callbacks))
        trainer = _build_trainer(method, extensions)
        try:
            trainer.fit(method, batches)
        except SystemExit:
            raise KeyboardInterrupt from None
        except Exception:
            loss_history.flush_losses()  # an error that follows a non-finite loss is a divergence
            raise
    loss_history.flush_losses()
    method.trainer = None  # frees the optimizers
    method.to(device)  # Lightning moves the module to the CPU when it finishes


def _build_trainer(method: Method, extensions: RunExtensions) -> Trainer:
    device, world_size = method.source.device, ranks.process_group.world_size
    track, options = method.context.track, dict[str, Any](barebones=True)
    if extensions.callbacks or extensions.logger:
        options = {
            "logger": extensions.logger or False,
            "log_every_n_steps": min(MAX_LOG_INTERVAL, len(method.context.steps)),
            "enable_checkpointing": any(isinstance(c, Checkpoint) for c in extensions.callbacks),
            "enable_progress_bar": any(isinstance(c, ProgressBar) for c in extensions.callbacks),
            "enable_model_summary": False,
        }
    trainer = Trainer(
        accelerator=device.type,
        devices=world_size if device.type == "cpu" else [device.index],
        strategy=_UnwrappedDDPStrategy(parallel_devices=[device] * world_size)
        if world_size > 1
        else "auto",
        max_epochs=1,
        accumulate_grad_batches=track.accumulate_grad_batches,
        gradient_clip_val=track.gradient_clip_val,
        callbacks=[*extensions.callbacks, _HarnessCallback()],
        plugins=[_WorkerGroupEnvironment()],
        **options,
    )
    # `global_step` and the logger's step continue from earlier stages and after a resume.
    epoch_loop = trainer.fit_loop.epoch_loop
    step_counts = epoch_loop.automatic_optimization.optim_progress.optimizer.step.total
    step_counts.completed = epoch_loop._batches_that_stepped = method.iteration
    return trainer
