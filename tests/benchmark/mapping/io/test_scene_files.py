"""Tests of scene formats, no-data handling, band pairing and spatial folds."""

from contextlib import ExitStack

import numpy as np
import pytest
import rasterio
import scene_fixtures
from rasterio.transform import Affine
from scene_fixtures import (
    SOURCE_TRANSFORM,
    generate_pixels,
    list_training_samples,
    load_scene_pair,
    write_scene,
)

from geoshift.benchmark.mapping.diagnostics.spatial_cross_validation import iterate_spatial_folds
from geoshift.benchmark.mapping.io import scene as scenes
from geoshift.benchmark.mapping.io.bands import pair_bands
from geoshift.tasks.core.errors import GeoshiftError


def read_valid_mask(file, mask=None, values=(), bits=()):
    with ExitStack() as stack:
        opened_scene = scenes.add_mask_file(
            scenes.open_scene(file, stack), mask, values, bits, stack
        )
        valid_mask = np.zeros(opened_scene.grid.shape, bool)
        for window in opened_scene.get_windows():
            valid_mask[window] = opened_scene.read(window).valid
    return valid_mask


def write_band_directory(directory):
    for name, band in zip(
        ("B2", "B03", "B4", "B10"), np.moveaxis(generate_pixels(0), -1, 0), strict=True
    ):
        write_scene(directory / f"LC08_20200101_{name}.TIF", band)
    write_scene(directory / "LC08_20200101_QA_PIXEL.TIF", generate_pixels(0)[..., 0])
    return directory


@pytest.mark.parametrize(
    "write_source",
    [
        write_band_directory,
        lambda directory: write_scene(
            directory / "a.img", generate_pixels(0), driver="ENVI", interleave="bil"
        ),
        lambda directory: write_scene(
            directory / "a.dat", generate_pixels(0), driver="ENVI"
        ).with_suffix(".hdr"),
        lambda directory: write_scene(
            directory / "a.tif", generate_pixels(0), tiled=True, blockxsize=16, blockysize=16
        ),
    ],
    ids=["bands", "envi", "header", "tiles"],
)
def test_all_scene_formats_give_identical_pixels(write_source, scene_files, monkeypatch):
    monkeypatch.setattr("geoshift.benchmark.mapping.datasets.scene_sampler.MAX_SAMPLE_SIZE", 500)
    expected = load_scene_pair(scene_files, labels=scene_files.raster)[0]
    monkeypatch.setattr(scenes, "MAX_WINDOW_VALUES", 16 * 32 * 8)
    actual = load_scene_pair(
        scene_files, source=write_source(scene_files.directory / "other"), labels=scene_files.raster
    )[0]
    assert len(actual.source.scene.bands) == 4
    assert list_training_samples(actual) == list_training_samples(expected)
    assert np.array_equal(actual.source.scan.sample.values, expected.source.scan.sample.values)
    assert actual.source.scan.label_statistics[0].polygon_counts == {1: 16, 2: 16, 3: 16}


def test_coarser_band_is_resampled_to_common_grid(tmp_path):
    directory = write_band_directory(tmp_path)
    write_scene(
        directory / "LC08_20200101_B10.TIF",
        generate_pixels(0)[::2, ::2, 3],
        SOURCE_TRANSFORM @ Affine.scale(2),
    )
    with ExitStack() as stack:
        opened_scene = scenes.open_scene(directory, stack)
        coarse = opened_scene.read(opened_scene.get_windows()[0]).pixels[3]
    assert opened_scene.band_names == ["B2", "B3", "B4", "B10"]
    assert np.array_equal(coarse, generate_pixels(0)[::2, ::2, 3].repeat(2, 0).repeat(2, 1))


@pytest.mark.parametrize(
    ("dtype", "value", "bands", "nodata"),
    [
        ("uint16", 0, slice(None), None),
        ("uint16", 0, 3, None),
        ("int32", -9999, 1, -9999),
        ("float32", np.nan, 2, None),
        ("float32", -3.4e38, 0, None),
    ],
)
def test_nodata_is_excluded_from_samples(dtype, value, bands, nodata, scene_files):
    array = generate_pixels(0).astype(dtype)
    nodata_mask = np.tri(*scene_fixtures.SHAPE, -35, dtype=bool)
    array[nodata_mask, bands] = value
    array[np.tri(*scene_fixtures.SHAPE, -34, dtype=bool) & ~nodata_mask] //= (
        2  # mixed with the fill
    )
    file = write_scene(scene_files.directory / "gap.tif", array, nodata=nodata)
    assert np.array_equal(read_valid_mask(file), ~nodata_mask)
    pair, notes = load_scene_pair(scene_files, source=file)
    assert min(pair.source.scan.sample.values.min(), pair.labeled.values.min()) > 4500
    assert "on or beside no-data" in notes


def test_dark_pixels_are_not_fill(tmp_path):
    array = np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)
    array[20:40, 20:40, 0], array[10, 10], array[:8, :8] = 0, 0, 0
    valid_mask = read_valid_mask(write_scene(tmp_path / "photo.tif", array))
    assert not valid_mask[:8, :8].any()
    assert (~valid_mask).sum() == 64


def test_masks_exclude_by_value_or_bit_on_any_grid(scene_files):
    codes = np.tile(np.array([0, 4, 8, 9], np.uint8).repeat(10), (30, 1))
    mask = write_scene(
        scene_files.directory / "mask.tif", codes, SOURCE_TRANSFORM @ Affine.scale(2)
    )
    for options, expected_columns in [
        ({}, [0]),
        ({"values": [4, 9]}, [0, 2]),
        ({"bits": [3]}, [0, 1]),
    ]:
        assert (
            np.flatnonzero(read_valid_mask(scene_files.source, mask, **options)[0, ::20]).tolist()
            == expected_columns
        )
    with pytest.raises(GeoshiftError, match="no usable pixel"):
        load_scene_pair(
            scene_files, target=scene_files.source, target_mask=mask, mask_values=[0, 4, 8, 9]
        )


def test_declared_scale_and_alpha_band_are_applied(scene_files):
    alpha = np.where(np.tri(*scene_fixtures.SHAPE, -35), 0, 65535).astype(np.uint16)
    file = write_scene(
        scene_files.directory / "a.tif",
        np.dstack([generate_pixels(0)[..., :3], alpha]),
        alpha="yes",
        photometric="rgb",
    )
    with rasterio.open(file, "r+") as raster:
        raster.scales, raster.offsets = [1e-4] * 4, [-0.1] * 4
    assert np.array_equal(read_valid_mask(file), alpha > 0)
    values = load_scene_pair(scene_files, source=file)[0].labeled.values
    assert values.shape[1] == 3
    assert 0.4 < values.min() < values.max() < 1.3


@pytest.mark.parametrize(
    ("target_names", "band_map", "expected"),
    [
        (["b04", "B2", "Band 3"], None, [(0, 1), (1, 2), (2, 0)]),
        (["1", "2", "3"], None, [(0, 0), (1, 1), (2, 2)]),
        (["red", "B3", "nir", "blue"], "B4=red, b3, 1=4", [(0, 3), (1, 1), (2, 0)]),
        (["B3", "B4", "B5"], None, "--band-map B3,B4"),
        (["1", "2"], None, "has 3 bands .* has 2 bands"),
        (["1", "2"], "B2=7", "has no band '7'"),
    ],
)
def test_pair_bands_returns_pairs_or_raises(target_names, band_map, expected):
    if isinstance(expected, str):
        with pytest.raises(GeoshiftError, match=expected):
            pair_bands(["B2", "B3", "B4"], target_names, band_map, ("a", "b"))
    else:
        assert pair_bands(["B2", "B3", "B4"], target_names, band_map, ("a", "b")) == expected


def test_spatial_folds_test_each_pixel_once_with_buffer(rng):
    coordinates, test_counts = rng.integers(0, 400, (1500, 2)), 0
    for train_mask, test_mask in iterate_spatial_folds(coordinates):
        assert np.abs(coordinates[train_mask, None] - coordinates[test_mask]).max(2).min() >= 10
        test_counts += test_mask
    assert (test_counts == 1).all()
