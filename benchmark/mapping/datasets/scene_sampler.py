"""Scan a scene once to collect a uniform sample, its labeled pixels and a thumbnail."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from geoshift.benchmark.mapping.io.grids import Window
from geoshift.benchmark.mapping.io.labels import MAX_CLASSES, LabelLayer
from geoshift.benchmark.mapping.io.scene import Mask, Scene, WindowData
from geoshift.benchmark.mapping.io.thumbnails import Thumbnail
from geoshift.benchmark.runtime.console import ConsoleReporter
from geoshift.tasks.core.arrays import IGNORE, Ints
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.ordering import compute_index_in_class

MAX_SAMPLE_SIZE, MAX_SAMPLES_PER_CLASS, MAX_SAMPLE_VALUES = 60_000, 5000, 10_000_000


class PixelSamples(NamedTuple):
    """Pixels of a scene with their coordinates and labels."""

    values: NDArray[Any]  # [pixels, bands], in float32
    coordinates: Ints  # [pixels, 2]: row and column
    labels: Ints

    @property
    def keys(self) -> Ints:
        """A unique integer for each pixel coordinate."""
        return np.asarray(self.coordinates @ [2**32, 1])

    def select(self, index: Any) -> "PixelSamples":
        return PixelSamples._make(column[index] for column in self)

    @staticmethod
    def concatenate(sample_sets: Sequence["PixelSamples"]) -> "PixelSamples":
        return PixelSamples._make(map(np.concatenate, zip(*sample_sets, strict=True)))


def _hash_coordinates(coordinates: Ints) -> NDArray[np.uint64]:
    """Hash coordinates with SplitMix64, so that sampling is independent of the block layout."""
    bits = (coordinates[:, 0].astype(np.uint64) << np.uint64(32)) + coordinates[:, 1].astype(
        np.uint64
    )
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return np.asarray(bits ^ bits >> np.uint64(31))


class _Reservoir:
    """Retains the `capacity` pixels with the lowest hashes for each label, sorted by hash."""

    def __init__(self, capacity: int, band_count: int) -> None:
        self.capacity, self.hash_thresholds = capacity, dict[int, np.uint64]()
        self.samples = PixelSamples(
            np.zeros((0, band_count), np.float32), np.zeros((0, 2), int), np.zeros(0, int)
        )

    def add(self, data: WindowData, mask: Mask, label: int) -> None:
        origin = [span.start for span in data.window]
        coordinates = np.column_stack(np.divmod(np.flatnonzero(mask), mask.shape[1])) + origin
        if label in self.hash_thresholds:
            coordinates = coordinates[_hash_coordinates(coordinates) < self.hash_thresholds[label]]
        if len(coordinates) > self.capacity:
            coordinates = coordinates[
                np.argpartition(_hash_coordinates(coordinates), self.capacity)[: self.capacity]
            ]
        rows, columns = (coordinates - origin).T
        new_samples = PixelSamples(
            data.pixels[:, rows, columns].T, coordinates, np.full(len(coordinates), label)
        )
        merged = PixelSamples.concatenate([self.samples, new_samples])
        order = np.argsort(_hash_coordinates(merged.coordinates))
        self.samples = merged.select(
            order[compute_index_in_class(merged.labels[order]) < self.capacity]
        )
        if len(retained := self.samples.coordinates[self.samples.labels == label]) == self.capacity:
            self.hash_thresholds[label] = _hash_coordinates(retained[-1:])[0]


@dataclass
class LabelStatistics:
    """Sampled pixels and counts for each code of one label file."""

    labels: LabelLayer
    reservoir: _Reservoir
    pixel_counts: Counter[int] = field(default_factory=Counter)
    # Labeled pixels that are no-data, adjacent to no-data or masked.
    excluded_counts: Counter[int] = field(default_factory=Counter)
    component_counts: Counter[int] = field(default_factory=Counter)

    @property
    def polygon_counts(self) -> Counter[int]:
        """The number of geometries per code, or of connected components for a raster."""
        return self.labels.polygon_counts or self.component_counts

    def add(self, data: WindowData, usable: Mask) -> Ints | None:
        """Accumulate one window, and return its label codes (None if it has no label)."""
        if (codes := self.labels.read(data.window)) is None:
            return None
        present_codes = np.flatnonzero(np.bincount(codes[codes != IGNORE])).tolist()
        if len({*self.pixel_counts, *present_codes}) > MAX_CLASSES:
            raise GeoshiftError(f"{self.labels.file} has over {MAX_CLASSES} classes, the limit.")
        for code in present_codes:
            class_mask = codes == code
            self.pixel_counts[code] += int((class_mask & usable).sum())
            self.excluded_counts[code] += int((class_mask & ~usable).sum())
            self.reservoir.add(data, class_mask & usable, code)
            if self.labels.polygon_counts is None:
                self.component_counts[code] += _count_new_components(class_mask, data.window)
        return codes


def _count_new_components(mask: Mask, window: Window) -> int:
    """Count the connected components of `mask` that start in `window`.

    Components that touch the window above or to the left were already counted there.
    """
    components, count = ndimage.label(mask, np.ones((3, 3)))
    top = components[0] if window[0].start else np.zeros_like(components[0])
    left = components[:, 0] if window[1].start else np.zeros_like(components[:, 0])
    return int(count - np.count_nonzero(np.unique(np.concatenate([top, left]))))


class SceneScan(NamedTuple):
    """The result of `scan_scene`."""

    sample: PixelSamples
    label_statistics: list[LabelStatistics]
    thumbnail: NDArray[Any]  # NaN where there is no data
    label_thumbnail: NDArray[Any]  # codes of the first label file
    masked_fraction: float


def scan_scene(
    scene: Scene, label_layers: Sequence[LabelLayer], reporter: ConsoleReporter, title: str
) -> SceneScan:
    """Read all windows of `scene`, showing a progress bar named `title`."""
    band_count, shape = len(scene.bands), scene.grid.shape
    reservoir = _Reservoir(min(MAX_SAMPLE_SIZE, MAX_SAMPLE_VALUES // band_count), band_count)
    valid_count = 0
    label_statistics = [
        LabelStatistics(
            layer,
            _Reservoir(
                min(MAX_SAMPLES_PER_CLASS, MAX_SAMPLE_VALUES // 20 // band_count), band_count
            ),
        )
        for layer in label_layers
    ]
    thumbnail, label_thumbnail = Thumbnail(shape, np.nan, band_count), Thumbnail(shape, IGNORE)
    for window in reporter.track_progress(scene.get_windows(), title):
        data = scene.read(window)
        usable = data.valid & ~data.edge
        valid_count = valid_count + int(np.count_nonzero(data.valid))
        reservoir.add(data, usable, IGNORE)
        thumbnail.add(window, np.moveaxis(data.pixels, 0, -1), usable)
        codes = [statistics.add(data, usable) for statistics in label_statistics]
        if codes and codes[0] is not None:
            label_thumbnail.add(window, codes[0])
    if len(reservoir.samples.values) < 2:
        raise GeoshiftError(
            f"{scene.path} has no usable pixel: all are no-data, zero fill or masked. A mask "
            "excludes every pixel where it is nonzero, unless --mask-value or --mask-bit is given."
        )
    masked_fraction = 1 - valid_count / (shape[0] * shape[1])
    return SceneScan(
        sample=reservoir.samples,
        label_statistics=label_statistics,
        thumbnail=thumbnail.array,
        label_thumbnail=label_thumbnail.array,
        masked_fraction=masked_fraction,
    )
