"""Sliding windows over scenes, and blending of per-window predictions into one scene."""

from collections.abc import Iterator
from itertools import chain
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geoshift.tasks.core.arrays import Floats, Ints

UPSAMPLED_STRIP_ROWS = 256

Strip = tuple[slice, NDArray[np.float32]]  # rows of a scene, and their values


class Grid(NamedTuple):
    """Evenly spaced square windows, of which the first and last touch the scene's edges."""

    size: int  # side length in pixels
    overlap: float  # the minimum fraction of a side by which adjacent windows overlap

    def compute_starts(self, length: int) -> Ints:
        """Return the start offset of each window along an axis of `length` pixels."""
        last_start = max(length - self.size, 0)
        step_count = ceil(last_start / max(self.size * (1 - self.overlap), 1))
        return np.linspace(0, last_start, step_count + 1).round().astype(int)

    def compute_origins(self, shape: tuple[int, ...]) -> Ints:
        """Return the top and left of each window in row-major order, with shape [windows, 2]."""
        tops, lefts = np.meshgrid(
            self.compute_starts(shape[0]), self.compute_starts(shape[1]), indexing="ij"
        )
        return np.stack([tops.ravel(), lefts.ravel()], axis=1)

    def find_nearest_start(self, positions: Floats, length: int) -> Ints:
        """Return the start of the window whose center is nearest to each of `positions`."""
        starts = self.compute_starts(length)
        return starts[np.searchsorted((starts[1:] + starts[:-1] + self.size) / 2, positions)]

    def blend_windows(
        self, windows: Iterator[NDArray[Any]], shape: tuple[int, ...]
    ) -> Iterator[Strip]:
        """Blend one scene's windows by weighted average, with one row of windows in memory.

        Args:
            windows: Arrays of shape [size, size, channels], in the order of `compute_origins`. Only
                this scene's windows are consumed.
            shape: The scene's shape, starting with its height and width.

        Yields:
            A slice of scene rows, and their values with shape [rows, width, channels].
        """
        size, (height, width) = self.size, shape[:2]
        # Predictions are least accurate at a window's border, so the weights decrease toward it.
        ramp = np.minimum(np.arange(size), np.arange(size)[::-1]).astype(np.float32) + 1
        tops, lefts = self.compute_starts(height), self.compute_starts(width)
        vertical_weights, horizontal_weights = (
            _normalize_window_weights(starts, ramp) for starts in (tops, lefts)
        )
        sums = None
        for top, bottom, row_weights in zip(
            tops, [*tops[1:], height], vertical_weights, strict=True
        ):
            for left, column_weights in zip(lefts, horizontal_weights, strict=True):
                weighted = next(windows) * np.outer(row_weights, column_weights)[..., None]
                if sums is None:
                    sums = np.zeros((size, max(width, size), weighted.shape[2]), np.float32)
                sums[:, left : left + size] += weighted
            assert sums is not None
            finished_rows = bottom - top
            yield slice(top, bottom), sums[:finished_rows, :width]
            sums = np.concatenate([sums[finished_rows:], np.zeros_like(sums[:finished_rows])])


def blend_cell_windows(
    windows: Iterator[NDArray[Any]], grid: Grid, cell_size: int, shape: tuple[int, ...]
) -> Iterator[Strip]:
    """Blend one scene's windows on a `grid` of cells, and interpolate them to its pixels.

    Args:
        windows: [size, size, channels] arrays with one or more values along each side of a cell,
            or one value for the entire window.
        cell_size: The side of a cell in pixels.
        shape: The scene's height and width in pixels.
    """
    first_window = next(windows)
    scale, channel_count = max(len(first_window) // grid.size, 1), first_window.shape[-1]

    def fold_cells(window: NDArray[Any]) -> NDArray[Any]:
        window = np.broadcast_to(window, (grid.size * scale, grid.size * scale, channel_count))
        blocks = window.reshape(grid.size, scale, grid.size, -1)
        return blocks.swapaxes(1, 2).reshape(grid.size, grid.size, -1)

    def interpolate(values: NDArray[Any], pixels: Ints) -> NDArray[np.float32]:
        positions = ((pixels + 0.5) * scale / cell_size - 0.5).clip(0, len(values) - 1)
        lower = positions.astype(int)
        weights = (positions - lower).astype(np.float32)[:, None, None]
        upper = np.minimum(lower + 1, len(values) - 1)
        return np.asarray(values[lower] * (1 - weights) + values[upper] * weights)

    height, width = (ceil(length / cell_size) for length in shape)
    strips = grid.blend_windows(map(fold_cells, chain([first_window], windows)), (height, width))
    blocks = np.concatenate([values for _, values in strips]).reshape(height, width, scale, -1)
    outputs = blocks.swapaxes(1, 2).reshape(height * scale, width * scale, -1)
    for top in range(0, shape[0], UPSAMPLED_STRIP_ROWS):
        rows = slice(top, min(top + UPSAMPLED_STRIP_ROWS, shape[0]))
        strip = interpolate(outputs, np.arange(rows.start, rows.stop))
        yield rows, interpolate(strip.swapaxes(0, 1), np.arange(shape[1])).swapaxes(0, 1)


def _normalize_window_weights(starts: Ints, ramp: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return weights of shape [windows, size] that sum to one at every position."""
    positions = starts[:, None] + np.arange(len(ramp))
    totals = np.bincount(positions.ravel(), np.tile(ramp, len(starts)))
    return np.asarray(ramp / totals[positions], np.float32)
