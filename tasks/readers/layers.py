"""Images and masks that are read and resampled lazily, in strips of rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil, floor
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.readers.rasters import MAX_SIDE, Raster

STRIP_PIXELS = 2**20

Pixels = NDArray[np.float32]


@dataclass(frozen=True)
class Layer:
    """An image as float32 [rows, columns, bands], or a mask as class indices [rows, columns]."""

    name: str
    shape: tuple[int, int]
    read: Callable[[slice], NDArray[Any]]  # reads a range of rows
    transform: Any = None
    crs: Any = None

    def read_all(self) -> NDArray[Any]:
        return self.read(slice(0, self.shape[0]))


def iterate_strips(shape: tuple[int, int], zoom: float = 1) -> Iterator[slice]:
    """Yield row ranges that cover at most about `STRIP_PIXELS` before resampling by `zoom`."""
    step = max(int(STRIP_PIXELS * min(zoom, 1) ** 2 / shape[1]), 1)
    return (slice(top, min(top + step, shape[0])) for top in range(0, shape[0], step))


def check_aligned(layers: Sequence[Raster | Layer]) -> None:
    """Raise `GeoshiftError` unless all `layers` have the same height and width."""
    reference = layers[0]
    for layer in layers[1:]:
        if layer.shape != reference.shape:
            raise GeoshiftError(
                f"{reference.name} is {reference.shape[1]} x {reference.shape[0]} pixels, and "
                f"{layer.name} is {layer.shape[1]} x {layer.shape[0]}. They must be equal."
            )


def resample_layer(layer: Layer, zoom: float, bilinear: bool) -> Layer:
    """Scale the height and width of `layer` by `zoom`.

    Args:
        bilinear: True for antialiased bilinear filtering (images), False for nearest-neighbor
            sampling (masks).
    """
    (height, width), shape = layer.shape, tuple(max(round(n * zoom), 1) for n in layer.shape)
    if shape == layer.shape:
        return layer
    if max(shape) > MAX_SIDE:
        raise GeoshiftError(f"{layer.name} would be over {MAX_SIDE:,} pixels. Check `resolution`.")
    step = height / shape[0]

    def read_rows(rows: slice) -> NDArray[Any]:
        top = max(floor(rows.start * step - step - 1), 0)
        source = layer.read(slice(top, min(ceil(rows.stop * step + step + 1), height)))
        if bilinear:
            box = 0, rows.start * step - top, width, min(rows.stop * step, height) - top
            return resize_pixels(source, (rows.stop - rows.start, shape[1]), box)
        row_indices = ((np.arange(rows.start, rows.stop) + 0.5) * step).astype(int) - top
        column_indices = ((np.arange(shape[1]) + 0.5) * width / shape[1]).astype(int)
        return np.asarray(source[row_indices][:, column_indices])

    return replace(layer, shape=(shape[0], shape[1]), read=read_rows)


def resize_pixels(
    pixels: Pixels, shape: tuple[int, int], box: tuple[float, float, float, float] | None = None
) -> Pixels:
    """Resize the region `box` (left, top, right, bottom) to `shape` (height, width), bilinearly."""
    bands = [
        Image.fromarray(band).resize(shape[::-1], Image.Resampling.BILINEAR, box)
        for band in np.moveaxis(pixels, -1, 0)
    ]
    return np.stack([np.asarray(band) for band in bands], axis=-1)
