"""Subsampled copies of scenes and maps, accumulated window by window."""

from math import ceil, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geoshift.benchmark.mapping.io.grids import Window

THUMBNAIL_SIZE, MAX_THUMBNAIL_VALUES = 700, 10_000_000


class Thumbnail:
    """A strided float32 copy of an image, with `fill` where no valid pixel was added."""

    def __init__(self, shape: tuple[int, int], fill: float, *bands: int) -> None:
        self.step = ceil(
            max(shape) / min(THUMBNAIL_SIZE, sqrt(MAX_THUMBNAIL_VALUES / max(bands, default=1)))
        )
        self.fill = fill
        self.array = np.full([*(ceil(length / self.step) for length in shape), *bands], fill, "f4")

    def add(self, window: Window, values: NDArray[Any], valid: NDArray[Any] | None = None) -> None:
        source_slices = tuple(slice(-span.start % self.step, None, self.step) for span in window)
        destination = tuple(
            slice(ceil(span.start / self.step), ceil(span.stop / self.step)) for span in window
        )
        self.array[destination] = values[source_slices]
        if valid is not None:
            self.array[destination][~valid[source_slices]] = self.fill
