"""Conversion of raster and GeoJSON masks to class indices."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geoshift.tasks.core.arrays import IGNORE
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.readers.images import apply_palette
from geoshift.tasks.readers.layers import Layer, check_aligned
from geoshift.tasks.readers.legend import Legend
from geoshift.tasks.readers.rasters import Raster

VECTOR_SUFFIXES = {".geojson"}


def open_mask(raster: Raster, legend: Legend) -> Layer:
    """Return a lazily read layer of class indices.

    A palette raster is decoded by color if `legend` uses colors, and by palette index otherwise.
    """
    if legend.uses_colors:
        raster = apply_palette(raster)

    def read_rows(rows: slice) -> NDArray[Any]:
        if not legend.uses_colors:
            return legend.decode(_read_grayscale(raster, rows), raster.name, raster.nodata)
        colors = _read_channels(raster, rows)
        colors = (colors // 257 if colors.dtype == np.uint16 else colors).astype(np.int32)
        red, green, blue = np.moveaxis(np.broadcast_to(colors, (*colors.shape[:2], 3)), -1, 0)
        return legend.decode(red << 16 | green << 8 | blue, raster.name, None)

    return Layer(raster.name, raster.shape, read_rows)


def merge_masks(rasters: Mapping[int, Raster]) -> Layer:
    """Merge binary masks, keyed by class index. Pixels that are zero in all masks get IGNORE."""
    reference = next(iter(rasters.values()))
    check_aligned(list(rasters.values()))

    def read_rows(rows: slice) -> NDArray[Any]:
        labels = np.full((rows.stop - rows.start, reference.shape[1]), IGNORE, np.int16)
        for label, raster in rasters.items():
            values = _read_grayscale(apply_palette(raster), rows)
            if (invalid_values := values[~np.isin(values, (0, 1, 255))]).size:
                raise GeoshiftError(
                    f"{raster.name} holds the value {invalid_values[0]}. Use 0, and 1 or 255."
                )
            if (conflicting_labels := labels[(values > 0) & (labels != IGNORE)]).size:
                raise GeoshiftError(
                    f"{raster.name} and {rasters[conflicting_labels[0]].name} mark one pixel."
                )
            labels[values > 0] = label
        return labels

    return Layer(reference.name, reference.shape, read_rows)


def read_geojson(file: Path) -> tuple[list[Any], str]:
    """Return the features and the CRS, which must be an OGC or EPSG identifier and not a URL."""
    content = json.loads(file.read_bytes())
    crs = content["crs"]["properties"]["name"] if content.get("crs") else "OGC:CRS84"
    if not crs.upper().startswith(("URN:OGC:", "EPSG:", "OGC:")):
        raise ValueError(f"its CRS is '{crs}'")
    return content["features"], crs


def rasterize_geojson(file: Path, image: Layer) -> Raster:
    """Return a mask on the pixel grid of `image`: 1 inside the polygons of `file`, 0 outside."""
    from rasterio.features import rasterize
    from rasterio.warp import transform_geom

    if image.crs is None:
        raise GeoshiftError(
            f"{image.name} is not georeferenced, so {file} cannot be rasterized onto it."
        )
    try:
        features, crs = read_geojson(file)
        geometries = [feature["geometry"] for feature in features if feature["geometry"]]
        mask = np.zeros(image.shape, np.uint8)
        if geometries:
            geometries = transform_geom(crs, image.crs, geometries)
            rasterize(geometries, out=mask, transform=image.transform, skip_invalid=False)
    except Exception as error:  # GDAL raises library-specific exception types
        raise GeoshiftError(f"{file} cannot be read as GeoJSON features ({error!r}).") from None
    return Raster.from_array(file, mask)


def _read_channels(raster: Raster, rows: slice) -> NDArray[Any]:
    """Read the one or three bands of a mask, without alpha."""
    band_count = raster.count - 1 if raster.alpha else raster.count
    values = raster.read(rows)[..., :band_count]
    if values.shape[-1] not in (1, 3):
        raise GeoshiftError(f"{raster.name} has {values.shape[-1]} bands. A mask has 1 or 3.")
    return values


def _read_grayscale(raster: Raster, rows: slice) -> NDArray[Any]:
    values = _read_channels(raster, rows)
    if values.shape[-1] > 1 and (values != values[..., :1]).any():
        raise GeoshiftError(
            f'{raster.name} is in colour. Give the domain\'s `classes` as colours, like "#0000ff".'
        )
    return values[..., 0]
