"""The LightningDataModule that gives a method its source and target datasets."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from lightning import LightningDataModule, Trainer
from torch.utils.data import (
    ConcatDataset,
    DataLoader,
    Dataset,
    RandomSampler,
    SequentialSampler,
    default_collate,
)

from geoshift.methods.batch import Batch
from geoshift.methods.training.batches import BatchLoader, BatchSampler
from geoshift.methods.training.datasets import DatasetReader, LoadedSamples
from geoshift.tasks import ranks
from geoshift.tasks.core.arrays import Ints
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.readers.geo_tiles import to_indexable

if TYPE_CHECKING:
    from geoshift.methods.base import Method


class DomainDataModule(LightningDataModule):
    """Batches of a labeled source and an unlabeled target. An epoch is one pass over the source.

    A sample is a tensor, a tuple (image, label) or a dictionary with torchgeo's keys.

    Args:
        source: A dataset, or a list with one for each source domain.
        target: A dataset or a list of them. Any labels are discarded when a sample is read.
        batch_size: The samples of each domain in the batch of one process.
        labeled_target: The labeled target samples of a few-shot method, or of `target-only`.
        validation: A labeled dataset, or a list of them, for the validation loop.
        test: The same for `Trainer.test`.
        num_workers: The processes that load samples, as in a `DataLoader`.
        tile_size: The side in pixels of the samples of a torchgeo GeoDataset.
    """

    def __init__(
        self,
        source: Any,
        target: Any = None,
        batch_size: int = 32,
        *,
        labeled_target: Any = None,
        validation: Any = None,
        test: Any = None,
        num_workers: int = 0,
        tile_size: int = 256,
    ) -> None:
        super().__init__()
        if not isinstance(batch_size, int) or batch_size < 2:
            raise GeoshiftError(
                f"`batch_size` must be an integer of 2 or more, not {batch_size!r}."
            )
        self.batch_size, self.num_workers = batch_size, num_workers
        arguments = {
            "source": source,
            "target": target,
            "labeled_target": labeled_target,
            "validation": validation,
            "test": test,
        }
        self.datasets = {
            role: [to_indexable(item, tile_size, f"`{role}`") for item in _list_datasets(value)]
            for role, value in arguments.items()
            if value is not None or role == "source"
        }
        if validation is None:
            vars(self)["val_dataloader"] = None  # Lightning then runs no validation loop

    @classmethod
    def from_loaders(cls, loaders: Any) -> Self:
        """Take the datasets of `[source_loader, target_loader]`, or of a dictionary by role."""
        loaders = [loaders] if isinstance(loaders, DataLoader) else loaders
        if isinstance(loaders, list | tuple) and len(loaders) <= 2:
            loaders = dict(zip(("source", "target"), loaders, strict=False))
        if not (
            isinstance(loaders, Mapping)
            and {"source"} <= loaders.keys() <= {"source", "target"}
            and all(isinstance(loader, DataLoader) for loader in loaders.values())
        ):
            raise GeoshiftError(
                "Pass `Trainer.fit` a geoshift.DomainDataModule, or two DataLoaders as "
                "[source_loader, target_loader]."
            )
        source = loaders["source"]
        for role, loader in loaders.items():
            if not (
                type(loader.sampler) in (RandomSampler, SequentialSampler)
                and loader.collate_fn is default_collate
                and loader.batch_size == source.batch_size
            ):
                raise GeoshiftError(
                    f"The {role} DataLoader has its own sampler, `collate_fn` or `batch_size`, "
                    "but a method draws equal batches itself. Use geoshift.DomainDataModule."
                )
        datasets = {role: loader.dataset for role, loader in loaders.items()}
        return cls(**datasets, batch_size=source.batch_size, num_workers=source.num_workers)

    def concatenate_datasets(self, role: str) -> tuple[Dataset[Any], Ints]:
        """Return the datasets of `role` as one, and the index of the dataset of each sample."""
        datasets = self.datasets[role]
        sizes = list(map(len, datasets))
        return ConcatDataset(datasets), np.repeat(np.arange(len(datasets)), sizes)

    def train_dataloader(self) -> "EpochLoader":
        if self.trainer is None:
            raise GeoshiftError("The batches depend on the method, so call `Trainer.fit`.")
        return EpochLoader(self, self.trainer)

    def val_dataloader(self) -> list[DataLoader[Any]]:
        return self._build_loaders("validation")

    def test_dataloader(self) -> list[DataLoader[Any]]:
        if "test" not in self.datasets:
            raise GeoshiftError(
                "This DomainDataModule has no `test`. Set it, or pass a DataLoader."
            )
        return self._build_loaders("test")

    def predict_dataloader(self) -> list[DataLoader[Any]]:
        return self._build_loaders("target")

    def _build_loaders(self, role: str) -> list[DataLoader[Any]]:
        return [
            DataLoader(
                dataset,
                batch_size=self.batch_size,
                num_workers=self.num_workers,
                collate_fn=_collate,
            )
            for dataset in self.datasets.get(role, ())
        ]


def _list_datasets(value: Any) -> Sequence[Any]:
    is_list = isinstance(value, list | tuple) and value and isinstance(value[0], Dataset)
    return value if is_list else [value]


def _collate(samples: list[Any]) -> Any:
    """Collate into lists, since each image may have a different number of boxes."""
    if isinstance(samples[0], Mapping):
        return {key: [sample[key] for sample in samples] for key in samples[0]}
    if isinstance(samples[0], list | tuple):
        return [list(column) for column in zip(*samples, strict=True)]
    return [samples]


@dataclass(frozen=True)
class _SampleLoader(Dataset[dict[str, LoadedSamples]]):
    """Loads the samples of the batch at a position, by role. It runs in worker processes."""

    sampler: BatchSampler
    readers: dict[str, DatasetReader]
    fixed_roles: set[str]  # those whose random transforms are the same in every batch

    def __getitem__(self, position: int) -> dict[str, LoadedSamples]:
        return {
            role: reader.load_samples(
                self.sampler.get_indices(role, len(reader.order), position),
                None if role in self.fixed_roles else position,
            )
            for role, reader in self.readers.items()
        }


def _return_unchanged[Value](value: Value) -> Value:
    return value


class EpochLoader:
    """Yields one epoch of batches for whichever stage of the trainer's method is current."""

    def __init__(self, data: DomainDataModule, trainer: Trainer) -> None:
        self.data, self.trainer = data, trainer
        self._stream: Iterator[Batch] = iter(())  # outlives an epoch, and so do its workers
        self._stream_state: tuple[object, int] = None, 0  # its context and its next position

    def __len__(self) -> int:
        batches_per_step = self.trainer.accumulate_grad_batches
        samples_per_step = self.data.batch_size * self.trainer.world_size * batches_per_step
        return batches_per_step * ceil(
            sum(map(len, self.data.datasets["source"])) / samples_per_step
        )

    def __iter__(self) -> Iterator[Batch]:
        method = cast("Method", self.trainer.lightning_module)
        start = method.iteration * self.trainer.accumulate_grad_batches
        for position in range(start, start + len(self)):
            context = method.current_stage.context
            if self._stream_state[0] is not context or self._stream_state[1] != position:
                self._stream = self._iterate_batches(method, position)
            self._stream_state = context, position + 1
            with ranks.use_process_group(self.trainer.global_rank, self.trainer.world_size):
                batch = next(self._stream)
            yield batch

    def _iterate_batches(self, method: "Method", start: int) -> Iterator[Batch]:
        assert method.controller
        stage, readers = method.current_stage, method.controller.get_batch_readers()
        loader = BatchLoader(stage.context, stage.context.track.batch, stage.context.seed)
        # Labels that are stored for each pixel or box would not fit another random crop.
        is_dense = method.controller.torch_format.spec.label_type != "class"
        fixed_roles = {"target"} if stage.rounds and is_dense else set()
        positions = range(start, stage.context.steps.stop * self.trainer.accumulate_grad_batches)
        prefetcher: Any = DataLoader(
            _SampleLoader(loader.sampler, readers, fixed_roles),
            batch_size=None,
            sampler=positions,
            num_workers=self.data.num_workers,
            collate_fn=_return_unchanged,
        )
        for position, samples in zip(positions, prefetcher, strict=True):
            for role, reader in readers.items():
                reader.cached, reader.key = samples[role], samples[role].key
            batch = loader.get_batch(position)
            for reader in readers.values():
                reader.key = None
            yield batch
