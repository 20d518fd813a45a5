"""Band names, which follow the STAC common names, and the named band sets of task files."""

from collections import Counter
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BeforeValidator

from geoshift.tasks.core.errors import suggest_name

RGB = ["red", "green", "blue"]
MAX_BANDS = 4096
SENTINEL_2 = {
    "B1": "coastal", "B2": "blue", "B3": "green", "B4": "red", "B5": "rededge1", "B6": "rededge2",
    "B7": "rededge3", "B8": "nir", "B8A": "nir08", "B9": "nir09", "B10": "cirrus",
    "B11": "swir16", "B12": "swir22",
}  # fmt: skip
LANDSAT_8 = {
    "B1": "coastal", "B2": "blue", "B3": "green", "B4": "red", "B5": "nir", "B6": "swir16",
    "B7": "swir22", "B8": "pan", "B9": "cirrus", "B10": "lwir11", "B11": "lwir12",
}  # fmt: skip
LANDSAT_TM = {
    "B1": "blue", "B2": "green", "B3": "red", "B4": "nir", "B5": "swir16", "B6": "lwir",
    "B7": "swir22",
}  # fmt: skip
BAND_SETS = {
    "rgb": RGB,
    "irrg": ["nir", "red", "green"],
    "rgbir": [*RGB, "nir"],
    "sentinel-1": ["vv", "vh"],
    "sentinel-2": list(SENTINEL_2.values()),
    "landsat-8": list(LANDSAT_8.values()),
    "landsat-tm": list(LANDSAT_TM.values()),
}


def get_band_names(bands: list[str] | int) -> list[str]:
    """Return `bands` if it is a list, or `band-1` to `band-N` if it is a count N."""
    return [f"band-{n}" for n in range(1, bands + 1)] if isinstance(bands, int) else bands


def build_resampling_matrix(input_count: int, output_count: int) -> NDArray[np.float64]:
    """Return the [input_count, output_count] matrix that resamples a spectrum.

    Each output band is the mean of the input bands over its interval of the spectrum.
    """
    input_edges = np.linspace(0, 1, input_count + 1)[:, None]
    output_edges = np.linspace(0, 1, output_count + 1)
    overlap_ends = np.minimum(input_edges[1:], output_edges[1:])
    overlap_starts = np.maximum(input_edges[:-1], output_edges[:-1])
    return np.asarray(output_count * (overlap_ends - overlap_starts).clip(0))


def _expand_band_set(bands: Any) -> Any:
    if not isinstance(bands, str) or bands.isdecimal():
        return bands
    if bands.lower() not in BAND_SETS:
        raise ValueError(f"'{bands}' is not a named set of bands. {suggest_name(bands, BAND_SETS)}")
    return BAND_SETS[bands.lower()]


def _validate_bands(bands: list[str] | int) -> list[str] | int:
    band_count = bands if isinstance(bands, int) else len(bands)
    if not 1 <= band_count <= MAX_BANDS:
        raise ValueError(f"expected between 1 and {MAX_BANDS} bands, got {band_count}")
    if isinstance(bands, int):
        return bands
    names = [name.lower() for name in bands]  # `Red` must get the pretrained filters of red
    if len(set(names)) < len(names):
        raise ValueError(f"{Counter(names).most_common(1)[0][0]!r} is listed twice")
    return names


# A list of band names, a band count, or a key of `BAND_SETS`.
Bands = Annotated[
    list[str] | int, BeforeValidator(_expand_band_set), AfterValidator(_validate_bands)
]
