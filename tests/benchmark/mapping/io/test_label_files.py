"""Tests of reading raster, vector and CSV labels."""

import geopandas
import numpy as np
import pytest
import scene_fixtures
from rasterio.transform import Affine
from scene_fixtures import build_label_polygons, list_training_samples, load_scene_pair, write_scene

from geoshift.tasks.core.errors import GeoshiftError


def build_point_rows(crs=4326):
    frame = build_label_polygons()
    points = frame.centroid.translate(10, 10).to_crs(crs)
    return [
        [f"{point.x:.7f}", f"{point.y:.7f}", name]
        for point, name in zip(points, frame["class"], strict=True)
    ]


def write_points_csv(scene_files, rows, header="lon,lat,class", delimiter=","):
    (file := scene_files.directory / "points.csv").write_text(
        "\n".join([header, *map(delimiter.join, rows)])
    )
    return file


@pytest.mark.parametrize(("name", "crs"), [("a.gpkg", 3857), ("a.geojson", 4326), ("a.shp", 32634)])
def test_polygons_in_any_crs_match_raster_labels(name, crs, scene_files):
    build_label_polygons().to_crs(crs).rename(columns={"class": "Label"}).to_file(
        scene_files.directory / name
    )
    pair = load_scene_pair(scene_files, labels=scene_files.directory / name)[0]
    assert list_training_samples(pair) == list_training_samples(
        load_scene_pair(scene_files, labels=scene_files.raster)[0]
    )
    assert [(entry.value, entry.name) for entry in pair.legend] == list(
        enumerate(scene_fixtures.CLASS_NAMES, 1)
    )


def test_label_raster_is_resampled_to_scene_grid(scene_files):
    upsampled = scene_fixtures.read_bands(scene_files.raster)[0, 10:].repeat(2, 0).repeat(2, 1)
    transform = scene_fixtures.SOURCE_TRANSFORM @ Affine.translation(0, 10) @ Affine.scale(0.5)
    samples = load_scene_pair(
        scene_files, labels=write_scene(scene_files.directory / "fine.tif", upsampled, transform)
    )[0].labeled
    assert len(samples.labels) == 40 * 16
    assert np.array_equal(samples.labels, scene_fixtures.GROUND_TRUTH[tuple(samples.coordinates.T)])


CSV_VARIANTS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "byte-order mark": lambda text: f"\ufeff{text}",
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "case": lambda text: text.replace("lon,lat,class", "Longitude,LAT,Class").replace(
        "crop", "CROP", 3
    ),
    "empty rows": lambda text: text.replace("\n", "\n\n,,\n"),
    "title": lambda text: f"sep=,\nField visit, May\n\n{text}",
    "spaces": lambda text: text.replace(",", " , "),
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variants_give_identical_labels(variant, scene_files):
    expected = load_scene_pair(
        scene_files, labels=(file := write_points_csv(scene_files, build_point_rows()))
    )[0]
    file.write_bytes(CSV_VARIANTS[variant](file.read_text()).encode())
    actual = load_scene_pair(scene_files, labels=file)[0]
    assert (list_training_samples(actual), actual.legend) == (
        list_training_samples(expected),
        expected.legend,
    )
    assert np.array_equal(
        actual.labeled.labels, scene_fixtures.GROUND_TRUTH[tuple(actual.labeled.coordinates.T)]
    )
    assert len(actual.labeled.labels) == 48


@pytest.mark.parametrize(("crs", "option"), [(32633, None), (4326, None), (3857, "EPSG:3857")])
def test_xy_columns_use_scene_crs_degrees_or_labels_crs(crs, option, scene_files):
    expected = list_training_samples(
        load_scene_pair(scene_files, labels=write_points_csv(scene_files, build_point_rows()))[0]
    )
    file = write_points_csv(scene_files, build_point_rows(crs), "X,Y,class")
    assert (
        list_training_samples(load_scene_pair(scene_files, labels=file, labels_crs=option)[0])
        == expected
    )


@pytest.mark.parametrize(
    ("rows", "header", "message"),
    [
        (build_point_rows(), "lat,lon,class", "misses the image .* not swapped"),
        (build_point_rows(3857), "x,y,class", "misses the image"),
        (build_point_rows(3857), "lon,lat,class", "beyond 90 degrees"),
        (build_point_rows(), "a,b,class", "needs a header row"),
        ([[*row, "1"] for row in build_point_rows()], "lon,lat,kind,visit", "give --field"),
        ([*build_point_rows(), ["15°E", "45", "crop"]], "lon,lat,class", "line 50: '15°E'"),
        ([["15", "1", "45", "1", "crop"]], "lon,lat,class", "line 2 has more cells"),
        ([[*row[:2], "crop"] for row in build_point_rows()], "lon,lat,class", "one class"),
    ],
)
def test_invalid_csv_raises_error_with_cause(rows, header, message, scene_files):
    with pytest.raises(GeoshiftError, match=message):
        load_scene_pair(scene_files, labels=write_points_csv(scene_files, rows, header))


def test_labels_outside_image_are_reported(scene_files):
    with pytest.raises(GeoshiftError, match="misses the image"):
        load_scene_pair(scene_files, source=scene_files.target, labels=scene_files.raster)
    frame = build_label_polygons()
    frame.loc[:4, "geometry"] = frame.geometry[:5].translate(9000, 0)
    frame.to_file(scene_files.labels)
    assert "that miss the image were left out: 5" in load_scene_pair(scene_files)[1]


def test_class_with_single_polygon_is_reported(scene_files):
    assert "single" not in load_scene_pair(scene_files)[1]
    (frame := build_label_polygons()).loc[7, "class"] = "quarry"
    frame.to_file(scene_files.labels)
    assert "'quarry' has a single polygon" in load_scene_pair(scene_files)[1]
    codes = scene_fixtures.read_bands(scene_files.raster)[0]
    codes[:2, :3] = 9
    assert (
        "'9' has a single polygon"
        in load_scene_pair(scene_files, labels=write_scene(scene_files.raster, codes))[1]
    )


def test_conflicting_pixels_are_ignored_and_subpixel_polygon_labels_one_pixel(scene_files):
    frame = build_label_polygons()
    shapes = [*frame.geometry, frame.geometry[0], frame.centroid[1].buffer(1)]
    shapes[1] = None
    classes = [*frame["class"], "water", frame["class"][1]]
    geopandas.GeoDataFrame({"class": classes}, geometry=shapes, crs=frame.crs).to_file(
        scene_files.labels
    )
    assert len(load_scene_pair(scene_files)[0].labeled.labels) == 46 * 16 + 1


def test_legend_sets_names_and_colors_and_allows_class_zero(scene_files):
    (legend := scene_files.directory / "legend.csv").write_text(
        "Value;Name;Color\n0;Crop;gold\n1;forest;\n2;water;#00F"
    )
    for labels in (
        scene_files.labels,
        write_scene(scene_files.raster, scene_fixtures.GROUND_TRUTH.astype(np.uint8)),
    ):
        entries = load_scene_pair(scene_files, labels=labels, legend=legend)[0].legend
        assert [(entry.value, entry.name, entry.colour) for entry in entries[::2]] == [
            (0, "Crop", "#ffd700"),
            (2, "water", "#0000ff"),
        ]
    with pytest.raises(GeoshiftError, match="'crop', not in the legend"):
        load_scene_pair(scene_files, legend="lcz")


@pytest.mark.parametrize("name", ["a.gpkg", "a.shp", "a.geojson", "a.tif"])
def test_vrt_reference_to_another_file_is_rejected(name, scene_files):
    data_source = f"<SrcDataSource>{scene_files.labels}</SrcDataSource>"
    layer = f"<OGRVRTLayer name='fields'>{data_source}</OGRVRTLayer>"
    (file := scene_files.directory / name).write_text(
        f"<OGRVRTDataSource>{layer}</OGRVRTDataSource>"
    )
    with pytest.raises(GeoshiftError, match="cannot be read"):
        load_scene_pair(scene_files, labels=file)


def test_zero_is_class_when_nodata_marks_unlabeled_pixels(scene_files):
    # Unlabeled pixels wrap around to 255.
    ids = (scene_fixtures.read_bands(scene_files.raster)[0] - 1).astype(np.uint8)
    raster = write_scene(scene_files.directory / "from-zero.tif", ids, nodata=255)
    pair, notes = load_scene_pair(scene_files, labels=raster)
    assert [entry.value for entry in pair.legend] == [0, 1, 2]
    assert "any 0 in it is a class" in notes
    (legend := scene_files.directory / "legend.csv").write_text("value,name\n1,forest\n2,water\n")
    assert [
        entry.value
        for entry in load_scene_pair(scene_files, labels=raster, legend=legend)[0].legend
    ] == [1, 2]
