"""The reader of classification images (chips), which are all resized to the same size."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geoshift.tasks.config.domain import ImageDomain
from geoshift.tasks.config.task import Task
from geoshift.tasks.core.arrays import IGNORE
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.hashing import compute_digest
from geoshift.tasks.readers.base import AppendArray, Samples
from geoshift.tasks.readers.items import (
    Item,
    ItemSource,
    PixelHasher,
    assign_splits,
    get_declared_group,
)
from geoshift.tasks.readers.layers import Layer, resize_pixels
from geoshift.tasks.readers.legend import Legend
from geoshift.tasks.readers.rasters import MAX_PIXELS

DECODE_BATCH_SIZE = 256


class _ChipMetadata(NamedTuple):
    label: int
    hasher: PixelHasher
    group: str | None


@dataclass
class ChipReader:
    """Reads images that have one class each, decoding them in a thread pool."""

    task: Task
    domain: ImageDomain
    legend: Legend
    source: ItemSource

    def __post_init__(self) -> None:
        self.files = self.source.files

    def read(
        self, size: int | None, append_pixels: AppendArray, append_labels: AppendArray
    ) -> Samples:
        assert size is not None
        # Sorting by content hash makes a sample's index independent of its class.
        items = sorted(
            ((item.hash_files(), item) for item in self.source.list_items()),
            key=lambda pair: pair[0],
        )
        rows: list[tuple[str, str, int, str, str | None]] = []
        groups_by_pixel_hash: dict[str, str] = {}
        with ThreadPoolExecutor() as executor:
            for start in range(0, len(items), DECODE_BATCH_SIZE):
                batch = items[start : start + DECODE_BATCH_SIZE]
                decoded = executor.map(lambda pair: self._decode_item(pair[1], size), batch)
                for (file_hash, item), (chip, image) in zip(batch, decoded, strict=True):
                    if self.domain.group and chip.group is None:
                        self.legend.notes["images lie across two groups, and were left out"] += 1
                    elif chip.label != IGNORE:
                        append_pixels(image[None])
                        pixel_hash = chip.hasher.hash
                        content_hash = file_hash or pixel_hash
                        group = chip.group or groups_by_pixel_hash.setdefault(
                            pixel_hash, content_hash
                        )
                        rows.append(
                            (item.name, content_hash, chip.label, group, chip.hasher.duplicate_key)
                        )
        if not rows:
            raise GeoshiftError(f"{self.source.directory} has no image of the task's classes.")
        names, content_hashes, classes, group_names, duplicate_keys = zip(*rows, strict=True)
        groups, splits = assign_splits(
            names, group_names, duplicate_keys, self.domain, self.task.split
        )
        return Samples(
            fingerprint=compute_digest(sorted(zip(content_hashes, classes, strict=True))),
            names=np.array(names),
            labels=np.array(classes),
            groups=groups,
            splits=splits,
            notes=self.legend.format_notes(),
        )

    def _decode_item(self, item: Item, size: int) -> tuple[_ChipMetadata, NDArray[Any]]:
        [layer], label = item.open()
        assert isinstance(label, int)
        image = self._read_center_crop(layer)
        group = get_declared_group(item.name, layer, self.domain) if self.domain.group else None
        chip = _ChipMetadata(label, PixelHasher().update(image), group)
        return chip, resize_pixels(image, (size, size)).astype(np.float16)

    def _read_center_crop(self, layer: Layer) -> NDArray[Any]:
        """Read the center of `layer` if the domain declares a `crop`, and otherwise all of it."""
        if layer.shape[0] * layer.shape[1] > MAX_PIXELS:
            raise GeoshiftError(f"{layer.name} is over the limit of {MAX_PIXELS:,} pixels.")
        if not (crop := getattr(self.domain, "crop", None)):
            return layer.read_all()
        if min(layer.shape) < crop:
            raise GeoshiftError(f"{layer.name} is smaller than the domain's `crop`, {crop}.")
        top, left = ((length - crop) // 2 for length in layer.shape)
        return layer.read(slice(top, top + crop))[:, left : left + crop]
