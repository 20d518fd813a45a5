"""Conversion of a domain's rasters to the task's bands, scaled and with NaN for no-data."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geoshift.tasks.config.bands import RGB, get_band_names
from geoshift.tasks.config.domain import BaseDomain
from geoshift.tasks.config.task import Task
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.readers.layers import Layer, Pixels, check_aligned
from geoshift.tasks.readers.rasters import Raster

FLOAT16_MAX = np.finfo(np.float16).max  # images are stored in float16


def open_image(rasters: Sequence[Raster], task: Task, domain: BaseDomain) -> Layer:
    """Return a lazily read image with the task's bands.

    Args:
        rasters: Rasters of equal size whose concatenated bands are the domain's `bands`.
    """
    check_aligned(rasters)
    domain_bands = get_band_names(domain.bands or task.bands)
    band_indices = [domain_bands.index(band) for band in task.get_file_bands(domain)]
    rasters = [apply_palette(raster) for raster in rasters]
    # Writers often tag near infrared as alpha, so the tag is used only if the band counts differ.
    use_alpha = sum(raster.count for raster in rasters) != len(domain_bands)
    reference, margin = rasters[0], domain.nodata_margin

    def read_rows(rows: slice) -> Pixels:
        padded_rows = slice(max(rows.start - margin, 0), rows.stop + margin)
        parts = [_read_scaled(raster, padded_rows, domain, use_alpha) for raster in rasters]
        pixels = parts[0][0] if len(parts) == 1 else np.dstack([part for part, _ in parts])
        pixels = _match_band_count(pixels, domain_bands, reference.name)
        if band_indices != list(range(len(domain_bands))):
            pixels = pixels[..., band_indices]
        is_nodata = np.any([mask for _, mask in parts], axis=0)
        if is_nodata.any():
            from scipy.ndimage import maximum_filter

            pixels[maximum_filter(is_nodata, 2 * margin + 1)] = np.nan
        return pixels[rows.start - padded_rows.start : rows.stop - padded_rows.start]

    return Layer(reference.name, reference.shape, read_rows, reference.transform, reference.crs)


def apply_palette(raster: Raster) -> Raster:
    """Convert a palette raster to RGBA, with no-data transparent. Others are returned unchanged."""
    if (palette := raster.palette) is None:
        return raster
    if raster.nodata is not None:
        palette = palette.copy()
        palette[np.arange(len(palette)) == raster.nodata, 3] = 0

    def read_rows(rows: slice) -> NDArray[Any]:
        return np.asarray(palette[raster.read(rows)[..., 0]])

    return replace(raster, read=read_rows, count=4, alpha=True, palette=None, nodata=None)


def get_value_scale(dtype: np.dtype[Any], domain: BaseDomain) -> float:
    """Return the stored value that is scaled to 1.0.

    It is the domain's `scale` if set, the maximum of an 8-bit or 16-bit integer type, or else 1.
    """
    return domain.scale or (np.iinfo(dtype).max if dtype.kind in "iu" and dtype.itemsize < 4 else 1)


def _read_scaled(
    raster: Raster, rows: slice, domain: BaseDomain, use_alpha: bool
) -> tuple[Pixels, NDArray[Any]]:
    """Return the pixels of `rows` divided by the value scale, and their no-data mask."""
    raw = raster.read(rows)
    is_nodata = np.zeros(raw.shape[:2], bool)
    if raster.alpha and use_alpha:
        raw, is_nodata = raw[..., :-1], raw[..., -1] == 0
    if (nodata := raster.nodata if domain.nodata is None else float(domain.nodata)) is not None:
        # All bands must equal `nodata`: a single band at that value is a dark or saturated pixel.
        is_nodata |= np.isnan(raw).any(-1) if np.isnan(nodata) else (raw == nodata).all(-1)
    pixels = raw.astype(np.float32, order="C")
    pixels[is_nodata] = 0
    pixels /= np.float32(get_value_scale(raw.dtype, domain))
    if not np.abs(pixels).max() <= FLOAT16_MAX:  # the comparison is also false for NaN
        raise GeoshiftError(
            f"{raster.name} holds NaN, infinite or huge values. Declare them as the domain's "
            "`nodata` (such as `nodata: nan`), or set its `scale`."
        )
    return pixels, is_nodata


def _match_band_count(pixels: Pixels, bands: list[str], file_name: str) -> Pixels:
    """Convert between grayscale and RGB if `bands` requires it, and reject other mismatches."""
    band_count = pixels.shape[-1]
    if band_count == 1 and sorted(bands) == sorted(RGB):
        return pixels.repeat(3, axis=-1)
    if band_count == 3 and len(bands) == 1 and (pixels == pixels[..., :1]).all():
        return pixels[..., :1].copy()
    if band_count != len(bands):
        raise GeoshiftError(
            f"{file_name} has {band_count} bands, and the task file declares {len(bands)}. List "
            "the file's bands, in their order, as the domain's `bands`."
        )
    return pixels
