"""Integer indices for torchgeo's GeoDatasets, which are indexed by coordinates."""

import sys
from itertools import product
from typing import Any

import numpy as np
import shapely

from geoshift.tasks.core.errors import GeoshiftError


class GeoTiles:
    """The square tiles of a regular grid that lie wholly inside a GeoDataset's files."""

    def __init__(self, dataset: Any, size: int) -> None:
        x_step, y_step = (size * resolution for resolution in dataset.res)
        margin, self.dataset = min(dataset.res) / 2, dataset
        self.windows: list[tuple[slice, slice]] = []
        for region in shapely.get_parts(dataset.index.union_all()):
            left, bottom, right, top = region.bounds
            footprint = region.buffer(margin)
            corners = product(np.arange(top, bottom, -y_step), np.arange(left, right, x_step))
            for y, x in corners:
                # torchgeo fills pixels outside its files with 0, which is a class in a mask.
                if footprint.covers(shapely.box(x, y - y_step, x + x_step, y)):
                    self.windows.append((slice(x, x + x_step), slice(y - y_step, y)))
        if not self.windows:
            raise GeoshiftError(
                f"No tile of {size} x {size} pixels fits in the {type(dataset).__name__}."
            )

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, index: int) -> Any:
        return self.dataset[self.windows[index]]


def to_indexable(dataset: Any, tile_size: int, description: str) -> Any:
    """Return `dataset`, or its tiles if it is a GeoDataset. It must have a length and samples."""
    datasets = sys.modules.get("torchgeo.datasets")
    if datasets and isinstance(dataset, datasets.GeoDataset):
        return GeoTiles(dataset, tile_size)
    is_text = isinstance(dataset, str)
    if is_text or not (hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")):
        raise GeoshiftError(
            f"{description} must be a dataset with `__len__` and `__getitem__`, not a "
            f"{type(dataset).__name__}."
        )
    if not len(dataset):
        raise GeoshiftError(f"{description} has no samples.")
    return dataset
