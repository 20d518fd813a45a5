"""Pools over the user's torch datasets."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from geoshift.methods.pool import LabelledPool, Pool
from geoshift.tasks.core.arrays import Ints
from geoshift.tasks.core.hashing import derive_seed
from geoshift.tasks.kinds.torch_formats import TorchFormat
from geoshift.tasks.readers.torch_samples import get_image, get_label


class LoadedSamples(NamedTuple):
    """Samples of a pool. `key` seeded their transforms, and `images` has the bands last."""

    indices: Ints
    key: int | None
    images: NDArray[Any]
    labels: NDArray[Any] | None


@dataclass(eq=False)
class DatasetReader:
    """Reads a dataset in a seeded random order. Unless `is_labeled`, it discards any labels.

    Random transforms are seeded by the sample and by `key`, so that an image and its label match
    although a pool reads them separately.

    Attributes:
        order: The index in `dataset` of each sample of the pool.
        key: The position of the training batch that is being read, and None outside one.
        cached: The samples that were loaded last, possibly by a worker process.
    """

    dataset: Any
    order: Ints
    torch_format: TorchFormat
    is_labeled: bool
    seed: int
    key: int | None = None
    cached: LoadedSamples | None = None

    def build_pool(self, device: torch.device) -> Pool:
        return Pool(self.read_images, len(self.order), device)

    def build_labeled_pool(self, device: torch.device) -> LabelledPool:
        return self.build_pool(device).with_labels(self.read_labels)

    def read_images(self, indices: Ints) -> NDArray[Any]:
        return self._get_samples(indices).images.copy()

    def read_labels(self, indices: Ints) -> NDArray[Any]:
        chunks = np.array_split(indices, len(indices) // 1024 + 1)  # to bound the images in memory
        return np.concatenate([np.asarray(self._get_samples(chunk).labels) for chunk in chunks])

    def _get_samples(self, indices: Ints) -> LoadedSamples:
        cached = self.cached
        if not (cached and cached.key == self.key and np.array_equal(cached.indices, indices)):
            cached = self.cached = self.load_samples(indices, self.key)
        return cached

    def load_samples(self, indices: Ints, key: int | None) -> LoadedSamples:
        samples = []
        with _restore_random_state():
            for index in self.order[indices].tolist():
                seed = derive_seed(self.seed, "transform", key, index) % 2**32
                torch.default_generator.manual_seed(seed)
                np.random.seed(seed)
                random.seed(seed)
                samples.append(self.dataset[index])
        images, labels = self.torch_format.convert_images(list(map(get_image, samples))), None
        if self.is_labeled:
            label_type = self.torch_format.spec.label_type
            values: Any = [get_label(sample, label_type) for sample in samples]
            values = tuple(zip(*values, strict=True)) if label_type == "boxes" else values
            labels = self.torch_format.convert_labels(values, images).numpy()
        return LoadedSamples(
            indices.copy(), key, images.movedim(1, -1).contiguous().numpy(), labels
        )


@contextmanager
def _restore_random_state() -> Iterator[None]:
    numpy_state, python_state = np.random.get_state(), random.getstate()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
