"""The reader of scenes of any size with per-pixel labels or boxes, which are stored in strips."""

import hashlib
from dataclasses import dataclass
from itertools import pairwise, product
from math import ceil, hypot
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geoshift.tasks.config.domain import ImageDomain
from geoshift.tasks.config.task import Task
from geoshift.tasks.core.arrays import IGNORE, Floats, Ints
from geoshift.tasks.core.boxes import REGULAR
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
from geoshift.tasks.readers.layers import Layer, check_aligned, iterate_strips, resample_layer
from geoshift.tasks.readers.legend import Legend


class _SceneMetadata(NamedTuple):
    """The metadata of a whole image, or of one block of it."""

    item_name: str
    name: str
    group: str
    duplicate_key: str | None
    extent: tuple[int, int, int, int]  # see `Samples.extents`
    class_counts: Ints
    boxes: Floats


@dataclass
class SceneReader:
    """Reads the scenes of a dense task. With `split.block`, each block becomes a sample."""

    task: Task
    domain: ImageDomain
    legend: Legend
    source: ItemSource

    def __post_init__(self) -> None:
        self.files = self.source.files
        self._written_pixel_count = 0
        self._content_hashes: list[tuple[str, str]] = []  # of each item's image and label

    def read(
        self, size: int | None, append_pixels: AppendArray, append_labels: AppendArray
    ) -> Samples:
        scenes = [
            scene
            for item in self.source.list_items()
            for scene in self._store_item(item, append_pixels, append_labels)
        ]
        if not scenes:
            raise GeoshiftError(f"{self.source.directory} has no image that the task can use.")
        item_names, names, group_names, duplicate_keys, extents, class_counts, boxes = zip(
            *scenes, strict=True
        )
        is_scored = np.any(class_counts, axis=1) | (self.task.kind == "detection")
        groups, splits = assign_splits(
            item_names, group_names, duplicate_keys, self.domain, self.task.split
        )
        return Samples(
            fingerprint=compute_digest(self._content_hashes),
            names=np.array(names),
            labels=np.where(is_scored, 0, IGNORE),
            groups=groups,
            splits=splits,
            notes=self.legend.format_notes(),
            extents=np.array(extents),
            counts=np.array(class_counts),
            boxes=np.concatenate(boxes),
            box_ends=np.cumsum([len(scene_boxes) for scene_boxes in boxes]),
        )

    def _store_item(
        self, item: Item, append_pixels: AppendArray, append_labels: AppendArray
    ) -> list[_SceneMetadata]:
        """Resample and store `item`. Return its blocks, or an empty list if it is dropped."""
        dates, label = item.open()
        label_layer = label if isinstance(label, Layer) else None
        boxes = label if isinstance(label, np.ndarray) else np.zeros((0, 6))
        check_aligned([*dates, label_layer] if label_layer else dates)
        group = get_declared_group(item.name, dates[0], self.domain) if self.domain.group else ""
        if group is None:
            self.legend.notes["images lie across two groups, and were left out"] += 1
            return []
        if not len(boxes) and getattr(self.domain, "empty_images", None) == "drop":
            self.legend.notes["images have no box, and were left out"] += 1
            return []

        zoom, original_shape = compute_zoom(self.task, self.domain, dates[0]), dates[0].shape
        dates = [resample_layer(date, zoom, bilinear=True) for date in dates]
        if label_layer:
            label_layer = resample_layer(label_layer, zoom, bilinear=self.task.kind == "dehazing")
        height, width = shape = dates[0].shape
        boxes = boxes * [*np.tile(np.divide(shape, original_shape)[::-1], 2), 1, 1]
        row_edges, column_edges = (self._compute_block_edges(length) for length in shape)
        class_count = max(len(self.task.classes), 1)
        counts = np.zeros((len(row_edges) - 1, len(column_edges) - 1, class_count), int)
        np.add.at(counts[0, 0], boxes[boxes[:, 5] == REGULAR, 4].astype(int), 1)

        pixel_hasher, label_hasher = PixelHasher(), hashlib.sha256(boxes.round(2).tobytes())
        for rows in iterate_strips(shape, zoom):
            image = stack_dates(dates, rows, np.float16)
            is_nodata = np.isnan(image[..., 0])
            append_pixels(image.reshape(is_nodata.size, -1))
            pixel_hasher.update(image)
            if label_layer:
                values, classes = self._mask_labels(label_layer.read(rows), is_nodata)
                append_labels(values.reshape(is_nodata.size, -1))
                label_hasher.update(values.tobytes())
                _accumulate_class_counts(counts, classes, row_edges - rows.start, column_edges)

        image_hash = item.hash_files() or pixel_hasher.hash
        self._content_hashes.append((image_hash, label_hasher.hexdigest()))
        offset = self._written_pixel_count
        self._written_pixel_count += height * width
        duplicate_key, scenes = pixel_hasher.duplicate_key, []
        blocks = product(
            enumerate(pairwise(row_edges.tolist())), enumerate(pairwise(column_edges.tolist()))
        )
        for (row, (top, bottom)), (column, (left, right)) in blocks:
            block_suffix = f"@{top},{left}" if self.task.split.block else ""
            name = item.name + block_suffix
            scenes.append(
                _SceneMetadata(
                    item_name=item.name,
                    name=name,
                    group=group or name,
                    duplicate_key=duplicate_key + block_suffix if duplicate_key else None,
                    extent=(offset + top * width + left, width, bottom - top, right - left),
                    class_counts=counts[row, column],
                    boxes=boxes,
                )
            )
        return scenes

    def _mask_labels(
        self, values: NDArray[Any], is_nodata: NDArray[Any]
    ) -> tuple[NDArray[Any], Ints]:
        """Remove the labels of no-data pixels. Return the values to store and classes to count."""
        if self.task.kind == "dehazing":
            values = np.where(is_nodata[..., None], np.nan, values).astype(np.float16, order="C")
            return values, np.where(np.isnan(values[..., 0]), IGNORE, 0)
        values = np.where(is_nodata, IGNORE, values).astype(np.int8, order="C")
        return values, values

    def _compute_block_edges(self, length: int) -> Ints:
        block_count = ceil(length / (self.task.split.block or length))
        return np.linspace(0, length, block_count + 1).round().astype(int)


def compute_zoom(task: Task, domain: ImageDomain, image: Layer) -> float:
    """Return the factor that resamples `image` to the task's `resolution` and `zoom`."""
    if task.resolution is None:
        return task.zoom
    if domain.resolution:
        return task.zoom * (domain.resolution / task.resolution)
    if image.crs is None or not image.crs.is_projected:
        raise GeoshiftError(
            f"{image.name} has no projected CRS to give its pixel size. Set the domain's "
            "`resolution`, in meters."
        )
    pixel_meters = hypot(image.transform.a, image.transform.d) * image.crs.linear_units_factor[1]
    return task.zoom * float(pixel_meters / task.resolution)


def stack_dates(dates: list[Layer], rows: slice, dtype: type[np.floating[Any]]) -> NDArray[Any]:
    """Concatenate the bands of all dates. A pixel that is no-data on any date is NaN on all."""
    image = np.concatenate([date.read(rows) for date in dates], axis=-1, dtype=dtype)
    if len(dates) > 1:
        image[np.isnan(image[..., :: image.shape[-1] // len(dates)]).any(-1)] = np.nan
    return image


def _accumulate_class_counts(
    counts: Ints, classes: Ints, row_edges: Ints, column_edges: Ints
) -> None:
    """Add a strip's pixels to their blocks' `counts`. `row_edges` are relative to the strip."""
    block_rows = np.searchsorted(row_edges, np.arange(classes.shape[0]), "right") - 1
    block_columns = np.searchsorted(column_edges, np.arange(classes.shape[1]), "right") - 1
    indices = (block_rows[:, None] * counts.shape[1] + block_columns) * counts.shape[2] + classes
    counts += np.bincount(indices[classes != IGNORE], minlength=counts.size).reshape(counts.shape)
