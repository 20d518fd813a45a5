"""Open raster files and resample them to a common pixel grid."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rasterio.transform import Affine, array_bounds
from rasterio.vrt import WarpedVRT
from rasterio.warp import transform_bounds

from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.readers.rasters import GDAL_DRIVERS, open_dataset, wrap_decode_errors

Window = tuple[slice, slice]  # rows and columns
Dataset = Any  # a rasterio dataset, which has no type stubs

_DRIVERS = {**GDAL_DRIVERS, ".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}


class RasterGrid(NamedTuple):
    """A pixel grid with its affine transform and CRS."""

    shape: tuple[int, int]
    transform: Any
    crs: Any

    @staticmethod
    def from_raster(raster: Any) -> "RasterGrid":
        return RasterGrid(raster.shape, raster.transform or Affine.identity(), raster.crs)

    @property
    def bounds(self) -> tuple[float, ...]:
        """The extent as (west, south, east, north), in the units of the CRS."""
        west, south, east, north = array_bounds(*self.shape, self.transform)
        return min(west, east), min(south, north), max(west, east), max(south, north)

    def matches(self, other: "RasterGrid") -> bool:
        """Return whether the grids agree within 0.01 pixels, or in shape if one has no CRS."""
        if self.shape != other.shape or not (self.crs and other.crs):
            return self.shape == other.shape
        relative = ~self.transform @ other.transform
        offsets = [np.subtract(relative @ corner, corner) for corner in ((0, 0), self.shape[::-1])]
        return bool(self.crs == other.crs and np.abs(offsets).max() < 0.01)


def open_raster_file(file: Path, stack: ExitStack) -> Dataset:
    """Open a raster and register it with `stack`. `file` may be an ENVI header."""
    if not file.is_file():
        raise GeoshiftError(f"{file} {'is a directory' if file.is_dir() else 'does not exist'}.")
    if file.suffix.lower() == ".hdr":
        suffixes = "", ".img", ".dat", ".bsq", ".bil", ".bip", ".raw", ".bin"
        candidates = (
            file.with_name(file.stem + variant)
            for suffix in suffixes
            for variant in (suffix, suffix.upper())
        )
        if (data_file := next(filter(Path.is_file, candidates), None)) is None:
            raise GeoshiftError(f"{file} is an ENVI header, but its data file is missing.")
        file = data_file
    with wrap_decode_errors(file):
        return stack.enter_context(open_dataset(file, _DRIVERS.get(file.suffix.lower(), "ENVI")))


def warp_to_grid(
    dataset: Dataset, grid: RasterGrid, scene_name: object, stack: ExitStack
) -> Dataset:
    """Return `dataset` if it is on `grid`, otherwise a nearest-neighbor resampled view.

    Pixels of the view that `dataset` does not cover are NaN.
    """
    if grid.matches(dataset_grid := RasterGrid.from_raster(dataset)):
        return dataset
    if not (dataset_grid.crs and grid.crs):
        raise GeoshiftError(
            f"{dataset.name} is {dataset_grid.shape[1]} x {dataset_grid.shape[0]} pixels, and "
            f"{scene_name} is {grid.shape[1]} x {grid.shape[0]}. Without a CRS on both, they must "
            "be equal."
        )
    bounds = transform_bounds(dataset_grid.crs, grid.crs, *dataset_grid.bounds)
    check_overlap(dataset.name, bounds, grid, scene_name)
    (height, width), georeference = grid.shape, {"crs": grid.crs, "transform": grid.transform}
    warped = WarpedVRT(
        dataset, height=height, width=width, dtype="float32", nodata=np.nan, **georeference
    )
    return stack.enter_context(warped)


def bounds_overlap(first: tuple[float, ...], second: tuple[float, ...]) -> bool:
    return all(
        first[axis] <= second[axis + 2] and second[axis] <= first[axis + 2] for axis in (0, 1)
    )


def check_overlap(
    name: object, bounds: tuple[float, ...], grid: RasterGrid, scene_name: object
) -> None:
    """Raise `GeoshiftError` if `bounds`, in the CRS of `grid`, do not overlap `grid`."""
    if not bounds_overlap(bounds, grid.bounds):
        file_extent, scene_extent = (
            f"x {extent[0]:.7g} to {extent[2]:.7g} and y {extent[1]:.7g} to {extent[3]:.7g}"
            for extent in (bounds, grid.bounds)
        )
        raise GeoshiftError(
            f"{name} misses the image {scene_name}: in the image's CRS it covers {file_extent}, "
            f"and the image {scene_extent}. Check its CRS, and that x and y are not swapped."
        )


def to_rasterio_window(window: Window) -> tuple[tuple[int, int], ...]:
    """Convert slices to rasterio's `((row_start, row_stop), (column_start, column_stop))`."""
    return tuple((span.start, span.stop) for span in window)


def read_window(dataset: Dataset, indexes: int | list[int], window: Window) -> Any:
    with wrap_decode_errors(Path(dataset.name)):
        return dataset.read(indexes, window=to_rasterio_window(window))
