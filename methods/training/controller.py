"""Run all stages of a method within one `Trainer.fit`, and restore them from a checkpoint."""

from collections.abc import Mapping
from copy import copy, deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch
from lightning import Trainer
from lightning.pytorch.utilities import rank_zero_warn
from torch import Tensor, nn

from geoshift.methods.hooks import MethodHooks
from geoshift.methods.training.datamodule import DomainDataModule
from geoshift.methods.training.datasets import DatasetReader
from geoshift.methods.training.examples import DataShape, make_example_inputs
from geoshift.methods.training.inputs import TrainingInputs
from geoshift.methods.training.network_edits import NetworkEdits
from geoshift.methods.training.recipe import Recipe
from geoshift.methods.training.seeding import preserve_torch_rng
from geoshift.methods.training.sequence import StageSequence, prepare_for_inference
from geoshift.methods.training.state import copy_state, register_missing_buffers, restore_module
from geoshift.methods.training.user_inputs import build_user_inputs, check_datasets
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.kinds.torch_formats import build_torch_format

if TYPE_CHECKING:
    from geoshift.methods.base import Method

STATE_FORMAT = 1
STATE_KEY = "controller._extra_state"  # the entry of a method's `state_dict` with its position
MAX_STATISTICS_SAMPLES = 4096  # the source samples that the input normalization is estimated from


class StageController(nn.Module):
    """Moves a method that the user has constructed through its stages. It is that method's child.

    The method serves as the stage of its own class. Any other stage is `delegate` while it is
    current. Stages without iterations at the end act on a copy, in `build_predictor`.

    Attributes:
        index: The index of the current stage.
        data: The datasets of the last `Trainer.fit`. Without any, the pools are placeholders.
        metrics: The metrics of each evaluation loop and data loader.
    """

    def __init__(self, method: "Method", recipe: Recipe) -> None:
        super().__init__()
        self._method = [method]  # in a list, or it would be registered as a child
        self.recipe, self.stages = recipe, method.stages(method.options)
        self.torch_format = build_torch_format(recipe.kind_name, recipe.class_count)
        trained = [index for index, stage in enumerate(self.stages) if stage.share]
        if not trained:
            raise GeoshiftError(f"{method.card.name} trains no network. Use geoshift.bench.")
        self.last_trained_index = self.index = trained[-1]
        self.delegate: Method | None = None
        self.metrics = nn.ModuleDict()
        self.data: DomainDataModule | None = None
        self.shape, self.is_normalized = recipe.default_shape, recipe.normalization != "source"
        self._readers: dict[str, DatasetReader] = {}
        self._budget: dict[str, Any] = {}  # the track keys that the trainer determines
        self._network_edits = NetworkEdits()
        self._built_modules: dict[str, nn.Module] = {}
        self._built_buffer_names: set[str] | None = None
        self._user_buffer_names: set[str] | None = None  # added between the first two builds
        self._translation_states: dict[int, dict[str, Tensor]] = {}  # by stage
        self._predictor_state: dict[str, Tensor] | None = None  # from a checkpoint
        with preserve_torch_rng():
            method.network = recipe.build_network()
            self._reset_stages()

    @property
    def method(self) -> "Method":
        return self._method[0]

    @property
    def stage(self) -> "Method":
        return self.delegate or self.method

    def start_training(self, trainer: Trainer, data: DomainDataModule, budget: int) -> None:
        """Begin the first stage, on the current weights of the network."""
        check_datasets(self.method.card, self.stages, data)
        self.data, self._predictor_state = data, None
        self.recipe = replace(self.recipe, seed=trainer.strategy.broadcast(self.recipe.seed))
        self._budget = {
            "iterations": budget,
            "batch": data.batch_size * trainer.world_size,
            "accumulate_grad_batches": trainer.accumulate_grad_batches,
        }
        self.method.to(trainer.strategy.root_device)
        self._reset_stages()
        self.sequence, self.index, self._translation_states = self._bind_data(), -1, {}
        for stage, (steps, _) in zip(self.stages, self.sequence.schedule, strict=True):
            if stage.share and not steps and not getattr(trainer, "fast_dev_run", False):
                raise GeoshiftError(
                    f"{budget} steps leave none for the stage {stage.method.__name__} of "
                    f"{self.method.card.name}. Raise `max_steps` or `max_epochs`."
                )
        self.advance_stage()

    def advance_stage(self) -> None:
        """Finish the current stage, and the following ones that have no iterations."""
        while True:
            if self.index >= 0:
                if self.stages[self.index].translates:
                    self._translation_states[self.index] = copy_state(self._copy_stage())
                self.sequence.finish_stage(self.index, self.stage)
            self._build_stage(self.index + 1)
            if self.stage.context.steps or self.index == self.last_trained_index:
                return

    def get_batch_readers(self) -> dict[str, DatasetReader]:
        """Return the readers of the datasets that the current stage draws its batches from."""
        context, inputs = self.stage.context, self.sequence.inputs
        is_read = {"source": context.source is inputs.source, "target": bool(context.target)}
        return {role: reader for role, reader in self._readers.items() if is_read[role]}

    def build_predictor(self) -> "Method":
        """Return the module that predicts: the current stage, or a copy if prediction alters it."""
        final_indices = range(self.last_trained_index + 1, len(self.stages))
        if not final_indices and type(self.stage).fit_predictor is MethodHooks.fit_predictor:
            return self.stage
        with preserve_torch_rng(), torch.inference_mode(False):
            predictor, sequence = self._copy_stage(), copy(self.sequence)
            sequence.inputs = sequence.inputs.to(self.method.device)
            sequence.source = replace(sequence.source, device=self.method.device)
            sequence.modules = sequence.modules | {"network": predictor.network}
            predictor.context = sequence.build_context(self.index)
            for index in final_indices:
                predictor = sequence.build_stage(index)
            if self._predictor_state is not None:
                restore_module(predictor, self._predictor_state)
            if self._predictor_state is None or not predictor.context.target:
                prepare_for_inference(predictor, self.recipe.seed)
                return predictor
            return predictor.eval()

    def get_extra_state(self) -> dict[str, Any]:
        stage, inputs = self.stage, self.sequence.inputs
        predictor = self.build_predictor() if self.data else stage
        predictor_state = self._predictor_state if predictor is stage else predictor.state_dict()
        return {
            "format": STATE_FORMAT,
            "method": self.method.card.name,
            "seed": self.recipe.seed,
            "shape": self.shape,
            "is_normalized": self.is_normalized,
            "has_target": inputs.setting_spec.has_target_pool,
            "sample_counts": [len(inputs.source), len(inputs.target)] if self.data else None,
            "budget": self._budget,
            "index": self.index,
            "start": stage.context.steps.start,
            "iteration": stage.iteration,
            "translations": self._translation_states,
            "predictor": predictor_state,
        }

    def set_extra_state(self, state: Any) -> None:
        """Do nothing, since `restore_stage` must run before any tensor is loaded."""

    def restore_stage(self, state_dict: Mapping[str, Any], is_training: bool) -> None:
        """Build the stage at which `state_dict` was saved, so that its tensors can be loaded."""
        state, method = state_dict[STATE_KEY], self.method
        if (state["format"], state["method"]) != (STATE_FORMAT, method.card.name):
            raise GeoshiftError(
                f"The checkpoint is of {state['method']} in format {state['format']}, not of "
                f"{method.card.name} in format {STATE_FORMAT}."
            )
        self.recipe = replace(self.recipe, seed=state["seed"])
        self.is_normalized, self._translation_states = state["is_normalized"], state["translations"]
        with preserve_torch_rng():
            if is_training:
                self._resume_training(state)
            else:
                self.data, self._budget, self._readers = None, state["budget"], {}
                self._reset_stages()
                self.shape, self._predictor_state = state["shape"], state["predictor"]
                self.sequence = self._make_example_sequence(self.shape, state["has_target"])
                for index in range(state["index"] + 1):
                    self._build_stage(index, has_data=False)
        if not is_training and self.index < self.last_trained_index:
            rank_zero_warn(
                f"The checkpoint is from the stage {type(self.stage).__name__}, at step "
                f"{state['iteration']}. {method.card.name}'s later stages had not run."
            )
        method.iteration = self.stage.iteration = state["iteration"]
        register_missing_buffers(method, state_dict)

    def _resume_training(self, state: dict[str, Any]) -> None:
        self._reset_stages()
        self.sequence = sequence = self._bind_data()
        counts = [len(sequence.inputs.source), len(sequence.inputs.target)]
        if state["sample_counts"] != counts:
            raise GeoshiftError(
                f"The checkpoint was trained on {state['sample_counts']} source and target "
                f"samples, not {counts}. To train on other data, use `load_from_checkpoint`."
            )
        index, iteration = state["index"], state["iteration"]
        steps, budget = sequence.schedule[index]
        if steps.stop <= iteration < budget:
            raise GeoshiftError(
                f"With a budget of {budget} steps, the stage that the checkpoint is in at step "
                f"{iteration} would already have ended. Resume with the budget that it had."
            )
        sequence.schedule[index] = range(state["start"], max(steps.stop, iteration)), budget
        for earlier_index in range(index):
            self._build_stage(earlier_index)
            if translation_state := self._translation_states.get(earlier_index):
                restore_module(stage := self._copy_stage(), translation_state)
                sequence.finish_stage(earlier_index, stage)
            else:
                sequence.finish_stage(earlier_index, self.stage)
        self._build_stage(index)
        if state["budget"] != self._budget:  # the rounds have moved
            self.stage.needs_refresh = True

    def _bind_data(self) -> StageSequence:
        assert self.data
        inputs, self._readers, self.shape = build_user_inputs(
            self.method.card, self.recipe, self.torch_format, self.data, self.method.device
        )
        return self._make_sequence(inputs)

    def _make_example_sequence(self, shape: DataShape, has_target: bool = True) -> StageSequence:
        recipe, device = self.recipe, self.method.device
        inputs = make_example_inputs(
            recipe.kind, recipe.track, recipe.bands, shape, recipe.seed, device
        )
        setting_spec = inputs.setting_spec._replace(has_target_pool=has_target)
        return self._make_sequence(replace(inputs, setting_spec=setting_spec))

    def _make_sequence(self, inputs: TrainingInputs) -> StageSequence:
        """Return a sequence that starts from the network as it was before any stage's `build`."""
        self._network_edits.undo_edits()
        track = inputs.track.model_copy(update=self._budget)
        sequence = StageSequence(self.stages, replace(inputs, track=track))
        sequence.modules["network"] = self.method.network
        return sequence

    def _reset_stages(self) -> None:
        """Return to the modules that the constructor builds, on placeholder data."""
        self.sequence = self._make_example_sequence(self.recipe.default_shape)
        for index in range(self.last_trained_index + 1):
            self._build_stage(index, has_data=False)

    def _build_stage(self, index: int, has_data: bool = True) -> None:
        method, stage = self.method, self.stages[index]
        if has_data and stage.method.traits.trains_network and not self.is_normalized:
            statistics = self.sequence.source.select_first(MAX_STATISTICS_SAMPLES).moments
            method.network.encoder.set_statistics(statistics)
            self.is_normalized = True
        self.index, self.delegate = index, None
        with self._network_edits.record_edits(method.network):
            if stage.method is type(method) and stage.options in (None, method.options):
                self._build_own_stage(index)
            else:
                self.delegate = self.sequence.build_stage(index)
                method.set_context(self.delegate.context)

    def _build_own_stage(self, index: int) -> None:
        """Build the method's modules again, except those that the user has added or replaced."""
        method = self.method
        for name, module in self._built_modules.items():
            if getattr(method, name, None) is module:
                delattr(method, name)
        buffer_names = method._buffers.keys()
        if self._user_buffer_names is None and self._built_buffer_names is not None:
            self._user_buffer_names = buffer_names - self._built_buffer_names
        for name in buffer_names - (self._user_buffer_names or set()):  # training adds some
            delattr(method, name)
        retained = dict(method.named_children())
        self.sequence.build_stage(index, method)
        for name, module in retained.items():
            method.add_module(name, module)
        self._built_modules = {
            name: module for name, module in method.named_children() if name not in retained
        }
        self._built_buffer_names = set(buffer_names)

    def _copy_stage(self) -> "Method":
        return deepcopy(self.stage, {id(self): None})
