"""Decode each domain once, and cache it as memory-mapped arrays."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from geoshift.benchmark.runtime import cache
from geoshift.benchmark.runtime.atomic_io import add_path_to_errors
from geoshift.benchmark.runtime.code_hash import hash_code
from geoshift.tasks.config.domain import UNHASHED_DOMAIN_KEYS, DatasetDomain, Domain, Split
from geoshift.tasks.config.task import Task
from geoshift.tasks.core.arrays import IGNORE, Ints
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.hashing import compute_digest
from geoshift.tasks.core.imports import import_definition
from geoshift.tasks.readers import open_reader
from geoshift.tasks.readers.base import Reader, Samples
from geoshift.tasks.readers.splits import SPLITS

# The fields of a task that affect decoding, and so the cache key of a store.
READER_TASK_FIELDS = {
    "kind",
    "classes",
    "legend",
    "bands",
    "resolution",
    "zoom",
    "split",
    "patch",
    "pool",
}

SceneArrays = list[NDArray[Any]]


@dataclass(frozen=True)
class DomainStore:
    """The decoded samples of one domain. A row is the index of a sample.

    Attributes:
        key: A hash of the content and of the decoding parameters.
        samples: The name, label, group and split of each row.
        read: Maps rows to a new channels-last array.
        scenes: For dense kinds, in place of `read`: a [height, width, bands] view for each row.
        labels: For dense kinds, the mask, clear image or boxes of each scene.
        domains: If several domains are concatenated, the domain index of each row.
    """

    key: str
    samples: Samples
    read: Callable[[Ints], NDArray[Any]]
    scenes: SceneArrays
    labels: SceneArrays
    domains: Ints | None = None

    def get_rows(self, *splits: Split) -> Ints:
        return np.flatnonzero(
            np.isin(self.samples.splits, [SPLITS.index(split) for split in splits])
        )

    def get_labeled_rows(self, split: Split) -> Ints:
        rows = self.get_rows(split)
        return np.extract(self.samples.labels[rows] != IGNORE, rows)

    def count_classes(self, split: Split, class_count: int) -> Ints:
        """Return the number of samples, pixels or boxes of each class in `split`."""
        if self.samples.counts is None:
            return np.bincount(
                self.samples.labels[self.get_labeled_rows(split)], minlength=class_count
            )
        return np.asarray(self.samples.counts[self.get_rows(split)].sum(0))


def open_store(task: Task, name: str, size: int | None, root: Path | None) -> DomainStore:
    """Load the domain `name` as `load_store` does, and raise if one of its splits is unusable."""
    store = load_store(task, name, size, root)
    if problems := find_split_problems(store, task, name):
        raise GeoshiftError(f"{task.name}: {problems[0]}. Add samples, or change `split`.")
    return store


def load_store(task: Task, name: str, size: int | None, root: Path | None) -> DomainStore:
    """Load the domain `name` from the cache, or decode it from its files.

    Args:
        size: The side in pixels that images are resized to. Dense kinds ignore it.
        root: The data directory.
    """
    return load_or_build_store(open_reader(task, name, root), task, task.domains[name], size)


def load_or_build_store(
    reader: Reader, task: Task, domain: Domain, size: int | None, *tags: str
) -> DomainStore:
    """Return the cached output of `reader`. `tags` distinguish readers of the same domain."""
    size = None if task.dense else size
    factories = [import_definition(domain.dataset)] if isinstance(domain, DatasetDomain) else []
    config_hash = compute_digest(
        task.model_dump(mode="json", include=READER_TASK_FIELDS),
        domain.model_dump(mode="json", exclude={*UNHASHED_DOMAIN_KEYS, "as_source"}),
        [size, task.own_bands, *tags],
        hash_code(open_store, *factories),
    )
    # File sizes and timestamps locate the store without reading the files. `key` hashes content.
    stats = [(str(file.absolute()), file.stat()) for file in reader.files]
    listing = [(file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file, stat in stats]
    selection = domain.model_dump_json(include={"labels", "count"})
    directory = cache.get_cache_directory("stores") / compute_digest(
        config_hash, listing, selection
    )
    with add_path_to_errors(directory):
        samples, arrays = cache.get_or_create(
            directory, _load_arrays, partial(_build_store, reader, size)
        )
    key = compute_digest(config_hash, samples.fingerprint, samples.hash_splits())
    read = _create_row_reader(arrays["pixels"], samples, task)
    return DomainStore(
        key,
        samples,
        read,
        _get_scene_views(arrays["pixels"], samples),
        _get_scene_labels(arrays, samples),
    )


def find_split_problems(store: DomainStore, task: Task, name: str) -> list[str]:
    """Describe each split of the domain `name` that cannot be trained or scored on.

    All splits are checked, because every domain is a source in one direction and a target in
    another.
    """
    counts = store.count_classes("train", len(task.classes))
    missing_classes = [
        label for label, count in zip(task.classes, counts, strict=False) if not count
    ]
    missing_classes = [label for label in missing_classes if label not in task.rare]
    problems = [f"the train split of '{name}' has no {missing_classes}"] if missing_classes else []
    for split in SPLITS:
        if store.count_classes(split, len(task.classes)).sum() < 2:
            problems.append(f"the {split} split of '{name}' has under 2 labels")
        if task.domains[name].private:
            is_shared = store.samples.labels[store.get_labeled_rows(split)] < len(task.classes)
            if is_shared.all() or not is_shared.any():
                problems.append(
                    f"the {split} split of '{name}' needs both shared and private classes"
                )
    return problems


class _ArrayAppender:
    """Concatenates arrays along axis 0 into a raw binary file, and tracks the dtype and shape."""

    def __init__(self, stream: BinaryIO) -> None:
        self.stream, self.dtype, self.shape = stream, "", [0]

    def __call__(self, array: NDArray[Any]) -> None:
        self.stream.write(np.ascontiguousarray(array).data)
        self.dtype, self.shape = array.dtype.str, [self.shape[0] + len(array), *array.shape[1:]]


def _build_store(reader: Reader, size: int | None, destination: Path) -> None:
    directory = destination.with_suffix(".partial")
    cache.remove_entry(directory)  # a killed process may have left it
    directory.mkdir()
    try:
        with (
            (directory / "pixels").open("wb") as pixel_stream,
            (directory / "labels").open("wb") as label_stream,
        ):
            appenders = {
                "pixels": _ArrayAppender(pixel_stream),
                "labels": _ArrayAppender(label_stream),
            }
            samples = reader.read(size, *appenders.values())
            for stream in pixel_stream, label_stream:
                stream.flush()
                os.fsync(stream.fileno())
        layout = {
            name: [appender.dtype, appender.shape]
            for name, appender in appenders.items()
            if appender.shape[0]
        }
        (directory / "arrays.json").write_text(json.dumps(layout))
        columns = {name: column for name, column in vars(samples).items() if column is not None}
        np.savez(directory / "samples.npz", **columns)
        directory.rename(destination)
    finally:
        cache.remove_entry(directory)


def _load_arrays(directory: Path) -> tuple[Samples, dict[str, NDArray[Any]]]:
    with np.load(directory / "samples.npz") as columns:
        samples = replace(Samples(**columns), fingerprint=str(columns["fingerprint"]))
    return samples, {
        name: np.memmap(directory / name, dtype, "r", shape=tuple(shape)).view(np.ndarray)
        for name, (dtype, shape) in json.loads((directory / "arrays.json").read_text()).items()
    }


def _create_row_reader(
    pixels: NDArray[Any], samples: Samples, task: Task
) -> Callable[[Ints], NDArray[Any]]:
    if samples.corners is None or task.patch is None:
        return pixels.__getitem__
    corners = samples.corners
    patches = sliding_window_view(pixels, (task.patch, task.patch, pixels.shape[2]))[:, :, 0]
    return lambda rows: patches[corners[rows, 0], corners[rows, 1]]


def _get_scene_views(pixels: NDArray[Any], samples: Samples) -> SceneArrays:
    """Return a [height, width, bands] view of each scene in the [pixels, bands] array."""
    if samples.extents is None:
        return []
    pixel_stride, band_count = pixels.strides[0], pixels.shape[1]
    return [
        np.ndarray(
            (height, width, band_count),
            pixels.dtype,
            pixels,
            start * pixel_stride,
            (pitch * pixel_stride, *pixels.strides),
        )
        for start, pitch, height, width in samples.extents.tolist()
    ]


def _get_scene_labels(arrays: dict[str, NDArray[Any]], samples: Samples) -> SceneArrays:
    if "labels" in arrays:
        scenes = _get_scene_views(arrays["labels"], samples)
        return [scene[..., 0] if scene.dtype.kind == "i" else scene for scene in scenes]
    if samples.boxes is None or samples.box_ends is None:
        return []
    return np.split(samples.boxes, samples.box_ends[:-1])
