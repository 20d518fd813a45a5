"""The LightningModule that every method extends."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self, cast

import torch
from lightning.pytorch.strategies import ParallelStrategy
from lightning.pytorch.trainer.states import TrainerFn
from lightning.pytorch.utilities import rank_zero_warn
from torch import Tensor

from geoshift.methods.batch import Batch
from geoshift.methods.hooks import MethodHooks
from geoshift.methods.stage import Context, Losses
from geoshift.methods.training import evaluation, stock_trainer
from geoshift.methods.training.controller import STATE_KEY, StageController
from geoshift.methods.training.optimization import build_method_optimizer
from geoshift.methods.training.recipe import build_recipe
from geoshift.methods.training.seeding import seed_torch
from geoshift.methods.training.updates import PhaseRunner
from geoshift.tasks import ranks
from geoshift.tasks.core.errors import GeoshiftError, validate_model
from geoshift.tasks.readers.torch_samples import get_image


class Method(MethodHooks):
    """Base class of all methods. `MethodHooks` has what a subclass overrides.

    A sweep passes a `context`, and trains each stage with a Trainer of its own. Without one, the
    method builds its network from `arguments`, and one `Trainer.fit` runs all its stages.

    Args:
        options: An instance of the class's `Options`, or a dictionary of its fields.
        arguments: `kind`, `num_classes`, `bands`, `normalization`, `seed`, and a track's keys.

    Attributes:
        loss_terms: The losses of the last iteration, by name.
        logged_values: The last number that was passed to `log` under each name.
    """

    controller: StageController | None
    _phase_runner: PhaseRunner | None = None
    _predictor: "list[Method]"  # at most one, in a list so that it is not registered as a child

    def __init__(
        self, options: Any = None, context: Context | None = None, **arguments: Any
    ) -> None:
        super().__init__()
        self.loss_terms: Losses = {}
        self.logged_values: dict[str, Tensor | float] = {}
        self.controller, self._predictor = None, []
        if context:
            self.options = options
            self.set_context(context)
            return
        self.options = validate_model(self.Options, options or {}, f"Option of {self.card.name}")
        recipe = build_recipe(self.card, arguments)
        self._set_hparams(
            {"options": self.options.model_dump(mode="json"), **recipe.hyperparameters}
        )
        self._hparams_initial = dict(self.hparams)
        self.controller = StageController(self, recipe)

    def __setattr__(self, name: str, value: Any) -> None:
        # Lightning sets this 40 times in a step, for which `nn.Module`'s checks would take 0.1 ms.
        if name == "_current_fx_name":
            vars(self)[name] = value
        else:
            super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_phase_runner": None, "_predictor": []}

    @property
    def current_stage(self) -> "Method":
        """The module that is being trained: this one, or another stage such as its warm-up."""
        return self.controller.stage if self.controller else self

    @property
    def is_accumulating(self) -> bool:
        """Whether the last batch has only added to the gradients of an unfinished iteration."""
        return bool(self._phase_runner and self._phase_runner.batch_count)

    def forward(self, images: Tensor) -> Any:
        """Predict target `images` [N, channels, ...], in the format of `TorchFormat`.

        The first call after training prepares any stage that acts at prediction time.
        """
        controller = self._get_controller()
        with self._use_trainer_settings():
            self._predictor = self._predictor or [controller.build_predictor()]
            images = controller.torch_format.convert_images(images)
            return controller.torch_format.export_prediction(
                evaluation.predict_batch(self._predictor[0], images, self.current_stage), images
            )

    def setup(self, stage: str) -> None:
        self._phase_runner, self._predictor = None, []
        if self.controller and stage == TrainerFn.FITTING:
            stock_trainer.start_training(self)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        if (stage := self.current_stage) is not self:
            stage.trainer = self._trainer
            return stage.configure_optimizers()
        encoder = self.network.encoder if self.traits.trains_network else None
        has_scaler = bool(self._trainer and self.trainer.scaler)
        config = self.context.track.optimizer
        return build_method_optimizer(self, config, self.apart(), encoder, fused=not has_scaler)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        """Run the current stage's phases on `batch`, and return the loss of the last."""
        trainer, stage = self.trainer, self.current_stage
        with self._use_trainer_settings():
            runner = self._phase_runner or self._start_stage()
            stage.refresh_if_due()
            # Seeding comes last, so that no callback's random draws affect the step.
            key = [ranks.process_group.rank] if ranks.process_group.rank else []
            key += [0, runner.batch_count] if runner.batch_count else []
            seed_torch(self.device, stage.context.seed, "step", stage.iteration, *key)
            loss = runner.run_phases(batch, not trainer.fit_loop._should_accumulate())
        if not trainer.barebones:
            evaluation.log_losses(self, runner.terms)
        return loss

    def backward(self, loss: Tensor, *_: Any, **__: Any) -> None:
        assert self._phase_runner
        with self._use_trainer_settings():
            self._phase_runner.run_backward(loss)

    def optimizer_zero_grad(self, *_: Any, **__: Any) -> None:
        """Do nothing, since each phase deletes its gradients after its step."""

    def optimizer_step(
        self, epoch: int, batch_idx: int, optimizer: Any, optimizer_closure: Any = None
    ) -> None:
        """Complete an iteration, and begin the next stage if this one has ended."""
        strategy = self.trainer.strategy
        # `PhaseRunner` averages the gradients, since DDP expects one for every parameter.
        is_parallel = isinstance(strategy, ParallelStrategy)
        with cast(Any, strategy).block_backward_sync() if is_parallel else nullcontext():
            loss = optimizer_closure()
        optimizer.step(closure=lambda: loss)
        assert self._phase_runner
        with self._use_trainer_settings():
            self._phase_runner.finish_iteration()
            self.loss_terms = self._phase_runner.average_terms()
            if controller := self.controller:
                self.iteration, self._predictor = controller.stage.iteration, []
                has_ended = self.iteration == controller.stage.context.steps.stop
                if has_ended and controller.index < controller.last_trained_index:
                    controller.advance_stage()
                    strategy.setup_optimizers(self.trainer)
                    self._phase_runner = None

    def _start_stage(self) -> PhaseRunner:
        stage = self.current_stage
        stage.trainer = self.trainer
        self.train()  # `Trainer.fit` does not change the modes of submodules
        ranks.broadcast_from_rank_zero([*stage.parameters(), *stage.buffers()])
        self._phase_runner = PhaseRunner(stage, self.trainer)
        return self._phase_runner

    def _use_trainer_settings(self) -> AbstractContextManager[None]:
        """Apply the precision and the ranks of the user's Trainer. A sweep sets its own."""
        return stock_trainer.use_trainer_settings(self) if self.controller else nullcontext()

    def on_train_end(self) -> None:
        self._phase_runner = None
        if (controller := self.controller) and controller.index < controller.last_trained_index:
            rank_zero_warn(
                f"Training stopped at step {self.iteration} of {self.context.budget}, in the stage "
                f"{type(self.current_stage).__name__}. {self.card.name}'s later stages did not run."
            )

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> None:
        self._evaluate_batch("val", batch, batch_idx, dataloader_idx)

    def test_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> None:
        self._evaluate_batch("test", batch, batch_idx, dataloader_idx)

    def predict_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Any:
        self._predictor = self._predictor if batch_idx else []
        return self(get_image(batch))

    def _evaluate_batch(self, prefix: str, batch: Any, batch_idx: int, loader_index: int) -> None:
        # Each data loader gets a new predictor, since one may keep learning as it predicts.
        self._predictor = self._predictor if batch_idx else []
        evaluation.log_metrics(self, self._get_controller(), prefix, batch, loader_index)

    def log(self, name: str, value: Any, *arguments: Any, **options: Any) -> None:
        """Log as any LightningModule does. A sweep also stores the number in `analysis.json`."""
        if self._trainer is None:
            return
        module = self.trainer.lightning_module
        if module is not self:  # Lightning accepts values only from the module that it was given
            return module.log(name, value, *arguments, **options)
        if self.trainer.training:
            options["batch_size"] = options.get("batch_size") or self.context.track.batch
            if isinstance(value, Tensor | float | int):
                self.logged_values[name] = value.detach() if isinstance(value, Tensor) else value
        if not self.trainer.barebones:
            super().log(name, value, *arguments, **options)

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: Any, *arguments: Any, **options: Any) -> Self:
        """Load a checkpoint. A backbone or a decoder of the user's must be passed again."""
        options.setdefault("weights_only", True)
        options = {"from_checkpoint": True, **options}
        method: Self = super().load_from_checkpoint(checkpoint_path, *arguments, **options)
        return method

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> Any:
        if self.controller and STATE_KEY in state_dict:
            trainer = self._trainer
            is_fitting = bool(
                trainer and trainer.state.fn == TrainerFn.FITTING and not trainer.state.stopped
            )
            # The parent of spawned processes receives their weights without having bound any data.
            is_fitting &= self.controller.data is not None
            with self._use_trainer_settings():
                self.controller.restore_stage(state_dict, is_fitting)
            if is_fitting and self._phase_runner:  # a callback has loaded it during training
                self.trainer.strategy.setup_optimizers(self.trainer)
            self._phase_runner, self._predictor = None, []
        return super().load_state_dict(state_dict, strict, assign)

    def _get_controller(self) -> StageController:
        if self.controller is None:
            raise GeoshiftError("A stage of a sweep has no `forward`. Call its `predict`.")
        return self.controller
