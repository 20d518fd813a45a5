"""Assignment of train, dev and test splits. Only splits by polygon depend on the labels."""

from collections.abc import Sequence
from typing import get_args

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from geoshift.tasks.config.domain import Split
from geoshift.tasks.config.task import SplitConfig
from geoshift.tasks.core.arrays import IGNORE, Ints
from geoshift.tasks.core.hashing import compute_digest

SPLITS: tuple[Split, ...] = get_args(Split)
NO_SPLIT = -1


def split_groups(
    names: Sequence[object], config: SplitConfig, allowed_splits: Sequence[Split] = SPLITS
) -> Ints:
    """Return an index into SPLITS for each group, based on the rank of its hashed name."""
    ranks = np.argsort(np.argsort([compute_digest(config.seed, name) for name in names]))
    fractions = np.array(
        [getattr(config, split) if split in allowed_splits else 0.0 for split in SPLITS]
    )
    boundaries = np.round(np.cumsum(fractions[:2]) / fractions.sum().round(6) * len(names))
    return np.searchsorted(boundaries, ranks, side="right")


def split_blocks(shape: tuple[int, int], config: SplitConfig) -> tuple[Ints, Ints, Ints]:
    """Return maps of each pixel's block index, split and checkerboard parity.

    They depend only on `shape` and `config`, so domains that cover one area have the same maps.
    """
    row, column = np.indices(shape) // (config.block or max(shape))
    block = row * (column.max() + 1) + column
    return block, split_groups(range(block.max() + 1), config)[block], (row + column) % 2


def split_polygons(labels: Ints, blocks: Ints, config: SplitConfig) -> tuple[Ints, Ints]:
    """Return maps of each labeled pixel's polygon index and split.

    A polygon is a connected component of one class, divided at block boundaries. The polygons of
    each class are assigned, largest first, to the split that is furthest below its fraction. A
    class with one polygon is therefore in train, and a class with three is usually in all splits.
    """
    from scipy import ndimage

    polygons, splits = np.full(labels.shape, NO_SPLIT), np.full(labels.shape, NO_SPLIT)
    fractions = np.array([getattr(config, split) for split in SPLITS])
    for label in np.unique(labels[labels != IGNORE]):
        class_mask = labels == label
        components = ndimage.label(class_mask, np.ones((3, 3)))[0][class_mask].astype(int)
        polygon_ids, inverse, sizes = np.unique(
            components * blocks.size + blocks[class_mask], return_inverse=True, return_counts=True
        )
        polygon_splits, split_sizes = np.zeros(len(polygon_ids), int), np.zeros(len(SPLITS))
        tie_breakers = np.array(
            [compute_digest(config.seed, polygon_id) for polygon_id in polygon_ids.tolist()]
        )
        for index in np.lexsort([tie_breakers, -sizes]):
            polygon_splits[index] = np.lexsort([-fractions, split_sizes / fractions])[0]
            split_sizes[polygon_splits[index]] += sizes[index]
        polygons[class_mask] = polygons.max() + 1 + inverse
        splits[class_mask] = polygon_splits[inverse]
    return polygons, splits


def find_nearest_labeled(labels: Ints) -> tuple[Ints, ...]:
    """Return the row and column index arrays of each pixel's nearest labeled pixel."""
    from scipy.ndimage import distance_transform_edt

    return tuple(distance_transform_edt(labels == IGNORE, None, False, return_indices=True))


def compute_northern_mask(labels: Ints) -> Ints:
    """Return 1 for the first half of each class's pixels in row-major order, and 0 elsewhere."""
    mask = np.zeros(labels.shape, int)
    for label in np.unique(labels[labels != IGNORE]):
        indices = np.flatnonzero(labels == label)
        mask.flat[indices[: len(indices) // 2]] = 1
    return mask


def exclude_split_borders(splits: Ints, patch_size: int) -> Ints:
    """Assign NO_SPLIT to each pixel whose patch overlaps another split or a NO_SPLIT pixel."""
    for axis in (0, 1):
        padding = [(patch_size // 2,) * 2 if index == axis else (0, 0) for index in (0, 1)]
        windows = sliding_window_view(np.pad(splits, padding, "symmetric"), patch_size, axis)
        splits = np.where(windows.min(-1) == windows.max(-1), splits, NO_SPLIT)
    return splits
