"""Read square tiles from stored scenes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geoshift.tasks.core.arrays import IGNORE, Ints
from geoshift.tasks.core.boxes import REGULAR, compute_intersection_areas
from geoshift.tasks.core.tiling import Grid


def list_windows(scenes: Sequence[NDArray[Any]], rows: Ints, grid: Grid) -> Ints:
    """Return the windows of `grid` over the scenes at `rows`.

    Returns:
        [windows, 3]: the scene index, top and left of each window, in pixels.
    """
    return np.concatenate(
        [np.insert(grid.compute_origins(scenes[row].shape), 0, row, axis=1) for row in rows]
    )


@dataclass(frozen=True)
class TileReader:
    """Reads tiles of pixels or dense labels, padded with no-data beyond the edge of a scene.

    Attributes:
        windows: [windows, 3], as `list_windows` returns.
        size: The side of a tile in pixels.
    """

    scenes: Sequence[NDArray[Any]]
    windows: Ints
    size: int

    def __call__(self, indices: Ints) -> NDArray[Any]:
        first_scene = self.scenes[0]
        shape = len(indices), self.size, self.size, *first_scene.shape[2:]
        tiles = np.full(
            shape, np.nan if first_scene.dtype.kind == "f" else IGNORE, first_scene.dtype
        )
        for tile, index in zip(tiles, indices, strict=True):
            crop = self._read_window(index)
            tile[: crop.shape[0], : crop.shape[1]] = crop
        return tiles

    def get_nonempty_mask(self) -> NDArray[np.bool_]:
        """Return whether each tile contains any valid pixel, or any label."""

        def has_content(crop: NDArray[Any]) -> bool:
            return bool((crop != IGNORE if crop.ndim == 2 else ~np.isnan(crop[..., 0])).any())

        # The corner pixel decides most tiles, which avoids reading the whole domain.
        crops = map(self._read_window, range(len(self.windows)))
        return np.array([has_content(crop[:1, :1]) or has_content(crop) for crop in crops])

    def _read_window(self, index: int) -> NDArray[Any]:
        scene_index, top, left = self.windows[index].tolist()
        return np.asarray(self.scenes[scene_index][top : top + self.size, left : left + self.size])


@dataclass(frozen=True)
class SubsampledTileReader(TileReader):
    """Reads label tiles at `output_size`. Each output takes the label of its center pixel."""

    output_size: int

    def __call__(self, indices: Ints) -> NDArray[Any]:
        centers = ((np.arange(self.output_size) + 0.5) * self.size / self.output_size).astype(int)
        return super().__call__(indices).take(centers, 1).take(centers, 2)


class BoxTileReader(TileReader):
    """Reads the boxes that intersect each tile, as a [tiles, boxes, 5] array.

    A box is its corners, as fractions of the tile's side, and its class. Padding has the class
    `IGNORE`. Boxes are not clipped here, because `Kind.move` clips them.
    """

    def __call__(self, indices: Ints) -> NDArray[Any]:
        tile_boxes = [self._read_window(index) for index in indices]
        tiles = np.zeros((len(tile_boxes), max(1, *map(len, tile_boxes)), 5), np.float32)
        tiles[..., 4] = IGNORE
        for tile, boxes in zip(tiles, tile_boxes, strict=True):
            tile[: len(boxes)] = boxes
        return tiles

    def get_nonempty_mask(self) -> NDArray[np.bool_]:
        """Return whether each tile contains the center of an object."""
        has_object = []
        for boxes in map(self._read_window, range(len(self.windows))):
            is_center_inside = (np.abs(boxes[:, :2] + boxes[:, 2:4] - 1) < 1).all(1)
            has_object.append((is_center_inside & (boxes[:, 4] != IGNORE)).any())
        return np.array(has_object)

    def _read_window(self, index: int) -> NDArray[Any]:
        scene_index, top, left = self.windows[index].tolist()
        boxes = self.scenes[scene_index]
        corners = (boxes[:, :4] - [left, top, left, top]) / self.size
        classes = np.where(boxes[:, 5] == REGULAR, boxes[:, 4], IGNORE)
        intersects_tile = compute_intersection_areas(corners, np.array([[0, 0, 1, 1]]))[:, 0] > 0
        return np.column_stack([corners, classes]).compress(intersects_tile, axis=0)
