"""Read labeled polygons and points from vector files and from CSV files with coordinates."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import geopandas
import numpy as np
import pandas as pd
import shapely

from geoshift.benchmark.mapping.io.csv_files import MAX_BYTES, normalize_column_name, read_csv
from geoshift.benchmark.mapping.io.grids import RasterGrid, bounds_overlap, check_overlap
from geoshift.tasks.core.errors import GeoshiftError, suggest_name
from geoshift.tasks.readers.masks import read_geojson

# GDAL selects its driver by content, and some formats can reference other files or remote hosts, so
# the file signature is checked first.
MAGIC_BYTES = {".gpkg": b"SQLite format 3", ".shp": b"\x00\x00\x27\x0a"}
SUFFIXES = {*MAGIC_BYTES, ".geojson", ".json", ".csv", ".tsv", ".txt"}
CLASS_FIELDS = (
    *("class", "label", "classname", "landcover", "lcz", "category"),
    *("classid", "classvalue", "labelid", "code"),
)
GEOGRAPHIC_COLUMNS = [
    (x, y) for x in ("longitude", "lon", "long", "lng") for y in ("latitude", "lat")
]
COORDINATE_COLUMNS = [
    *GEOGRAPHIC_COLUMNS,
    ("x", "y"),
    ("easting", "northing"),
    ("xcoord", "ycoord"),
    ("pointx", "pointy"),
]
MISSING_VALUES = {"na", "n/a", "#n/a", "nan", "null", "?", "-"}
GEOMETRY_COLUMNS = "wkt", "geometry"


class VectorOptions(NamedTuple):
    """User options for reading a vector label file."""

    field: str | None = None
    layer: str | None = None
    crs: str | None = None
    # Files written by `--ask` always use the field `class`, regardless of `field`.
    may_be_query_points: bool = False


def read_vector_labels(
    file: Path, options: VectorOptions, grid: RasterGrid, scene_name: object
) -> tuple[Any, list[str]]:
    """Return the geometries in the CRS of `grid`, and their labels ("" if missing)."""
    if file.stat().st_size > 10 * MAX_BYTES:
        raise GeoshiftError(f"{file} exceeds the limit of {10 * MAX_BYTES:,} bytes.")
    try:
        frame = _read_geodataframe(file, options.layer)
        frame = frame[~(frame.geometry.isna() | frame.geometry.is_empty)]
        if frame.empty:
            raise GeoshiftError(f"{file} contains no polygon or point.")
        columns = list(frame.columns.drop(frame.geometry.name))
        is_query_file = options.may_be_query_points and {"class", "predicted"} <= set(columns)
        labels = frame[_find_class_field(columns, None if is_query_file else options.field, file)]
        geometries = _reproject_geometries(frame.geometry, options.crs, grid, file, scene_name)
    except GeoshiftError:
        raise
    except Exception as error:  # GDAL, PROJ and GEOS each define their exception types
        raise GeoshiftError(f"{file} cannot be read as polygons or points ({error}).") from None
    texts = ("" if pd.isna(label) else " ".join(str(label).split()) for label in labels)
    return geometries, ["" if text.lower() in MISSING_VALUES else text for text in texts]


def _read_geodataframe(file: Path, layer: str | None) -> Any:
    suffix = file.suffix.lower()
    if suffix in (".geojson", ".json"):
        features, crs = read_geojson(file)
        return geopandas.GeoDataFrame.from_features(features, crs if features else None)
    if suffix not in MAGIC_BYTES:
        return _read_csv_geometries(file)
    with file.open("rb") as stream:
        if not stream.read(16).startswith(MAGIC_BYTES[suffix]):
            raise ValueError(f"its signature is not that of a {suffix} file")
    layers = list(geopandas.list_layers(file.resolve()).dropna()["name"])
    if len(layers) > 1 and layer not in layers:
        raise GeoshiftError(
            f"{file} has several layers, so give --layer. {suggest_name('', layers)}"
        )
    return geopandas.read_file(file.resolve(), layer=layer if layers[1:] else layers[0])


def _read_csv_geometries(file: Path) -> Any:
    def find_coordinate_columns(cells: Sequence[str]) -> tuple[str, ...]:
        candidates: list[tuple[str, ...]] = [
            *COORDINATE_COLUMNS,
            *((name,) for name in GEOMETRY_COLUMNS),
        ]
        return next((columns for columns in candidates if set(columns) <= set(cells)), ())

    expected_columns = "a class and coordinates: longitude and latitude, x and y, or wkt"
    rows = read_csv(file, lambda cells: bool(find_coordinate_columns(cells)), expected_columns)
    frame = pd.DataFrame.from_dict(rows, "index")
    coordinate_columns = find_coordinate_columns(list(frame.columns))
    if len(coordinate_columns) == 1:
        geometries = shapely.from_wkt(
            frame[coordinate_columns[0]].to_numpy(object), on_invalid="ignore"
        )
        invalid = shapely.is_missing(geometries)
    else:
        text = frame[list(coordinate_columns)].replace({",": ".", "\u2212": "-"}, regex=True)
        numbers = text.apply(pd.to_numeric, errors="coerce").to_numpy(float)
        geometries, invalid = shapely.points(numbers), ~np.isfinite(numbers).all(1)
    if invalid.any():
        line = frame.index[invalid][0]
        invalid_cells = " and ".join(f"'{rows[line][axis][:40]}'" for axis in coordinate_columns)
        raise GeoshiftError(
            f"{file}, line {line}: {invalid_cells} is not a valid location. Use numbers such as "
            "22.35."
        )
    attributes = frame.drop(columns=list(coordinate_columns))
    return geopandas.GeoDataFrame(
        attributes,
        geometry=geometries,
        crs=4326 if coordinate_columns in GEOGRAPHIC_COLUMNS else None,
    )


def _find_class_field(columns: list[str], requested_field: str | None, file: Path) -> str:
    columns_by_name = {normalize_column_name(str(column)): column for column in columns}
    for name in (
        [normalize_column_name(requested_field)]
        if requested_field
        else [*CLASS_FIELDS, *(columns_by_name if len(columns_by_name) == 1 else ())]
    ):
        if name in columns_by_name:
            return columns_by_name[name]
    reason = (
        f"has no field '{requested_field}'"
        if requested_field
        else "has no field `class`, so give --field"
    )
    raise GeoshiftError(f"{file} {reason}. {suggest_name(requested_field or '', columns)}")


def _reproject_geometries(
    geometries: Any, crs: str | None, grid: RasterGrid, file: Path, scene_name: object
) -> Any:
    """Reproject `geometries` to the CRS of `grid`.

    Geometries without a CRS are assumed to be in the scene's CRS, or in EPSG:4326 if they are
    outside the scene and within the range of longitude and latitude.
    """
    within_degree_range = bool((np.abs(geometries.total_bounds) <= [180, 90] * 2).all())
    if crs:
        geometries = geometries.set_crs(crs, allow_override=True)
    elif geometries.crs is None and grid.crs:
        overlaps_scene = bounds_overlap(geometries.total_bounds, grid.bounds)
        geometries = geometries.set_crs(
            4326 if within_degree_range and not overlaps_scene else grid.crs
        )
    if geometries.crs is not None:
        if not grid.crs:
            raise GeoshiftError(f"{scene_name} has no CRS, so {file} cannot be reprojected to it.")
        if geometries.crs.is_geographic and not np.abs(geometries.total_bounds[1::2]).max() <= 90:
            raise GeoshiftError(
                f"{file} misses the image {scene_name}: it has latitudes beyond 90 degrees. Swap "
                "its coordinates, or give their CRS with --labels-crs."
            )
        geometries = geometries.to_crs(grid.crs)
    check_overlap(file, tuple(geometries.total_bounds), grid, scene_name)
    return geometries.to_numpy()
