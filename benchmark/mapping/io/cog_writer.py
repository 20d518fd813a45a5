"""Write cloud-optimized GeoTIFFs (COGs) window by window."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np
import rasterio
import rasterio.shutil
from numpy.typing import NDArray
from PIL import ImageColor

from geoshift.benchmark.mapping.io.grids import Dataset, RasterGrid, Window, to_rasterio_window
from geoshift.benchmark.mapping.io.legend import LegendEntry
from geoshift.benchmark.mapping.io.output_transaction import (
    TIFF_SUFFIXES,
    OutputTransaction,
    check_suffix,
)
from geoshift.benchmark.mapping.io.summary import MapSummary
from geoshift.benchmark.mapping.io.thumbnails import Thumbnail
from geoshift.tasks.core.arrays import IGNORE, Ints


def get_sidecar_path(output_path: Path) -> Path:
    return output_path.with_name(f"{output_path.name}.aux.xml")


def reserve_map_paths(output_path: Path, outputs: OutputTransaction) -> None:
    """Stage the map and its sidecar file, so that an invalid `output_path` fails early."""
    check_suffix(output_path, TIFF_SUFFIXES, "a GeoTIFF")
    outputs.stage(output_path)
    outputs.stage(get_sidecar_path(output_path))


def build_palette(legend: Sequence[LegendEntry]) -> Ints:
    """Return the RGB colors of `legend` with shape [classes, 3]."""
    return np.array([ImageColor.getrgb(entry.colour) for entry in legend], int).reshape(-1, 3)


@contextmanager
def create_cog(file: Path, grid: RasterGrid, **profile: Any) -> Iterator[Dataset]:
    """Yield a writable dataset, and convert it to a COG at `file` on exit.

    The COG driver only supports copying, so windows are written to a tiled GeoTIFF first.
    """
    intermediate, (height, width) = file.with_name("plain.tif"), grid.shape
    georeference = {"height": height, "width": width, "crs": grid.crs, "transform": grid.transform}
    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    with rasterio.open(
        intermediate, "w", driver="GTiff", tiled=True, **georeference, **profile
    ) as dataset:
        yield dataset
    options = {"compress": "deflate", "level": 1, "bigtiff": "if_safer", "num_threads": "all_cpus"}
    rasterio.shutil.copy(intermediate, file, driver="COG", resampling="nearest", **options)
    intermediate.unlink()


WindowWriter = Callable[[Window, Ints, NDArray[Any], NDArray[Any]], None]


@contextmanager
def create_class_map(
    output_path: Path,
    grid: RasterGrid,
    legend: Sequence[LegendEntry],
    outputs: OutputTransaction,
    summary: MapSummary,
) -> Iterator[WindowWriter]:
    """Yield a function that writes one window of a class and confidence map.

    The function takes the window and three arrays of shape [rows, columns]: class indices or
    IGNORE, confidence in [0, 1], and the mask of novel pixels. It also updates `summary`.
    """
    dtype = np.uint8 if max(entry.value for entry in legend) < 255 else np.uint16
    nodata = np.iinfo(dtype).max
    # IGNORE (-1) indexes the last element, which is `nodata`.
    values = np.array([*(entry.value for entry in legend), nodata], dtype)
    thumbnail = Thumbnail(grid.shape, IGNORE, 3)
    with create_cog(
        outputs.stage(output_path), grid, count=2, dtype=dtype, nodata=nodata
    ) as dataset:
        palette = {entry.value: (*ImageColor.getrgb(entry.colour), 255) for entry in legend}
        dataset.write_colormap(1, palette | {nodata: (0, 0, 0, 0)})
        dataset.update_tags(1, **{f"CLASS_{entry.value}": entry.name for entry in legend})
        dataset.descriptions, dataset.units = ("class", "confidence"), ("", "%")

        def write_window(
            window: Window, labels: Ints, confidence: NDArray[Any], novel_mask: NDArray[Any]
        ) -> None:
            percent = np.where(
                labels == IGNORE, dtype(nodata), (100 * confidence + 0.5).astype(dtype)
            )
            dataset.write(np.stack([values[labels], percent]), window=to_rasterio_window(window))
            summary.add(labels, confidence, novel_mask)
            thumbnail.add(
                window, np.stack([labels, confidence, novel_mask], -1, dtype="f4"), labels != IGNORE
            )

        yield write_window
    summary.thumbnails = summary.thumbnails or list(np.moveaxis(thumbnail.array, -1, 0))
    _write_category_names(outputs.stage(get_sidecar_path(output_path)), legend)


def _write_category_names(file: Path, legend: Sequence[LegendEntry]) -> None:
    """Write the GDAL category names, which GIS legends show and a GeoTIFF cannot store."""
    band = SubElement(root := Element("PAMDataset"), "PAMRasterBand", band="1")
    categories = SubElement(band, "CategoryNames")
    names = {entry.value: entry.name for entry in legend}
    for value in range(max(names) + 1):
        SubElement(categories, "Category").text = names.get(value, "")
    ElementTree(root).write(file, "utf-8")
