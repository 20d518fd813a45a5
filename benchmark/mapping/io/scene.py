"""Read a scene window by window, masking no-data, zero fill and user-defined masks."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import groupby, pairwise, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rasterio.enums import ColorInterp, MaskFlags
from scipy.ndimage import maximum_filter, minimum_filter

from geoshift.benchmark.mapping.io.bands import find_band_files
from geoshift.benchmark.mapping.io.grids import (
    Dataset,
    RasterGrid,
    Window,
    open_raster_file,
    read_window,
    to_rasterio_window,
    warp_to_grid,
)
from geoshift.tasks.config.bands import MAX_BANDS
from geoshift.tasks.core.errors import GeoshiftError

MAX_WINDOW_VALUES = 2**22
EDGE_WIDTH = 2  # width in pixels of the border that resampling may have mixed with no-data
HALO_WIDTH = EDGE_WIDTH + 2  # the 3 x 3 filters that detect zero fill need two more pixels
# Band statistics are estimated from a grid of square windows (probes) of this size.
PROBES_PER_SIDE, PROBE_SIZE = 6, 48
# Float rasters often mark no-data with an extreme value without declaring it.
NODATA_MAGNITUDE = 1e30

Mask = NDArray[np.bool_]


class Band(NamedTuple):
    """One band of a scene, with its 1-based `number` in `dataset`."""

    name: str
    dataset: Dataset
    number: int
    scale: float
    offset: float
    zero_is_fill: bool = False  # zero is far outside the band's value range
    empty: bool = False


class WindowData(NamedTuple):
    """The scaled pixels of a window, with masks of valid pixels and of pixels near no-data."""

    window: Window
    pixels: NDArray[np.float32]  # [bands, rows, columns]
    valid: Mask
    edge: Mask


@dataclass(frozen=True)
class Scene:
    """A multiband image on one grid, read lazily from one or more files."""

    path: Path
    grid: RasterGrid
    bands: list[Band]
    mask_readers: list[Callable[[Window], Mask]]  # each returns True for excluded pixels
    notes: list[str]
    files: set[Path]

    @property
    def band_names(self) -> list[str]:
        return [band.name for band in self.bands]

    def select_bands(self, indices: Sequence[int]) -> "Scene":
        return replace(self, bands=[self.bands[index] for index in indices])

    def get_windows(self) -> list[Window]:
        """Split the scene into windows of bounded size.

        With its halo, each window ends on a block boundary of the file.
        """
        height, width = self.grid.shape
        block_height, block_width = self.bands[0].dataset.block_shapes[0]
        max_pixels = MAX_WINDOW_VALUES // max(len(self.bands), 8)
        block_height = min(block_height, 512) * -(-16 // block_height)
        columns = max(
            max_pixels // block_height // block_width * block_width or max_pixels // block_height,
            16,
        )
        rows = max(max_pixels // min(columns, width) // block_height, 1) * block_height
        axis_slices = (
            [
                slice(*bounds)
                for bounds in pairwise(
                    [0, *range(step - HALO_WIDTH, length - HALO_WIDTH, step), length]
                )
            ]
            for step, length in ((rows, height), (columns, width))
        )
        return list(product(*axis_slices))

    def read(self, window: Window) -> WindowData:
        """Read `window`, with a halo for detecting fill and no-data edges."""
        rows, columns = (
            slice(max(span.start - HALO_WIDTH, 0), min(span.stop + HALO_WIDTH, length))
            for span, length in zip(window, self.grid.shape, strict=True)
        )
        pixels, missing = self._decode((rows, columns))
        inner = tuple(
            slice(span.start - padded.start, span.stop - padded.start)
            for span, padded in zip(window, (rows, columns), strict=True)
        )
        edge = maximum_filter(missing, 2 * EDGE_WIDTH + 1) if missing.any() else missing
        valid = ~missing[inner]
        for read_mask in self.mask_readers:
            valid &= ~read_mask(window)
        return WindowData(window, pixels[:, inner[0], inner[1]], valid, edge[inner])

    def _decode(self, window: Window) -> tuple[NDArray[np.float32], Mask]:
        """Return the scaled pixels [bands, rows, columns] and the no-data mask [rows, columns]."""
        shape = [span.stop - span.start for span in window]
        pixels = np.empty((len(self.bands), *shape), np.float32)
        missing, all_zero = np.zeros(shape, bool), np.ones(shape, bool)
        all_nodata, has_8bit_nodata = np.ones(shape, bool), False
        for band, raw, values in zip(
            self.bands, _read_raw_bands(self.bands, window), pixels, strict=True
        ):
            zero = raw == 0
            all_zero &= zero
            if band.zero_is_fill:
                missing |= zero
            if raw.itemsize == 1 and band.dataset.nodata is not None:
                # In 8-bit data, a single band at the no-data value is only dark or saturated.
                all_nodata, has_8bit_nodata = all_nodata & _get_nodata_mask(raw, band), True
            elif raw.dtype.kind == "f" or band.dataset.nodata is not None:
                missing |= _get_nodata_mask(raw, band)
            with np.errstate(over="ignore", invalid="ignore"):
                is_unscaled = (band.scale, band.offset) == (1, 0)
                values[:] = raw if is_unscaled else raw * band.scale + band.offset
        # Zero regions smaller than 3 x 3 pixels are shadows, not fill.
        if all_zero.any():
            missing |= maximum_filter(minimum_filter(all_zero, 3), 3)
        return pixels, missing | all_nodata if has_8bit_nodata else missing


def _read_raw_bands(bands: list[Band], window: Window) -> Iterator[NDArray[Any]]:
    for dataset, dataset_bands in groupby(bands, lambda band: band.dataset):
        yield from read_window(dataset, [band.number for band in dataset_bands], window)


def _get_nodata_mask(raw: NDArray[Any], band: Band) -> Mask:
    is_nodata = raw == band.dataset.nodata if band.dataset.nodata is not None else False
    if raw.dtype.kind == "f":
        return np.asarray(is_nodata | ~(np.abs(raw) < NODATA_MAGNITUDE))
    return np.broadcast_to(is_nodata, raw.shape)


def open_scene(path: Path, stack: ExitStack) -> Scene:
    """Open a raster file, or a directory with one file per band."""
    files, ignored_files = find_band_files(path) if path.is_dir() else ({"": path}, [])
    datasets = {name: open_raster_file(file, stack) for name, file in files.items()}
    if sum(dataset.count for dataset in datasets.values()) > MAX_BANDS:
        raise GeoshiftError(f"{path} has over {MAX_BANDS:,} bands, which is the limit.")
    grids = [RasterGrid.from_raster(dataset) for dataset in datasets.values()]
    shape_counts = Counter(candidate.shape for candidate in grids)
    grid = max(grids, key=lambda candidate: (shape_counts[candidate.shape], candidate.shape))
    notes = []
    if ignored_files:
        notes.append(
            f"{', '.join(file.name for file in ignored_files)} in {path.name}: not read as a band."
        )

    bands, mask_readers = [], []
    for name, dataset in datasets.items():
        if dataset.count > 1 and len(datasets) > 1:
            raise GeoshiftError(
                f"{dataset.name} has {dataset.count} bands. A scene directory must contain one "
                "file for each band. To read one of several scenes, pass its file."
            )
        if dataset.colorinterp[0] == ColorInterp.palette:
            raise GeoshiftError(f"{dataset.name} contains palette indices, not measurements.")
        if (warped := warp_to_grid(dataset, grid, path, stack)) is not dataset:
            notes.append(f"{name} of {path.name} was resampled to the grid of the other bands.")
        elif dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]:
            mask_readers.append(_build_dataset_mask_reader(dataset))
        names = [name] if name and dataset.count == 1 else _get_band_names(dataset)
        columns = zip(names, dataset.indexes, dataset.scales, dataset.offsets, strict=True)
        bands += [
            Band(name=band_name, dataset=warped, number=number, scale=scale, offset=offset)
            for band_name, number, scale, offset in columns
        ]

    probes = _read_probes(bands, grid.shape)
    last_band, unique_values = bands[-1], np.unique(probes[-1])
    # Writers often tag near infrared as alpha, so the band is used as a mask only if over 90% of
    # its values are 0 or the maximum.
    tagged_as_alpha = last_band.dataset.colorinterp[-1] == ColorInterp.alpha and len(bands) > 1
    if tagged_as_alpha and np.isin(probes[-1], (0, unique_values[-1])).mean() > 0.9:
        mask_readers.append(
            lambda window: read_window(last_band.dataset, last_band.number, window) == 0
        )
        bands, probes = bands[:-1], probes[:-1]
    bands = list(map(_infer_band_flags, bands, probes))
    if all(band.empty for band in bands):  # the probes may have missed the data
        bands = [band._replace(empty=False) for band in bands]
    return Scene(
        path,
        grid,
        bands,
        mask_readers,
        notes,
        {Path(dataset.name) for dataset in datasets.values()},
    )


def _build_dataset_mask_reader(dataset: Dataset) -> Callable[[Window], Mask]:
    return lambda window: dataset.read_masks(1, window=to_rasterio_window(window)) == 0


def _get_band_names(dataset: Dataset) -> list[str]:
    names = [name or "" for name in dataset.descriptions]
    # GDAL's default ENVI band names (`Band 1`, ...) do not identify sensor bands.
    has_default_names = names == [f"Band {number}" for number in dataset.indexes]
    has_unique_names = all(names) and len(set(names)) == len(names) and not has_default_names
    return names if has_unique_names else list(map(str, dataset.indexes))


def _read_probes(bands: list[Band], shape: tuple[int, int]) -> list[NDArray[Any]]:
    """Return the raw values of each band in a regular grid of small windows."""
    starts = (
        np.unique(np.linspace(0, max(length - PROBE_SIZE, 0), PROBES_PER_SIDE, dtype=int))
        for length in shape
    )
    windows = [
        (slice(top, min(top + PROBE_SIZE, shape[0])), slice(left, min(left + PROBE_SIZE, shape[1])))
        for top, left in product(*starts)
    ]
    window_values = [[raw.ravel() for raw in _read_raw_bands(bands, window)] for window in windows]
    return [np.concatenate(band_values) for band_values in zip(*window_values, strict=True)]


def _infer_band_flags(band: Band, probe: NDArray[Any]) -> Band:
    """Set `band.empty` and `band.zero_is_fill` from the raw values in `probe`."""
    magnitudes = np.abs(probe[(probe != 0) & ~_get_nodata_mask(probe, band)], dtype=float)
    if len(np.unique(magnitudes)) < 16:
        return band._replace(empty=not len(magnitudes))
    low, median = np.percentile(magnitudes, [2, 50])
    return band._replace(zero_is_fill=bool(low > median / 4) and probe.itemsize > 1)


def add_mask_file(
    scene: Scene, file: Path | None, values: Sequence[int], bits: Sequence[int], stack: ExitStack
) -> Scene:
    """Return `scene` with the raster `file` as an additional mask.

    A pixel is excluded if its mask value is in `values` or has one of `bits` set. If both are
    empty, every nonzero mask value excludes the pixel.
    """
    if file is None:
        return scene
    source = open_raster_file(file, stack)
    if source.count != 1:
        raise GeoshiftError(f"{file} has {source.count} bands, but a mask must have one.")
    if not all(0 <= bit < 24 for bit in bits):
        raise GeoshiftError(f"--mask-bit takes the numbers 0 to 23, got {list(bits)}.")
    dataset = warp_to_grid(source, scene.grid, scene.path, stack)
    bit_mask, fill_value = sum({1 << bit for bit in bits}), np.nan_to_num(source.nodata or 0)

    def read_mask(window: Window) -> Mask:
        codes = np.nan_to_num(read_window(dataset, 1, window), nan=fill_value)
        if not (values or bits):
            return np.asarray(codes != 0)
        return np.asarray(np.isin(codes, values) | (codes.astype(np.int64) & bit_mask > 0))

    return replace(scene, mask_readers=[*scene.mask_readers, read_mask])
