"""The reader of a single image cube, whose samples are pixels with their surrounding patches."""

import hashlib
from pathlib import Path

import numpy as np

from geoshift.tasks.config.bands import get_band_names
from geoshift.tasks.config.domain import CubeDomain
from geoshift.tasks.config.task import Task
from geoshift.tasks.core.arrays import IGNORE, Ints
from geoshift.tasks.core.errors import GeoshiftError, MissingDataError
from geoshift.tasks.core.hashing import compute_digest
from geoshift.tasks.core.patterns import expand_patterns
from geoshift.tasks.readers.base import AppendArray, Samples
from geoshift.tasks.readers.images import open_image
from geoshift.tasks.readers.layers import Pixels
from geoshift.tasks.readers.legend import Legend
from geoshift.tasks.readers.listing import SINGLE_SCENE_NAME, FileIndex
from geoshift.tasks.readers.masks import open_mask
from geoshift.tasks.readers.rasters import Raster, open_raster
from geoshift.tasks.readers.sensor import simulate_sensor
from geoshift.tasks.readers.splits import (
    NO_SPLIT,
    compute_northern_mask,
    exclude_split_borders,
    find_nearest_labeled,
    split_blocks,
    split_polygons,
)

MAX_VALUES = 2**31  # a cube is loaded into memory in full


class CubeReader:
    """Reads one scene and its label map, and splits the scene spatially."""

    def __init__(
        self, task: Task, domain: CubeDomain, legend: Legend, data_root: Path | None
    ) -> None:
        self.task, self.domain, self.legend = task, domain, legend
        self.image_files = find_cube_files(domain, data_root)
        self.label_file = domain.find_existing_path(domain.labels, data_root)
        headers = [
            header
            for file in self.image_files
            for header in file.parent.iterdir()
            if header.suffix.lower() == ".hdr" and header.name.startswith(file.stem)
        ]
        self.files = [*self.image_files, self.label_file, *headers]

    def read(
        self, size: int | None, append_pixels: AppendArray, append_labels: AppendArray
    ) -> Samples:
        from scipy.ndimage import maximum_filter

        task, domain = self.task, self.domain
        assert task.patch is not None
        cube, classes = self._load_arrays()
        fingerprint = compute_digest(hashlib.sha256(cube.tobytes()).hexdigest(), classes.tolist())
        if domain.sensor:
            cube = simulate_sensor(cube, domain.sensor)

        groups, splits = self._compute_splits(classes)
        first_column, last_column = domain.columns or (0, classes.shape[1] - 1)
        if not 0 <= first_column <= last_column < classes.shape[1]:
            raise GeoshiftError(
                f"{self.image_files[0]} has columns 0 to {classes.shape[1] - 1}, not "
                f"{first_column} to {last_column}. Correct the domain's `columns`."
            )
        window = np.s_[:, first_column : last_column + 1]
        cube, classes, groups = cube[window], classes[window], groups[window]
        splits = exclude_split_borders(splits[window], task.patch)

        padding = (task.patch // 2,) * 2
        append_pixels(np.pad(cube, (padding, padding, (0, 0)), "symmetric"))
        is_nodata = np.isnan(cube[..., 0])
        self.legend.notes["labelled pixels are no-data"] = int((classes[is_nodata] != IGNORE).sum())
        keep_mask = (splits != NO_SPLIT) & ~is_nodata
        if task.pool == "classes":
            keep_mask &= classes != IGNORE
        corners = np.argwhere(keep_mask)
        return Samples(
            fingerprint=fingerprint,
            names=np.array([f"{row},{column + first_column}" for row, column in corners.tolist()]),
            labels=classes[keep_mask],
            groups=groups[keep_mask],
            splits=splits[keep_mask],
            notes=self.legend.format_notes(),
            corners=corners,
            mixed=maximum_filter(classes >= len(task.classes), task.patch)[keep_mask],
        )

    def _compute_splits(self, classes: Ints) -> tuple[Ints, Ints]:
        """Return the group and the split of each pixel.

        They depend only on the label map, so all acquisitions of one area have the same splits.
        """
        domain, config = self.domain, self.task.split
        groups, splits, parity = split_blocks((len(classes), classes.shape[1]), config)
        if config.by == "polygon" or domain.half:
            # An unlabeled pixel takes the split of the nearest labeled pixel, so that the excluded
            # borders run between the labeled regions.
            nearest, in_domain = find_nearest_labeled(classes), np.ones(classes.shape, bool)
            if domain.half:
                in_domain = compute_northern_mask(classes) == (domain.half == "north")
            if config.by == "polygon":
                polygon_maps = split_polygons(np.where(in_domain, classes, IGNORE), groups, config)
                groups, splits = (array[nearest] for array in polygon_maps)
            splits[~in_domain[nearest]] = NO_SPLIT
        if domain.checkerboard is not None:
            splits[parity != domain.checkerboard] = NO_SPLIT
        return groups, splits

    def _load_arrays(self) -> tuple[Pixels, Ints]:
        """Return the cube [rows, columns, bands] and its class indices [rows, columns]."""
        rasters = open_cube_rasters(self.image_files, self.domain)
        mask = open_mask(open_raster(self.label_file, self.domain.labels_key, 2), self.legend)
        shape = (*rasters[0].shape, sum(raster.count for raster in rasters))
        if shape[:2] != mask.shape:
            band_count = len(get_band_names(self.domain.bands or self.task.bands))
            raise GeoshiftError(
                f"{self.image_files[0]} has the shape {shape}. The label map "
                f"{self.label_file.name} and `bands` require {(*mask.shape, band_count)}: rows, "
                "columns, bands."
            )
        return open_image(rasters, self.task, self.domain).read_all(), mask.read_all().astype(int)


def find_cube_files(domain: CubeDomain, data_root: Path | None) -> list[Path]:
    """Return the file at the domain's `path`, or one file per pattern of its `files`."""
    if not domain.files:
        return [domain.find_existing_path(domain.path, data_root)]
    file_index = FileIndex(domain.find_directory(data_root))
    return [_find_single_file(file_index, pattern) for pattern in expand_patterns(domain.files)]


def open_cube_rasters(files: list[Path], domain: CubeDomain) -> list[Raster]:
    """Open the files of a cube, and check their total size against `MAX_VALUES`."""
    rasters = [open_raster(file, domain.key, 2 if domain.files else 3) for file in files]
    if np.prod(rasters[0].shape) * sum(raster.count for raster in rasters) > MAX_VALUES:
        raise GeoshiftError(f"{files[0]} is over the limit of {MAX_VALUES:,} values.")
    return rasters


def _find_single_file(file_index: FileIndex, pattern: str) -> Path:
    if (file := file_index.find_files(pattern).get(SINGLE_SCENE_NAME)) is None:
        raise MissingDataError(
            f"No file in {file_index.directory} matches '{pattern}'. Restore it."
        )
    return file
