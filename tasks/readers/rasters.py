"""A common interface to the supported image and array file formats."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from geoshift.tasks.core.errors import GeoshiftError

PILLOW_SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".png", ".webp"}
# The driver is never detected from the content, which could refer to other files or to a host.
GDAL_DRIVERS = {".tif": "GTiff", ".tiff": "GTiff", ".jp2": "JP2OpenJPEG"}
IMAGE_SUFFIXES = PILLOW_SUFFIXES | set(GDAL_DRIVERS)
ARRAY_SUFFIXES = {".mat", ".npy", ".npz"}
PHOENIX_SUFFIXES = {f".{number:03}" for number in range(100)}
MAX_PIXELS = 8192 * 8192  # for images that are decoded in full
MAX_SIDE = 200_000  # for images that are read in strips


@dataclass(frozen=True)
class Raster:
    """The unscaled pixels of one file, with metadata named as in rasterio."""

    name: str
    shape: tuple[int, int]
    count: int  # the number of bands
    read: Callable[[slice], NDArray[Any]]  # reads a range of rows as [rows, columns, count]
    nodata: float | None = None
    alpha: bool = False  # whether the last band is tagged as opacity
    palette: NDArray[np.uint8] | None = None  # [indices, 3 or 4]
    transform: Any = None  # set with `crs` if the file is georeferenced
    crs: Any = None

    @staticmethod
    def from_array(name: object, array: NDArray[Any], **metadata: Any) -> "Raster":
        """Wrap an array of shape [rows, columns] or [rows, columns, bands]."""
        array = np.atleast_3d(array)
        height, width, band_count = array.shape
        return Raster(str(name), (height, width), band_count, array.__getitem__, **metadata)


def open_raster(file: Path, key: str | None = None, ndim: int = 3) -> Raster:
    """Open `file` according to its suffix. `key` and `ndim` select a MAT or NumPy file's array."""
    suffix = file.suffix.lower()
    if suffix in ARRAY_SUFFIXES:
        return Raster.from_array(file, load_array(file, key, ndim))
    with wrap_decode_errors(file):
        if suffix in PILLOW_SUFFIXES:
            return _open_with_pillow(file)
        if suffix in PHOENIX_SUFFIXES:
            return _open_phoenix(file)
        return _open_with_gdal(file, GDAL_DRIVERS.get(suffix, "ENVI"))


def load_array(file: Path, key: str | None, ndim: int) -> NDArray[Any]:
    """Load the array named `key` or, if `key` is None, the only numeric array with `ndim` axes."""
    try:
        variables = _load_variables(file)
    except Exception as error:  # the parsers raise library-specific exception types
        raise GeoshiftError(
            f"{file} cannot be read as a .npy, .npz or .mat file ({error}). Replace the file."
        ) from None
    arrays = {
        name: value
        for name, value in variables.items()
        if isinstance(value, np.ndarray) and value.ndim == ndim and value.dtype.kind in "biuf"
    }
    names = [name for name in arrays if key in (None, name)]
    if len(names) != 1:
        raise GeoshiftError(
            f"{file} must hold one numeric array with {ndim} axes{f' named {key}' if key else ''}, "
            f"and holds {sorted(arrays) or 'none'}. Choose one with `key` or `labels_key`."
        )
    return arrays[names[0]]


def _load_variables(file: Path) -> dict[str, Any]:
    if file.suffix.lower() == ".mat":
        from pymatreader import read_mat  # deferred, because it imports scipy and h5py

        return dict(read_mat(file))
    loaded = np.load(file)
    return {file.stem: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)


@contextmanager
def wrap_decode_errors(file: Path) -> Iterator[None]:
    """Convert the exceptions of image decoders to a `GeoshiftError` that names `file`."""
    try:
        yield
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = error.__cause__ or error
        raise GeoshiftError(
            f"{file} cannot be read as an image ({cause}). Replace or remove the file."
        ) from None


def _open_with_pillow(file: Path) -> Raster:
    with Image.open(file) as stored_image:
        if stored_image.width * stored_image.height > MAX_PIXELS:
            raise ValueError(f"it is over {MAX_PIXELS:,} pixels, which only a TIFF may be")
        if stored_image.format == "PNG" and ";16" in str(stored_image.tile[0][3]):
            return _open_with_gdal(file, "PNG")  # Pillow truncates 16-bit color to the high byte
        image = ImageOps.exif_transpose(stored_image)
    if image.mode == "P":
        # Converting an image of all 256 indices yields the palette, including its transparency.
        palette_image = image.resize((256, 1))
        palette_image.putdata(range(256))
        palette = np.asarray(palette_image.convert("RGBA"))[0]
        return Raster.from_array(file, np.asarray(image), palette=palette)
    if not image.mode.startswith(("I", "F", "L", "RGB")):
        image = image.convert("L" if image.mode == "1" else "RGB")
    return Raster.from_array(file, np.asarray(image), alpha=image.mode in ("LA", "RGBA"))


def _open_phoenix(file: Path) -> Raster:
    """Read the magnitudes of an MSTAR chip: a text header, big-endian magnitudes, then phases."""
    content = file.read_bytes()
    header = dict(re.findall(rb"(\w+)= *(\d+)", content.partition(b"[EndofPhoenixHeader]")[0]))
    keys = b"PhoenixHeaderLength", b"NumberOfRows", b"NumberOfColumns"
    if not header.keys() >= set(keys):
        raise ValueError("it has no Phoenix header")
    offset, height, width = (int(header[key]) for key in keys)
    offset += int(header.get(b"native_header_length", 0))
    magnitudes = np.frombuffer(content, ">f4", height * width, offset)
    return Raster.from_array(file, magnitudes.reshape(height, width).astype(np.float32))


@contextmanager
def open_dataset(file: Path, driver: str) -> Iterator[Any]:
    """Open a rasterio dataset. Raise `ValueError` if it is too large, complex or truncated."""
    import rasterio  # deferred, because it is slow to import and most scene datasets are JPEG

    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    with rasterio.open(file.resolve(), driver=driver) as dataset:
        if max(dataset.shape) > MAX_SIDE:
            raise ValueError(f"a side is over the limit of {MAX_SIDE:,} pixels")
        if "complex" in dataset.dtypes[0]:
            raise ValueError("its values are complex; save their magnitude")
        if driver == "ENVI":  # GDAL reads the missing part of a truncated file as zeros
            value_count = dataset.count * dataset.width * dataset.height
            byte_count = value_count * np.dtype(dataset.dtypes[0]).itemsize
            header_offset = int(dataset.tags(ns="ENVI").get("header_offset", 0))
            if file.stat().st_size < byte_count + header_offset:
                raise ValueError("it is shorter than its header says")
        yield dataset


def _open_with_gdal(file: Path, driver: str) -> Raster:
    from rasterio.enums import ColorInterp

    def read_rows(rows: slice) -> NDArray[Any]:
        # The file is reopened for each strip, so GDAL's block cache does not grow with the scene.
        with wrap_decode_errors(file), open_dataset(file, driver) as dataset:
            window = rows.indices(dataset.height)[:2], (0, dataset.width)
            return np.asarray(np.moveaxis(dataset.read(window=window), 0, -1))

    with open_dataset(file, driver) as dataset:
        has_palette = dataset.colorinterp[0] == ColorInterp.palette
        return Raster(
            str(file),
            dataset.shape,
            dataset.count,
            read_rows,
            nodata=dataset.nodata,
            alpha=dataset.colorinterp[-1] == ColorInterp.alpha,
            palette=np.array(list(dataset.colormap(1).values()), np.uint8) if has_palette else None,
            transform=dataset.transform,
            crs=dataset.crs,
        )
