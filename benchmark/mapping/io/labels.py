"""Read a raster or vector label file on the grid of a scene."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from rasterio.enums import ColorInterp
from rasterio.features import rasterize
from rasterio.transform import Affine

from geoshift.benchmark.mapping.io import vector_labels
from geoshift.benchmark.mapping.io.grids import (
    Dataset,
    Window,
    open_raster_file,
    read_window,
    warp_to_grid,
)
from geoshift.benchmark.mapping.io.legend import (
    MAX_VALUE,
    LegendEntry,
    build_legend_entry,
    format_hex_color,
    normalize_label,
)
from geoshift.benchmark.mapping.io.scene import Scene
from geoshift.tasks.core.arrays import IGNORE, Ints
from geoshift.tasks.core.errors import GeoshiftError

MAX_CLASSES = 254


class LabelLayer(NamedTuple):
    """A label file whose classes are identified by integer codes.

    Attributes:
        read: Returns the code or IGNORE for each pixel of a window, or None if the window has no
            label.
        get_name: Returns the class name of a code.
        get_legend_entry: Takes a legend index and a code, and returns the entry that the file
            defines, if any.
        polygon_counts: Number of geometries per code, or None for a raster.
        notes: Messages for the user about how the file was read.
    """

    file: Path
    read: Callable[[Window], Ints | None]
    get_name: Callable[[int], str]
    get_legend_entry: Callable[[int, int], LegendEntry | None]
    polygon_counts: Counter[int] | None
    notes: list[str]


def open_labels(
    file: Path,
    options: vector_labels.VectorOptions,
    scene: Scene,
    legend: Sequence[LegendEntry],
    stack: ExitStack,
) -> LabelLayer:
    """Open `file` as vector or raster labels, according to its suffix."""
    if not file.is_file():
        raise GeoshiftError(f"The label file {file} does not exist.")
    if file.suffix.lower() in vector_labels.SUFFIXES:
        return _open_vector_labels(file, options, scene)
    return _open_raster_labels(file, scene, legend, stack)


def _open_raster_labels(
    file: Path, scene: Scene, legend: Sequence[LegendEntry], stack: ExitStack
) -> LabelLayer:
    source = open_raster_file(file, stack)
    if source.count != 1 and source.colorinterp[0] != ColorInterp.palette:
        raise GeoshiftError(
            f"{file} has {source.count} bands. A label raster must have one band of class IDs."
        )
    dataset = warp_to_grid(source, scene.grid, scene.path, stack)
    # If a different no-data value marks the unlabeled pixels, 0 is a valid class.
    zero_inferred = not legend and source.nodata not in (None, 0) and _has_nodata_pixels(source)
    zero_is_class = zero_inferred or any(entry.value == 0 for entry in legend)
    notes = (
        [f"{file.name} marks unlabelled pixels with {source.nodata:g}, so any 0 in it is a class."]
        if zero_inferred
        else []
    )

    def read_codes(window: Window) -> Ints | None:
        values = read_window(dataset, 1, window)
        labeled = (values >= 0 if zero_is_class else values > 0) & (values != dataset.nodata)
        if not labeled.any():
            return None
        class_ids = values[labeled]
        if (
            invalid_values := class_ids[(class_ids > MAX_VALUE) | (class_ids != class_ids.round())]
        ).size:
            raise GeoshiftError(
                f"{file} contains {invalid_values[0]:g}. Class IDs must be integers up to "
                f"{MAX_VALUE:,}."
            )
        result = np.full(values.shape, IGNORE, np.int32)
        result[labeled] = class_ids
        return result

    palette = source.colormap(1) if source.colorinterp[0] == ColorInterp.palette else {}
    envi_names = source.tags(ns="ENVI").get("class_names", "").strip("{}").split(",")
    names = {f"CLASS_{code}": name.strip() for code, name in enumerate(envi_names)} | source.tags(1)

    def get_legend_entry(index: int, code: int) -> LegendEntry:
        color = format_hex_color(palette[code]) if code in palette else None
        return build_legend_entry(index, code, names.get(f"CLASS_{code}"), color)

    return LabelLayer(
        file=file,
        read=read_codes,
        get_name=str,
        get_legend_entry=get_legend_entry,
        polygon_counts=None,
        notes=notes,
    )


def _has_nodata_pixels(dataset: Dataset) -> bool:
    blocks = (dataset.read_masks(1, window=window) for _, window in dataset.block_windows(1))
    return any(not block.all() for block in blocks)


def _open_vector_labels(
    file: Path, options: vector_labels.VectorOptions, scene: Scene
) -> LabelLayer:
    geometries, labels = vector_labels.read_vector_labels(file, options, scene.grid, scene.path)
    spellings = Counter(filter(None, labels))
    if not spellings:
        raise GeoshiftError(
            f"No row of {file} has a class. Fill in the class field, or set --field."
        )
    # The most frequent spelling of a class name becomes its display name.
    display_names = {
        normalize_label(label): label
        for label in sorted(spellings, key=lambda label: (spellings[label], label))
    }
    if len(display_names) > MAX_CLASSES:
        raise GeoshiftError(
            f"{file} has {len(display_names)} classes, over the limit of {MAX_CLASSES}. Check "
            "--field."
        )
    keys = sorted(display_names, key=lambda key: (isinstance(key, str), key))
    codes_by_label = {label: keys.index(normalize_label(label)) for label in spellings}
    codes = np.array([codes_by_label.get(label, IGNORE) for label in labels])
    unlabeled_count = int((codes == IGNORE).sum())

    (height, width), to_pixels = scene.grid.shape, ~scene.grid.transform
    geometries, row_indices = shapely.get_parts(geometries[codes != IGNORE], return_index=True)
    geometries = shapely.transform(geometries, lambda xy: np.column_stack(to_pixels @ xy.T))
    inside = np.isfinite(shapely.bounds(geometries)).all(1)
    inside[inside] = shapely.intersects(geometries[inside], shapely.box(0, 0, width, height))
    if not inside.any():
        raise GeoshiftError(f"Every label of {file} misses the image {scene.path}.")
    geometries, codes = geometries[inside], codes[codes != IGNORE][row_indices][inside]
    polygon_counts = Counter(codes.tolist())
    # A polygon under 4 pixels may contain no pixel center, so an interior point is added.
    is_small = shapely.area(geometries) < 4
    is_small &= shapely.get_dimensions(geometries) == 2
    geometries = np.concatenate([geometries, shapely.point_on_surface(geometries[is_small])])
    codes, tree = np.concatenate([codes, codes[is_small]]), shapely.STRtree(geometries)

    def rasterize_window(window: Window) -> Ints | None:
        rows, columns = window
        candidates = tree.query(shapely.box(columns.start, rows.start, columns.stop, rows.stop))
        if not len(candidates):
            return None
        pairs = [
            (geometries[index], int(codes[index]))
            for index in candidates[np.argsort(codes[candidates])]
        ]
        size = rows.stop - rows.start, columns.stop - columns.start
        raster_options = {
            "transform": Affine.translation(columns.start, rows.start),
            "dtype": "int32",
        }
        highest, lowest = (
            rasterize(ordered, size, IGNORE, **raster_options) for ordered in (pairs, pairs[::-1])
        )
        # A pixel that is covered by two classes is ignored.
        return np.asarray(np.where(highest == lowest, highest, IGNORE))

    outside_count = int((~inside).sum())
    notes = []
    if unlabeled_count:
        notes.append(f"Rows of {file.name} with no class were left out: {unlabeled_count:,}.")
    if outside_count:
        notes.append(f"Labels of {file.name} that miss the image were left out: {outside_count:,}.")
    names = [display_names[key] if isinstance(key, str) else str(key) for key in keys]
    if missing_names := [name for code, name in enumerate(names) if code not in polygon_counts]:
        notes.append(f"Every label of {', '.join(missing_names)} in {file.name} misses the image.")
    return LabelLayer(
        file=file,
        read=rasterize_window,
        get_name=names.__getitem__,
        get_legend_entry=lambda *_: None,
        polygon_counts=polygon_counts,
        notes=notes,
    )
