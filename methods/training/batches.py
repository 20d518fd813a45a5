"""Build each batch from the seed and its position, so that every method gets the same batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import torch

from geoshift.methods.batch import Batch, View
from geoshift.methods.pool import Pool, to_device
from geoshift.methods.stage import Context
from geoshift.methods.training.seeding import create_rng
from geoshift.tasks import ranks
from geoshift.tasks.core.arrays import Ints
from geoshift.tasks.kinds.geometry import sample_geometry


@dataclass(frozen=True)
class BatchSampler:
    """Selects the samples of each batch. A position counts the batches from the first stage on.

    Attributes:
        batch_size: The number of samples per domain, summed over all ranks.
        local_rows: This rank's rows of a batch.
    """

    seed: int
    batch_size: int
    local_rows: slice

    def get_indices(self, role: str, sample_count: int, position: int) -> Ints:
        offsets = np.arange(position * self.batch_size, (position + 1) * self.batch_size)
        return _get_sample_indices(self.seed, role, sample_count, offsets)[self.local_rows].copy()


@dataclass(frozen=True)
class BatchLoader:
    """Iterates over the training batches of one stage.

    Attributes:
        batch_size: The number of samples per domain, summed over all ranks.
        start_step: The first iteration, if the stage is resumed.
    """

    context: Context
    batch_size: int
    seed: int
    start_step: int = 0

    @property
    def positions(self) -> range:
        steps, count = self.context.steps, self.context.track.accumulate_grad_batches
        return range(max(self.start_step, steps.start) * count, steps.stop * count)

    @cached_property
    def sampler(self) -> BatchSampler:
        rank, world_size = ranks.process_group.rank, ranks.process_group.world_size
        # A batch smaller than the world size is not split.
        rows = slice(rank, None, world_size) if self.batch_size >= world_size else slice(None)
        return BatchSampler(self.seed, self.batch_size, rows)

    def __len__(self) -> int:
        return len(self.positions)

    def __iter__(self) -> Iterator[Batch]:
        return map(self.get_batch, self.positions)

    def get_batch(self, position: int) -> Batch:
        source, target, sampler = self.context.source, self.context.target, self.sampler
        source_view, labels = None, torch.zeros(0)
        rank_fraction = len(range(self.batch_size)[sampler.local_rows]) / self.batch_size
        if len(source):
            indices = sampler.get_indices("source", len(source), position)
            source_view = self._load_view("source", source, indices, position)
            labels = to_device(source.get_labels(indices), source.device)
            # Geometric augmentation does not affect image-level labels.
            if labels.ndim > 1:
                labels = self.context.kind.move(labels, source_view.geometry)
        if target is None:
            return Batch(source_view, labels, rank_fraction=rank_fraction)
        indices = sampler.get_indices("target", len(target), position)
        target_view = self._load_view("target", target, indices, position)
        return Batch(source_view, labels, target_view, rank_fraction)

    def _load_view(self, role: str, pool: Pool, indices: Ints, position: int) -> View:
        if not (augmentation := self.context.track.augment).is_geometric:
            # Creating a generator would take a tenth of a step on a frozen track.
            return pool.get_view(indices)
        geometry = sample_geometry(
            augmentation, self.batch_size, create_rng(self.seed, "augment", role, position)
        )
        rows = self.sampler.local_rows
        return pool.get_view(indices, None if geometry is None else geometry[rows])


def get_sampled_target_indices(seed: int, batch_size: int, sample_count: int, steps: range) -> Ints:
    """Return the sorted, unique indices of the target samples in the batches of `steps`."""
    positions = np.arange(
        steps.start * batch_size,
        min(steps.stop * batch_size, steps.start * batch_size + 2 * sample_count),
    )
    return np.unique(_get_sample_indices(seed, "target", sample_count, positions))


def _get_sample_indices(seed: int, role: str, sample_count: int, positions: Ints) -> Ints:
    """Map positions in a domain's endless sample stream to sample indices.

    Each domain has independent, reshuffled epochs, so neither is truncated or repeats an order.
    """
    epochs, offsets = np.divmod(positions, sample_count)
    return np.concatenate(
        [
            _get_epoch_permutation(seed, role, epoch, sample_count)[offsets[epochs == epoch]]
            for epoch in range(epochs[0], epochs[-1] + 1)
        ]
    )


@lru_cache(maxsize=4)
def _get_epoch_permutation(seed: int, role: str, epoch: int, sample_count: int) -> Ints:
    return create_rng(seed, "order", role, epoch).permutation(sample_count)
