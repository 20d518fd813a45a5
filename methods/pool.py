"""The samples of one domain, as methods access them. The target pool has no labels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from geoshift.methods.batch import NO_SOURCE_MESSAGE, View
from geoshift.tasks.core.arrays import Ints
from geoshift.tasks.kinds.geometry import warp_images
from geoshift.tasks.networks.encoders import ChannelStatistics

# A pass over a pool reads chunks of about this many values: 128 RGB images of 64 x 64.
CHUNK_VALUES = 128 * 3 * 64 * 64
CHUNK_SIZE_RANGE = (16, 1024)  # minimum and maximum number of samples per chunk

ReadFunction = Callable[[Ints], NDArray[Any]]


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a CPU `tensor` to `device` without blocking the host."""
    if device.type == "cpu":
        return tensor
    return tensor.pin_memory().to(device, non_blocking=True)


@dataclass(frozen=True, eq=False)
class Pool:
    """Unaugmented, unlabeled samples of one domain, in a seeded random order."""

    _read: ReadFunction  # maps sample indices to an array with the bands on the last axis
    _size: int
    device: torch.device

    def __len__(self) -> int:
        return self._size

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def with_labels(self, read_labels: ReadFunction) -> "LabelledPool":
        return LabelledPool(self._read, self._size, self.device, read_labels)

    def without_labels(self) -> "LabelledPool":
        """Return this pool with dummy labels, as the source of a stage that reads no labels."""
        return self.with_labels(lambda indices: np.zeros(len(indices)))

    def select_first(self, count: int) -> "Pool":
        """Return a pool of the first `count` samples, or of all if there are fewer."""
        return Pool(self._read, min(int(count), len(self)), self.device)

    def select_subset(self, indices: Ints) -> "Pool":
        return Pool(lambda rows: self._read(indices[rows]), len(indices), self.device)

    def take(self, indices: Ints) -> Tensor:
        """Return float32 samples [N, bands, ...] on the device, in channels-last memory format."""
        return to_device(torch.from_numpy(self._read(indices)), self.device).float().movedim(-1, 1)

    def get_view(self, indices: Ints, geometry: Tensor | None = None) -> View:
        """Return the samples at `indices`, warped by the [N, 2, 3] affine `geometry` if any."""
        images = self.take(indices)
        device_indices = to_device(torch.from_numpy(indices), self.device)
        if geometry is None:
            identity = torch.eye(2, 3, device=self.device).expand(len(indices), -1, -1)
            return View(images, device_indices, identity)
        geometry = to_device(geometry, self.device)
        return View(warp_images(images, geometry), device_indices, geometry)

    def iterate_chunks(self, chunk_size: int | None = None) -> Iterator[Tensor]:
        """Yield every sample once, in order, in chunks of nearly equal size."""
        return map(self.take, self.get_chunk_indices(chunk_size))

    def get_chunk_indices(self, chunk_size: int | None = None) -> list[Ints]:
        """Return the sample indices of each chunk. `CHUNK_VALUES` sets the default `chunk_size`."""
        chunk_size = chunk_size or int(
            np.clip(CHUNK_VALUES // self._read(np.arange(1)).size, *CHUNK_SIZE_RANGE)
        )
        # BatchNorm cannot compute statistics from a chunk of one sample.
        chunk_count = max(min(ceil(len(self) / chunk_size), len(self) // 2), 1)
        return np.array_split(np.arange(len(self)), chunk_count)

    def load_samples(self, max_count: int | None = None) -> Tensor:
        """Return all samples, or the first `max_count`, in one tensor."""
        return torch.cat(list(self.select_first(max_count or len(self)).iterate_chunks()))

    def numpy(self) -> NDArray[np.float64]:
        return self.load_samples().cpu().double().numpy()

    @cached_property
    def moments(self) -> ChannelStatistics:
        """The mean and standard deviation of each band, over the valid pixels.

        They are accumulated in float64, so that z-scores are bit-identical on every processor.
        """
        counts, means, variances = [], [], []
        for images in self.iterate_chunks():
            values = images.movedim(1, -1).flatten(0, -2)
            values = values[~values[:, 0].isnan()].double()
            if not len(values):
                continue
            mean = values.mean(0)
            counts.append(len(values))
            means.append(mean.cpu())
            variances.append((values - mean).square().mean(0).cpu())
        weights, chunk_means = torch.tensor(counts).double() / sum(counts), torch.stack(means)
        mean = weights @ chunk_means
        std = (weights @ (torch.stack(variances) + (chunk_means - mean).square())).sqrt()
        # The deviation of a constant band is rounding error, which scaling must not amplify.
        return ChannelStatistics(
            mean.float(), torch.where(std > 1e-5 * mean.abs(), std, 1.0).float()
        )


@dataclass(frozen=True, eq=False)
class LabelledPool(Pool):
    """A pool with labels: the source, or the target samples that a setting labels."""

    _read_labels: ReadFunction
    _scene: Pool | None = None

    @staticmethod
    def from_arrays(samples: NDArray[Any], labels: Ints, device: torch.device) -> "LabelledPool":
        """Wrap in-memory arrays. `samples` has the bands on the last axis."""
        return LabelledPool(samples.__getitem__, len(samples), device, labels.__getitem__)

    @staticmethod
    def make_unavailable(device: torch.device) -> "LabelledPool":
        """Return an empty pool that raises when read, for a stage that has no source."""

        def raise_error(_: Ints) -> NDArray[Any]:
            raise RuntimeError(NO_SOURCE_MESSAGE)

        return LabelledPool(raise_error, 0, device, raise_error)

    def concatenate(self, other: "LabelledPool") -> "LabelledPool":
        """Return an in-memory pool of these samples followed by those of `other`."""
        pools = self, other
        samples = np.concatenate([pool._read(np.arange(len(pool))) for pool in pools], dtype="f4")
        labels = np.concatenate([pool.get_labels() for pool in pools])
        return self.from_arrays(samples, labels, self.device)

    def with_scene(self, scene: Pool) -> Self:
        return replace(self, _scene=scene)

    @property
    def scene(self) -> Pool:
        """The source sampled in the same way as the target, including unlabeled samples.

        Use this pool to compare statistics between the domains.
        """
        return self._scene or self

    def get_labels(self, indices: Ints | None = None) -> Tensor:
        """Return the labels at `indices`, on the CPU.

        The default is all labels, which may not fit in memory for a dense kind.
        """
        return torch.from_numpy(
            self._read_labels(np.arange(len(self)) if indices is None else indices)
        )
