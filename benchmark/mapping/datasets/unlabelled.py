"""Read the images of a domain without accessing its labels."""

import hashlib
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from geoshift.benchmark.data.domain_store import DomainStore, load_or_build_store
from geoshift.tasks.config.domain import (
    ChangeDomain,
    CubeDomain,
    Domain,
    ImageDomain,
    TableDomain,
    TorchgeoDomain,
)
from geoshift.tasks.config.task import Task
from geoshift.tasks.core.arrays import IGNORE
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.patterns import expand_patterns
from geoshift.tasks.readers.base import Samples
from geoshift.tasks.readers.chips import ChipReader
from geoshift.tasks.readers.cube import find_cube_files, open_cube_rasters
from geoshift.tasks.readers.images import open_image
from geoshift.tasks.readers.items import Item, ItemSource, OpenedItem, select_names
from geoshift.tasks.readers.layers import Layer
from geoshift.tasks.readers.legend import Legend
from geoshift.tasks.readers.listing import FileIndex, list_files
from geoshift.tasks.readers.rasters import (
    IMAGE_SUFFIXES,
    PHOENIX_SUFFIXES,
    Raster,
    load_array,
    open_raster,
)
from geoshift.tasks.readers.scenes import SceneReader


def list_image_files(path: Path, suffixes: set[str] = IMAGE_SUFFIXES) -> dict[str, Path]:
    """Return the image files under `path` by relative name. `path` may be a single file."""
    files = list_files(path) if path.is_dir() else {path.name: path} if path.exists() else {}
    return {name: file for name, file in files.items() if file.suffix.lower() in suffixes}


def find_images(task: Task, domain: ImageDomain, root: Path | None) -> list[Item]:
    """Find images by the domain's file patterns, or else all images in its directory.

    Each item is named after its first file.
    """
    if isinstance(domain, TorchgeoDomain):
        raise GeoshiftError("`reader: torchgeo` requires labels. Give the target another `reader`.")
    path = domain.find_existing_path(domain.path, root)
    paired = isinstance(domain, ChangeDomain)
    dates = (
        [domain.before, domain.after]
        if isinstance(domain, ChangeDomain)
        else [getattr(domain, "images", [])]
    )
    patterns, files_by_name = list(map(expand_patterns, dates)), dict[str, list[list[Path]]]()
    if path.is_dir() and patterns[0]:
        listing = FileIndex(path)
        files = {pattern: listing.find_files(pattern) for date in patterns for pattern in date}
        for name in select_names(sorted(set().union(*files.values())), domain, path):
            if unmatched_pattern := next(
                (pattern for pattern, matches in files.items() if name not in matches), None
            ):
                raise GeoshiftError(
                    f"In {path}, '{name}' has no file that matches '{unmatched_pattern}'."
                )
            date_files = [[files[pattern][name] for pattern in date] for date in patterns]
            files_by_name[date_files[0][0].relative_to(path).as_posix()] = date_files
    if not files_by_name and not paired:
        image_paths = list_image_files(
            path, PHOENIX_SUFFIXES if getattr(domain, "format", "") == "phoenix" else IMAGE_SUFFIXES
        )
        image_paths = {path.name: path} if path.is_file() else image_paths
        files_by_name = {
            name: [[image_paths[name]]] for name in select_names(image_paths, domain, path)
        }
    if not files_by_name:
        expected = (
            f"pair of images that matches '{dates[0]}' and '{dates[1]}'" if paired else "image"
        )
        raise GeoshiftError(f"{path} contains no {expected}.")

    def open_item(files: list[list[Path]]) -> OpenedItem:
        layers = [open_image(list(map(open_raster, date)), task, domain) for date in files]
        return OpenedItem(layers, np.zeros((0, 6)) if task.dense else 0)

    return [
        Item(name, [file for date in date_files for file in date], partial(open_item, date_files))
        for name, date_files in sorted(files_by_name.items())
    ]


def open_patches(
    task: Task, domain: CubeDomain | TableDomain, root: Path | None
) -> tuple[Layer, NDArray[Any]]:
    """Return the layer and the patch around each pixel, as [rows, columns, size, size, bands].

    A table is treated as an image with one column.
    """
    if isinstance(domain, CubeDomain):
        layer = open_image(open_cube_rasters(find_cube_files(domain, root), domain), task, domain)
    else:
        file = domain.find_existing_path(domain.path, root)
        layer = open_image(
            [Raster.from_array(file, load_array(file, domain.key, 2)[:, None])], task, domain
        )
    pixels, patch_size = layer.read_all(), task.patch or 1
    if isinstance(domain, CubeDomain) and domain.columns:
        pixels[:, : domain.columns[0]] = pixels[:, domain.columns[1] + 1 :] = np.nan
    padded = np.pad(pixels, [(patch_size // 2,) * 2] * 2 + [(0, 0)], "symmetric")
    return layer, sliding_window_view(padded, (patch_size, patch_size, pixels.shape[2]))[:, :, 0]


def get_valid_center_mask(patches: NDArray[Any]) -> NDArray[np.bool_]:
    """Return a mask [rows, columns] of the patches whose center pixel is not NaN."""
    center = patches.shape[2] // 2
    return np.asarray(~np.isnan(patches[:, :, center, center, 0]))


def build_unlabeled_store(
    task: Task, domain: Domain, size: int | None, root: Path | None
) -> DomainStore:
    """Build a store of all samples of `domain`, with placeholder labels."""
    if isinstance(domain, CubeDomain | TableDomain):
        layer, patches = open_patches(task, domain, root)
        if len(coordinates := np.argwhere(get_valid_center_mask(patches))) < 2:
            raise GeoshiftError(f"{layer.name} has no data.")
        key = hashlib.sha256(
            f"{task.patch} {domain!r}".encode() + layer.read_all().tobytes()
        ).hexdigest()
        zeros = np.zeros(len(coordinates), int)
        samples = Samples(key, zeros, zeros + IGNORE, zeros, zeros, zeros[:0])
        return DomainStore(
            key, samples, lambda indices: patches[tuple(coordinates[indices].T)], [], []
        )
    if hasattr(domain, "empty_images"):
        domain = domain.model_copy(update={"empty_images": "keep"})
    items = find_images(task, domain, root)
    source = ItemSource(
        Path(domain.path), [file for item in items for file in item.files], lambda: items
    )
    reader = (SceneReader if task.dense else ChipReader)(task, domain, Legend(task, domain), source)
    return load_or_build_store(reader, task, domain, size, "unlabelled")
