"""Two synthetic scenes of the same fields, with raster and vector labels."""

from contextlib import ExitStack
from types import SimpleNamespace

import geopandas
import numpy as np
import rasterio
import shapely
from dense_tasks import save_raster
from rasterio.transform import from_origin

from geoshift.benchmark.mapping.datasets.scene_pair import open_scenes, read_scene_pair
from geoshift.benchmark.mapping.request import MappingRequest
from geoshift.benchmark.runtime.console import ConsoleReporter

CRS, FIELD_SIZE, SHAPE = "EPSG:32633", 10, (60, 80)
SOURCE_TRANSFORM = from_origin(500_000, 5_000_000, 30, 30)
TARGET_TRANSFORM = from_origin(510_000, 5_020_000, 30, 30)
CLASS_NAMES = ["crop", "forest", "water"]
SPECTRA = np.array([[9, 12, 11, 16], [8, 9, 8, 20], [10, 9, 7, 6]]) * 1000
GROUND_TRUTH = (np.indices((6, 8)).sum(0) % 3).repeat(FIELD_SIZE, 0).repeat(FIELD_SIZE, 1)
FAST_SETTINGS = {"track.iterations": 40}


def generate_pixels(seed, gain=1.0, offset=0):
    noise = np.random.default_rng(seed).normal(0, 300, (*SHAPE, 4))
    return (gain * (SPECTRA[GROUND_TRUTH] + noise) + offset).astype(np.uint16)


def write_scene(file, array, transform=SOURCE_TRANSFORM, **profile):
    return save_raster(file, array, crs=CRS, transform=transform, **profile)


def build_label_polygons():
    """Return a labeled square at the center of each field."""
    corners = [
        (row, column) for row in range(0, 60, FIELD_SIZE) for column in range(0, 80, FIELD_SIZE)
    ]
    shapes = [
        shapely.box(
            *SOURCE_TRANSFORM @ (column + 3, row + 7), *SOURCE_TRANSFORM @ (column + 7, row + 3)
        )
        for row, column in corners
    ]
    return geopandas.GeoDataFrame(
        {"class": [CLASS_NAMES[GROUND_TRUTH[corner]] for corner in corners]},
        geometry=shapes,
        crs=CRS,
    )


def write_scene_files(directory):
    """Write the rasters and the label polygons, and return their paths."""
    build_label_polygons().to_file(directory / "fields.gpkg")
    return SimpleNamespace(**vars(write_raster_files(directory)), labels=directory / "fields.gpkg")


def write_raster_files(directory):
    """Write the source, the target and the label raster, and return their paths."""
    center_mask = np.isin(np.indices(SHAPE) % FIELD_SIZE, range(3, 7)).all(0)
    return SimpleNamespace(
        directory=directory,
        source=write_scene(directory / "source.tif", generate_pixels(0)),
        target=write_scene(
            directory / "target.tif", generate_pixels(1, 1.4, 3000), TARGET_TRANSFORM
        ),
        raster=write_scene(
            directory / "labels.tif", np.where(center_mask, GROUND_TRUTH + 1, 0).astype(np.uint8)
        ),
    )


def load_scene_pair(files, **options):
    """Return the scene pair that `adapt` would train on, and its notes as one string."""
    paths = {key: getattr(files, key) for key in ("source", "labels", "target")}
    request, reporter = MappingRequest(**paths | options), ConsoleReporter(quiet=True)
    with ExitStack() as stack:
        pair = read_scene_pair(request, *open_scenes(request, stack, reporter), stack, reporter)
    return pair, " ".join(reporter.notes)


def list_training_samples(pair):
    return [column.tolist() for column in pair.labeled]


def read_bands(file):
    with rasterio.open(file) as raster:
        return raster.read()
