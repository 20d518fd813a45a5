"""Extract the features of a frozen backbone once per domain store, and cache them."""

from dataclasses import replace
from functools import partial
from io import BytesIO
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from geoshift.benchmark.data.domain_store import DomainStore, SceneArrays
from geoshift.benchmark.data.tiles import TileReader
from geoshift.benchmark.runtime import cache
from geoshift.benchmark.runtime.atomic_io import open_atomic
from geoshift.benchmark.runtime.code_hash import hash_code
from geoshift.benchmark.runtime.environment import describe_machine
from geoshift.methods import Pool
from geoshift.methods.training.seeding import seed_torch
from geoshift.tasks.config.track import Track
from geoshift.tasks.core.hashing import compute_digest
from geoshift.tasks.networks.backbones import hash_pretrained_weights, list_user_factories
from geoshift.tasks.networks.descriptors import create_feature_extractor

WINDOWS_PER_PASS = 8


def open_feature_store(
    store: DomainStore, track: Track, bands: list[str], device: torch.device
) -> DomainStore:
    """Return a store of the same samples, with features in place of pixels.

    Its `read` returns [rows, features] vectors. For a dense kind, its `scenes` are [rows, columns,
    features] maps with one position for each cell, and its labels keep their resolution.
    """
    backbone_config = track.model_dump(
        include={"backbone", "architecture", "pretrained", "size", "norm"}
    )
    if track.uses_patch_features:
        backbone_config |= {"size": track.build_grid(evaluation=True), "stride": track.stride}
    code_hashes = (
        hash_code(open_feature_store, *list_user_factories(track)),
        hash_pretrained_weights(track, bands),
    )
    key = compute_digest(
        store.key, backbone_config, describe_machine(device, 1, 1).comparison_key, code_hashes
    )

    stem = cache.get_cache_directory("features") / key
    if track.uses_patch_features:
        write = partial(_write_feature_maps, store, track, bands, device)
        read = partial(_read_feature_maps, [_get_cell_shape(s, track) for s in store.scenes])
        return replace(
            store, key=key, scenes=cache.get_or_create(stem.with_suffix(".f16"), read, write)
        )
    write = partial(_write_feature_vectors, store, track, bands, device)
    vectors = cache.get_or_create(stem.with_suffix(".npy"), partial(np.load, mmap_mode="r"), write)
    return replace(store, key=key, read=vectors.view(np.ndarray).__getitem__)


@torch.no_grad()
def _write_feature_vectors(
    store: DomainStore, track: Track, bands: list[str], device: torch.device, file: Path
) -> None:
    extractor = build_feature_extractor(track, bands, device)
    pool = Pool(store.read, len(store.samples.labels), device)
    features = torch.cat([extractor(images).cpu() for images in pool.iterate_chunks()])
    # Saving directly to a file, numpy would not report a full disk as ENOSPC.
    np.save(buffer := BytesIO(), features.numpy())
    with open_atomic(file) as stream:
        stream.write(buffer.getbuffer())


def _get_cell_shape(scene: NDArray[Any], track: Track) -> tuple[int, int]:
    return ceil(scene.shape[0] / track.cell_size), ceil(scene.shape[1] / track.cell_size)


@torch.no_grad()
def _write_feature_maps(
    store: DomainStore, track: Track, bands: list[str], device: torch.device, file: Path
) -> None:
    """Write each scene's blended map as float16, and then the feature count as int32."""
    extractor, grid = build_feature_extractor(track, bands, device), track.build_grid(True)
    with open_atomic(file) as stream:
        for scene in store.scenes:
            shape = _get_cell_shape(scene, track)
            origins = np.insert(grid.compute_origins(shape) * track.cell_size, 0, 0, axis=1)
            reader = TileReader([scene], origins, grid.size * track.cell_size)
            chunks = Pool(reader, len(origins), device).iterate_chunks(WINDOWS_PER_PASS)
            windows = (w for c in chunks for w in extractor(c).movedim(1, -1).cpu().numpy())
            for _, values in grid.blend_windows(windows, shape):
                stream.write(values.astype(np.float16).tobytes())
        stream.write(np.int32(values.shape[-1]).tobytes())


def _read_feature_maps(shapes: list[tuple[int, int]], file: Path) -> SceneArrays:
    """Map the file of `_write_feature_maps` into memory. A truncated file raises ValueError."""
    values = np.memmap(file, np.float16, "r").view(np.ndarray)
    ends = np.cumsum([rows * columns for rows, columns in shapes])
    cells = values[:-2].reshape(ends[-1], int(values[-2:].view(np.int32)[0]))
    maps = zip(np.split(cells, ends[:-1]), shapes, strict=True)
    return [scene_cells.reshape(*shape, -1) for scene_cells, shape in maps]


def build_feature_extractor(track: Track, bands: list[str], device: torch.device) -> nn.Module:
    """Return the frozen backbone of `track` on `device`, in evaluation mode."""
    # All domains must use the same weights, so random initialization has a fixed seed.
    seed_torch(device, "frozen backbone")
    return (
        create_feature_extractor(track, bands)
        .to(device)
        .to(memory_format=torch.channels_last)
        .eval()
    )
