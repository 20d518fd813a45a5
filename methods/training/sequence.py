"""Build the stages of a method in order. Each inherits modules and data from those before it."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from geoshift.methods.pool import LabelledPool, Pool
from geoshift.methods.stage import Context, Stage, TranslateFunction
from geoshift.methods.training.batches import get_sampled_target_indices
from geoshift.methods.training.inputs import DomainPair, TrainingInputs
from geoshift.methods.training.seeding import seed_torch
from geoshift.tasks.config.track import Track
from geoshift.tasks.core.arrays import Ints

if TYPE_CHECKING:
    from geoshift.methods.base import Method

INHERITED_MODULES = ("network", "translator", "auxiliary")  # passed from one stage to the next


def schedule_stages(stages: list[Stage], track: Track) -> Iterator[tuple[range, int]]:
    """Yield each stage's iterations and the total iteration budget that they are part of.

    Stages that train the network divide the track's budget, and the others the translator's.
    """
    used_fractions = {True: 0.0, False: 0.0}
    for stage in stages:
        trains_network = stage.method.traits.trains_network
        config = track if trains_network else track.translator
        budget = config.iterations if config else 0
        start = used_fractions[trains_network]
        used_fractions[trains_network] += stage.share
        if stage.share < 0 or used_fractions[trains_network] > 1 + 1e-9:
            raise ValueError(
                "the stages' shares must be non-negative and add up to no more than the budget "
                f"of 1, but {stage.method.__name__} has share={stage.share:g} after {start:g}"
            )
        yield range(round(start * budget), round(used_fractions[trains_network] * budget)), budget


class StageSequence:
    """Builds each stage, and passes its results on. The caller trains it in between.

    Attributes:
        schedule: The iterations of each stage, and the budget that they are part of.
        source: The source pool, as the finished stages have translated it.
        modules: The modules that the next stage inherits, by name.
    """

    def __init__(self, stages: list[Stage], inputs: TrainingInputs) -> None:
        self.stages, self.inputs, self.source = stages, inputs, inputs.source
        self.schedule = list(schedule_stages(stages, inputs.track))
        self.modules: dict[str, nn.Module] = {}
        self.translate_source: TranslateFunction | None = None

    def get_domain_pair(self, index: int) -> DomainPair | None:
        """Return the pools of stage `index`, if one training of it serves both directions."""
        is_undirected = self.stages[index].method.traits.symmetric and all(self._get_pools(index))
        return (
            self.inputs.domain_pair if is_undirected and self.source is self.inputs.source else None
        )

    def build_stage(self, index: int, method: "Method | None" = None) -> "Method":
        """Return stage `index`, ready to train. If `method` is set, it becomes that stage."""
        stage, inputs, context = self.stages[index], self.inputs, self.build_context(index)
        device = context.source.device
        if method is None:
            method = stage.method(stage.options or stage.method.Options(), context)
        method.set_context(context)
        for name in INHERITED_MODULES[1:]:
            if name in self.modules:
                method.add_module(name, self.modules[name])
        if has_network := method.traits.trains_network or method.traits.reads_network:
            seed_torch(device, inputs.seed, "network")  # the same initial weights for every method
            network = self.modules.get("network") or inputs.kind.build_network(
                inputs.track, inputs.bands, method.input_moments
            )
            method.add_module("network", network.to(device))
        seed_torch(device, inputs.seed, "build", context.steps.start)
        method.prepare()
        if has_network:
            method.build(method.network)
        self.modules |= {
            name: module for name, module in method.named_children() if name in INHERITED_MODULES
        }
        return method.to(device, memory_format=torch.channels_last)

    def build_context(self, index: int) -> Context:
        inputs, (steps, budget) = self.inputs, self.schedule[index]
        source, target = self._get_pools(index)
        if pair := self.get_domain_pair(index):
            source, target = pair.first.without_labels(), pair.second
        samples_per_step = inputs.track.batch * inputs.track.accumulate_grad_batches
        return Context(
            kind=inputs.kind,
            track=inputs.track,
            source=source,
            target=target,
            steps=steps,
            budget=budget,
            get_target_indices=partial(
                get_sampled_target_indices, inputs.seed, samples_per_step, len(inputs.target)
            ),
            shots=inputs.shots,
            paired_pools=inputs.paired_pools,
            queries=inputs.query_rounds,
            domains=inputs.domains,
            translate_source=self.translate_source,
            seed=inputs.seed,
        )

    def finish_stage(self, index: int, method: "Method", directory: Path | None = None) -> None:
        """Apply the trained stage `index`. A source that it translates is stored in `directory`."""
        if (pair := self.get_domain_pair(index)) and pair.is_reversed:
            method.reverse()
        if self.stages[index].translates:
            self.source = method.training_pool(_translate_pool(method, self.source, directory))
            self.translate_source = partial(_translate_images, self.translate_source, method)

    def _get_pools(self, index: int) -> tuple[LabelledPool, Pool | None]:
        """Return the source and target pools that the setting allows stage `index` to read."""
        setting, is_warm_up = self.inputs.setting_spec, index == 0
        has_target = (
            self.stages[index].method.traits.uses_target
            and setting.has_target_pool
            and (setting.keeps_source or not is_warm_up)
        )
        source = (
            self.source
            if setting.keeps_source or is_warm_up
            else LabelledPool.make_unavailable(self.source.device)
        )
        return source, self.inputs.target if has_target else None


@torch.no_grad()
def prepare_for_inference(method: "Method", seed: int) -> None:
    """Seed torch, switch `method` to evaluation mode, and fit its predictor."""
    seed_torch(method.device, seed, "predict")
    method.eval()
    method.fit_predictor()


@torch.no_grad()
def _translate_pool(method: "Method", source: LabelledPool, directory: Path | None) -> LabelledPool:
    """Translate `source` once with `method`, into a memory-mapped temporary file."""
    prepare_for_inference(method, method.context.seed)
    with TemporaryFile(dir=directory) as file:
        for images in source.iterate_chunks():
            array = method.translate(images).movedim(1, -1).cpu().numpy()
            file.write(array.tobytes())
        file.flush()
        pixels = np.memmap(file, array.dtype, "r", shape=(len(source), *array.shape[1:]))
    pool = Pool(pixels.view(np.ndarray).__getitem__, len(source), source.device)
    kind, is_resized = method.kind, array.shape[1:-1] != images.shape[2:]

    def read_labels(indices: Ints) -> NDArray[Any]:
        labels = source.get_labels(indices)
        return (kind.resize_labels(labels, array.shape[1]) if is_resized else labels).numpy()

    return pool.with_labels(read_labels)


def _translate_images(
    previous: TranslateFunction | None, method: "Method", images: Tensor
) -> Tensor:
    images = previous(images) if previous else images
    translated = method.translate(images)
    # A translation that resizes is skipped, because the labels keep their size.
    return translated if translated.shape[2:] == images.shape[2:] else images
