"""The hooks that define a method's algorithm, and the helpers that they can call."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import fields
from itertools import accumulate, pairwise
from math import ceil
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from geoshift.methods.batch import NO_TARGET_MESSAGE, Batch, Guess, View
from geoshift.methods.card import Card
from geoshift.methods.pool import LabelledPool, Pool
from geoshift.methods.stage import Context, Losses, Phase, Stage, Traits
from geoshift.methods.training.seeding import seed_torch
from geoshift.tasks import ranks
from geoshift.tasks.config.track import OptimizerConfig
from geoshift.tasks.core.arrays import Ints
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.schema import Schema
from geoshift.tasks.kinds.base import Network
from geoshift.tasks.kinds.outputs import Output, Prediction, concatenate_batches
from geoshift.tasks.networks.encoders import ChannelStatistics

if TYPE_CHECKING:
    from geoshift.methods.base import Method

# Class attributes that `Traits` has replaced. Ignoring one would silently change a score.
_REPLACED_FLAGS = {
    **{field.name: field.name for field in fields(Traits)},
    "uses_network": "trains_network",
    "hands_on": "exports_network",
    "own_bands": "supports_different_bands",
    "sees_twins": "uses_paired_source",
}


class MethodHooks(LightningModule):
    """The part of `Method` that subclasses override and call. Most override only `losses`.

    The methods from `stages` to `previews` are optional hooks. Those after them are helpers.

    Attributes:
        iteration: The number of optimizer steps so far, counting the phases of a step once.
        needs_refresh: Whether `refresh` must run before the next step, whatever the round.
    """

    card: ClassVar[Card]
    traits: ClassVar[Traits] = Traits()

    class Options(Schema):
        pass

    options: Any
    network: Network
    translator: nn.Module

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for flag, trait in _REPLACED_FLAGS.items():
            if hasattr(cls, flag):
                raise GeoshiftError(
                    f"{cls.__name__} sets `{flag}`, which is now a trait. Write `traits = "
                    f"dataclasses.replace({cls.__bases__[0].__name__}.traits, "
                    f"{trait}={getattr(cls, flag)!r})`."
                )

    def set_context(self, context: Context) -> None:
        """Begin the stage that `context` describes."""
        self.context, self.kind, self.iteration = context, context.kind, context.steps.start
        self.needs_refresh, self._refresh_iteration = False, -1

    @classmethod
    def stages(cls, options: Any) -> list[Stage]:
        """Return the stages in order. The `share` of those that train the network sums to <= 1."""
        return [Stage(cast("type[Method]", cls), options)]

    def build(self, network: Network) -> None:
        """Create the modules that the method adds to `network`."""

    def prepare(self) -> None:
        """Create the state that depends on the data but not on the network. Runs before `build`."""

    def input_moments(self) -> ChannelStatistics:
        """Return the statistics that normalize a new network's inputs.

        Pretrained weights that specify a normalization take precedence.
        """
        return self.source.moments

    def losses(self, batch: Batch) -> Losses:
        """Return the weighted loss terms by name. Training minimizes their sum."""
        raise NotImplementedError(f"{type(self).__name__} must define `losses` or `phases`")

    def phases(self) -> list[Phase]:
        """Return the optimizer updates to run on each batch, in order."""
        return [Phase(self.losses, [self])]

    def apart(self) -> list[tuple[nn.Module, OptimizerConfig]]:
        """Return the modules that have a separate optimizer. All others use the track's."""
        config = self.context.track.translator
        has_translator = hasattr(self, "translator")
        return [(self.translator, config.optimizer)] if config and has_translator else []

    def after_step(self) -> None:
        """Update state after the last phase, with gradients disabled. Store it in buffers."""

    @property
    def rounds(self) -> int:
        """The number of `refresh` calls, evenly spaced from the stage's first iteration."""
        return 0

    def refresh(self, round_: int) -> None:
        """Run a pass over a domain, in evaluation mode. Store its results in buffers."""

    def guess(self, view: View) -> Guess | None:
        """Return the pseudo-labels that training would currently assign to `view`, for logging.

        Runs in evaluation mode, after any `refresh`, and must not modify state.
        """
        return None

    @property
    def has_pseudo_labels(self) -> bool:
        """Whether the method implements `guess`."""
        return type(self).guess is not MethodHooks.guess

    def fit_predictor(self) -> None:
        """Prepare for prediction once training has ended. Runs in evaluation mode."""

    def predict(self, images: Tensor) -> Prediction:
        """Return the prediction for a batch of unnormalized target `images`."""
        return self.kind.predict(self.network(images))

    def get_inference_network(self) -> Network | None:
        """Return the network that `predict` runs, if there is one."""
        return getattr(self, "network", None)

    @torch.no_grad()
    def export_network(self, images: Tensor) -> Network | None:
        """Return a copy of the network if it alone predicts `images` as the method does."""
        if (network := deepcopy(self.get_inference_network())) is None:
            return None
        method = deepcopy(self)
        method.fit_predictor()
        # Predict twice, to detect a method that continues to learn while it predicts.
        predictions = [method.predict(images).values for _ in range(2)]
        expected = self.kind.predict(network(images)).values
        matches = all(
            actual.shape == expected.shape and (actual - expected).abs().max() < 1e-6
            for actual in predictions
        )
        return network if matches else None

    def translate(self, images: Tensor) -> Tensor:
        """Return source `images` translated to the target domain."""
        raise NotImplementedError(f"{type(self).__name__} must define `translate`")

    def training_pool(self, translated: LabelledPool) -> LabelledPool:
        """Return the pool that later stages train on, from the `translated` source."""
        return translated

    def query(self, candidates: Pool, count: int) -> Ints:
        """Return the indices of `count` unlabeled `candidates` to label, in the active setting."""
        raise NotImplementedError(f"{type(self).__name__} must define `query` and `learn`")

    def learn(self, answers: LabelledPool) -> None:
        """Update the model with the samples that were labeled after a `query`."""

    def report(self) -> dict[str, Any]:
        """Return JSON-serializable values for the run's `analysis.json`."""
        return {}

    def reverse(self) -> None:
        """Swap the domains of a `symmetric` stage that had the run's target as its source."""

    def previews(self, source: Tensor, target: Tensor) -> dict[str, Tensor]:
        """Return named images for the run's preview sheet, other than those of `translate`."""
        return {}

    @property
    def source(self) -> LabelledPool:
        return self.context.source

    @property
    def target(self) -> Pool:
        if self.context.target is None:
            raise RuntimeError(NO_TARGET_MESSAGE)
        return self.context.target

    @property
    def progress(self) -> float:
        """The completed fraction of the iteration budget of all stages."""
        return self.iteration / self.context.budget

    @property
    def stage_progress(self) -> float:
        """The completed fraction of this stage's iterations."""
        steps = self.context.steps
        return (self.iteration - steps.start) / len(steps)

    @property
    def round_index(self) -> int:
        """The current round, from 0 to `rounds - 1`."""
        steps = self.context.steps
        return (self.iteration - steps.start) * self.rounds // len(steps)

    def get_round_target_indices(self) -> Ints:
        """Return the sorted indices of the target samples in this round's remaining batches.

        For a large pool they are a small subset, so `refresh` can skip the other samples.
        """
        steps = self.context.steps
        end = steps.start + ceil((self.round_index + 1) * len(steps) / self.rounds)
        return self.context.get_target_indices(range(self.iteration, end))

    def forward_domains(self, batch: Batch) -> tuple[Output, Output]:
        """Return the source and target outputs of `batch`, under the track's BatchNorm policy."""
        source, target = self.forward_joint(batch.source.images, batch.target.images)
        return source, target

    def forward_joint(self, *batches: Tensor) -> list[Output]:
        """Return an output for each of `batches`, under the track's BatchNorm policy."""
        if self.context.track.batch_norm == "separate":
            return [self.network(images) for images in batches]
        output = self.network(torch.cat(batches))
        bounds = pairwise(accumulate(map(len, batches), initial=0))
        return [output[start:stop] for start, stop in bounds]

    def forward_with_maps(self, images: Tensor) -> tuple[dict[str, Tensor], Output]:
        """Return the encoder's feature maps, which a detector's output replaces, and the output."""
        maps = self.network.encoder(images)
        return maps, self.network.decode(images, maps)

    def apply_to_batches[T](self, function: Callable[[Tensor], T], *batches: Tensor) -> T:
        """Return `function` of the concatenated `batches`, under the track's BatchNorm policy.

        Under `separate`, it is called on each batch, and the results are concatenated.
        """
        if self.context.track.batch_norm == "separate":
            return cast("T", concatenate_batches(list(map(function, batches))))
        return function(torch.cat(batches))

    @torch.no_grad()
    def compute_example_maps(self) -> dict[str, Tensor]:
        """Return the encoder's feature maps of one source sample.

        For a detector they differ from the maps in the network's output.
        """
        maps: dict[str, Tensor] = self.network.eval().encoder(self.source.take(np.arange(1)))
        return maps

    @torch.no_grad()
    def compute_example_output(self) -> Output:
        """Return the network's output for one source sample, from which `build` can read shapes."""
        output: Output = self.network.eval()(self.source.take(np.arange(1)))
        return output

    def get_batch_norms(self) -> list[_BatchNorm]:
        return [layer for layer in self.network.modules() if isinstance(layer, _BatchNorm)]

    def train(self, mode: bool = True) -> Self:
        """Set the training mode. BatchNorm stays in evaluation mode if the track freezes it."""
        super().train(mode)
        if self.context.track.batch_norm == "frozen":
            for layer in self.modules():  # includes teacher networks
                if isinstance(layer, _BatchNorm):
                    layer.eval()
        return self

    def is_round_start(self, round_count: int) -> bool:
        """Return whether this iteration starts one of `round_count` equal parts of the stage."""
        steps = self.context.steps
        return (self.iteration - steps.start) * round_count % len(steps) < round_count

    def refresh_if_due(self) -> None:
        """At the start of a round, run `refresh` once and broadcast the buffers of rank 0."""
        if not self.rounds or self._refresh_iteration == self.iteration:
            return
        if self.needs_refresh or self.is_round_start(self.rounds):
            self.needs_refresh, self._refresh_iteration = False, self.iteration
            seed_torch(self.device, self.context.seed, "refresh", self.iteration)
            with self.evaluation_mode():
                self.refresh(self.round_index)
            ranks.broadcast_from_rank_zero(self.buffers())

    @contextmanager
    def evaluation_mode(self) -> Iterator[None]:
        """Run a block in evaluation mode without gradients, then return to training mode."""
        self.eval()
        with torch.no_grad():
            yield
        self.train()
