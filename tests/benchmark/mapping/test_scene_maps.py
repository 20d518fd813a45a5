"""End-to-end tests of `adapt`, `predict` and `diagnose` on scenes."""

import json
import os
import signal
from pathlib import Path

import geopandas
import numpy as np
import pytest
import rasterio
import scene_fixtures
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from scene_fixtures import (
    FAST_SETTINGS,
    GROUND_TRUTH,
    TARGET_TRANSFORM,
    generate_pixels,
    read_bands,
    write_scene,
)

import geoshift
from geoshift import GeoshiftError
from geoshift.benchmark.mapping.inference import sample_inference
from geoshift.benchmark.mapping.models.novelty import fit_novelty_detector
from geoshift.benchmark.speed import mapping

pytestmark = pytest.mark.usefixtures("_single_thread")
without_figures = pytest.mark.usefixtures("_skip_figures")
STORED_DIRECTORY = Path(__file__).parents[2] / "stored"


def run_adapt(scene_files, output_name="map.tif", **options):
    paths = {key: getattr(scene_files, key) for key in ("source", "labels", "target")}
    options = paths | {"method": "standardize", "settings": FAST_SETTINGS, "quiet": True} | options
    return geoshift.adapt(out=scene_files.directory / output_name, **options)


def compute_accuracy(file):
    return np.mean(read_bands(file)[0] == GROUND_TRUTH + 1)


def test_map_is_cog_on_target_grid(scene_files):
    array = generate_pixels(1, 1.4, 3000)
    array[:10, :10], array[40:50, 40:55] = 0, 60_000  # fill, and a cloud
    write_scene(scene_files.target, array, TARGET_TRANSFORM)
    (frame := scene_fixtures.build_label_polygons()).replace("crop", "<b>crop$</b>").to_file(
        scene_files.labels
    )
    result = run_adapt(scene_files, method="auto")
    with rasterio.open(scene_files.directory / "map.tif") as raster:
        assert (raster.crs, raster.transform, raster.shape) == (
            frame.crs,
            TARGET_TRANSFORM,
            scene_fixtures.SHAPE,
        )
        assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert (raster.nodata, raster.descriptions) == (255, ("class", "confidence"))
        assert len({raster.colormap(1)[value] for value in (1, 2, 3, 255)}) == 4
        assert raster.tags(1)["CLASS_3"] == "water"
        classes, confidence = raster.read()
    fill, cloud = array[..., 0] == 0, array[..., 0] == 60_000
    assert np.array_equal(classes == 255, fill)
    assert (confidence[fill] == 255).all()
    assert confidence[cloud].max() < 5 < 80 < confidence[~cloud & ~fill].mean()
    assert np.mean((classes == GROUND_TRUTH + 1)[~cloud & ~fill]) > 0.98
    assert "3.2% of the target is unlike" in " ".join(result.notes)
    page = (scene_files.directory / "map.html").read_text()
    assert "spatial blocks" in page
    assert "<b>" not in page
    assert "<Category>water<" in (scene_files.directory / "map.tif.aux.xml").read_text()


@without_figures
def test_saved_model_reproduces_map_and_aligns_new_scene(scene_files):
    run_adapt(scene_files)
    model = scene_files.directory / "map.model.safetensors"
    output_path = scene_files.directory / "predicted.tif"
    assert str(scene_files.directory).encode() not in model.read_bytes()
    geoshift.predict(model, scene_files.target, out=output_path, quiet=True)
    assert np.array_equal(read_bands(output_path), read_bands(scene_files.directory / "map.tif"))

    new_scene = write_scene(
        scene_files.directory / "other.tif", generate_pixels(2, 0.5)[..., [3, 0, 1, 2, 0]]
    )
    options = {"out": output_path, "overwrite": True, "quiet": True}
    with pytest.raises(GeoshiftError, match=r"has 4 bands .* has 5 bands"):
        geoshift.predict(model, new_scene, **options)
    notes = geoshift.predict(model, new_scene, band_map="1=2,2=3,3=4,4=1", **options).notes
    assert "100.0% of the target is unlike" in notes[0]
    geoshift.predict(model, new_scene, band_map="1=2,2=3,3=4,4=1", align=True, **options)
    assert compute_accuracy(output_path) > 0.98
    assert read_bands(output_path)[1].mean() > 80


def test_format_1_model_loads(scene_files):
    geoshift.predict(
        STORED_DIRECTORY / "scene-1.model.safetensors",
        scene_files.target,
        out=scene_files.directory / "a.tif",
    )
    assert compute_accuracy(scene_files.directory / "a.tif") > 0.98


class SideEffectPickle:
    """Creates a directory when it is unpickled."""

    def __reduce__(self):
        return os.mkdir, ("side-effect",)


def test_invalid_model_file_is_rejected_without_executing_code(scene_files, monkeypatch):
    monkeypatch.chdir(scene_files.directory)
    stored_model = STORED_DIRECTORY / "scene-1.model.safetensors"
    file = scene_files.directory / "model"
    with safe_open(stored_model, "pt") as reader:
        spec = json.loads(reader.metadata()["geoshift"])

    def save_with_changes(**changes):
        save_file(load_file(stored_model), file, {"geoshift": json.dumps(spec | changes)})

    for write_model, cause in [
        (lambda: torch.save(SideEffectPickle(), file), ""),
        (lambda: file.write_bytes(stored_model.read_bytes()[:-9]), ""),
        (lambda: save_with_changes(format=2), "newer geoshift"),
        (lambda: save_with_changes(legend=spec["legend"][:2]), "legend"),
    ]:
        write_model()
        with pytest.raises(GeoshiftError, match=f"cannot be read as a model .*{cause}"):
            geoshift.predict(file, scene_files.target, out="a.tif")
    assert not (scene_files.directory / "side-effect").exists()


@pytest.mark.parametrize("existing_name", ["map.tif", "map.html", "map.model.safetensors"])
def test_existing_output_requires_overwrite(existing_name, scene_files, monkeypatch):
    (scene_files.directory / existing_name).write_text("original")
    # The error must be raised before training starts.
    monkeypatch.setattr("geoshift.benchmark.mapping.adapt.train_method", None)
    with pytest.raises(GeoshiftError, match=f"{existing_name} exists"):
        run_adapt(scene_files)
    assert (scene_files.directory / existing_name).read_text() == "original"
    with pytest.raises(GeoshiftError, match="is an input"):
        run_adapt(scene_files, "target.tif", overwrite=True)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_interrupted_run_leaves_existing_files_unchanged(signal_number, scene_files, monkeypatch):
    (output_path := scene_files.directory / "map.tif").write_text("original")
    (temporary_directory := scene_files.directory / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary_directory))
    monkeypatch.setattr(
        sample_inference, "classify_chunks", lambda *_: signal.raise_signal(signal_number)
    )
    initial_files = set(scene_files.directory.rglob("*"))
    with pytest.raises(KeyboardInterrupt):
        geoshift.predict(
            STORED_DIRECTORY / "scene-1.model.safetensors",
            scene_files.target,
            out=output_path,
            overwrite=True,
        )
    assert set(scene_files.directory.rglob("*")) == initial_files
    assert output_path.read_text() == "original"


@without_figures
def test_different_bands_require_band_map_or_supporting_method(scene_files):
    write_scene(scene_files.target, generate_pixels(1, 1.4)[..., [3, 1, 2]])
    with pytest.raises(GeoshiftError, match=r"--band-map .* Or choose a method"):
        run_adapt(scene_files)
    run_adapt(scene_files, band_map="4=1,2,3")
    run_adapt(scene_files, "cca.tif", method="cca")
    assert (
        min(compute_accuracy(scene_files.directory / name) for name in ("map.tif", "cca.tif"))
        > 0.95
    )


@without_figures
def test_target_labels_correct_map_and_are_never_overwritten(scene_files):
    """The target has a class that the source lacks."""
    array, truth = generate_pixels(1), GROUND_TRUTH.copy()
    array[:20, :30], truth[:20, :30] = array[:20, :30] % 500 + 15_000, 3
    write_scene(scene_files.target, array, TARGET_TRANSFORM)
    points = run_adapt(scene_files, ask=16).files[-1]
    frame = geopandas.read_file(points)
    assert (len(frame), set(frame["class"]), frame.crs) == (16, {""}, scene_fixtures.CRS)
    with pytest.raises(GeoshiftError, match=r"No row .* has a class"):
        run_adapt(scene_files, "next.tif", target_labels=[points])

    coordinates = rasterio.transform.rowcol(TARGET_TRANSFORM, frame.geometry.x, frame.geometry.y)
    frame["class"] = np.array(["Crop", "forest", "water ", "sand"])[truth[coordinates]]
    frame.replace("forest", "forrest").to_file(points, layer="points")
    with pytest.raises(GeoshiftError, match="Did you mean 'forest'"):
        run_adapt(scene_files, "next.tif", target_labels=[points])
    frame.to_file(points, layer="points")
    labeled_content = points.read_bytes()
    next_points = run_adapt(scene_files, target_labels=[points], ask=5, overwrite=True).files[-1]
    assert (points.read_bytes(), next_points.name) == (labeled_content, "map.points-2.gpkg")
    assert not set(geopandas.read_file(next_points).geometry) & set(frame.geometry)
    classes, confidence = read_bands(scene_files.directory / "map.tif")
    assert np.mean(classes == truth + 1) > 0.95
    assert confidence[truth == 3].mean() > 50


@without_figures
def test_diagnose_detects_shifted_band_and_missing_class(scene_files):
    def diagnose_target(array):
        write_scene(scene_files.target, array.astype(np.uint16))
        options = {
            "out": scene_files.directory / "shift",
            "settings": FAST_SETTINGS,
            "overwrite": True,
        }
        return geoshift.diagnose(
            scene_files.source, scene_files.labels, scene_files.target, quiet=True, **options
        )

    unshifted = diagnose_target(generate_pixels(1))
    assert unshifted.overall < 0.03
    assert "small" in unshifted.advice[0]
    assert not any(shift.risks for shift in unshifted.classes)
    band_shifted = diagnose_target(generate_pixels(1) + np.array([0, 0, 9000, 0]))
    assert [shift.distance > 0.9 for shift in band_shifted.bands] == [False, False, True, False]
    assert band_shifted.standardised < 0.1 < band_shifted.overall
    assert "appearance" in band_shifted.advice[0]
    assert "(3)" in band_shifted.advice[1]
    class_removed = diagnose_target(
        np.where(
            GROUND_TRUTH[..., None] == 2, np.roll(generate_pixels(2), 10, 1), generate_pixels(1)
        )
    )
    assert class_removed.classes[2].risks
    saved = json.loads((scene_files.directory / "shift" / "shift.json").read_text())
    assert saved["overall"] == class_removed.overall


@pytest.mark.slow
def test_hong_kong_map_masks_fill_and_flags_cloud(real_data, tmp_path):
    directory = real_data / "dfc2017-lcz-hong-kong" / "hong_kong"
    source, _, target = sorted((directory / "landsat_8").iterdir())
    labels = directory / "lcz" / "hong_kong_lcz_GT.tif"
    geoshift.adapt(source, labels, target, out=tmp_path / "map.tif", legend="lcz", quiet=True)
    bands = np.concatenate([read_bands(file) for file in target.glob("*.tif")])
    with (
        rasterio.open(tmp_path / "map.tif") as raster,
        rasterio.open(next(target.iterdir())) as band,
    ):
        assert (raster.crs, raster.transform) == (band.crs, band.transform)
        assert raster.colormap(1)[17] == (0x6A, 0x6A, 0xFF, 255)
        classes, confidence = raster.read()
    outside = (bands == 0).any(0)
    assert (classes[outside] == 255).all()
    assert np.mean(classes[~outside] == 255) < 0.02
    assert np.median(confidence[(bands[1] > 20_000) & ~outside]) < 5  # cloud


@pytest.mark.slow
def test_adapt_on_10000_px_scene_uses_under_2_gb(tmp_path):
    assert mapping.time_pixel_adaptation(tmp_path, 10_000).peak_mb < 2000


@pytest.mark.parametrize("bands", [1, 2])
def test_adapt_works_with_two_labeled_pixels(bands, tmp_path):
    halves = np.repeat([[1000] * 3 + [3000] * 3], 5, 0)[..., None]
    pixels = (halves + np.random.default_rng(0).integers(0, 50, (5, 6, bands))).astype(np.uint16)
    ids = np.zeros((5, 6), np.uint8)
    ids[2, [0, 5]] = 1, 2
    image, labels = (
        scene_fixtures.write_scene(tmp_path / name, array)
        for name, array in (("a.tif", pixels), ("b.tif", ids))
    )
    geoshift.adapt(image, labels, image, out=tmp_path / "map.tif")
    assert scene_fixtures.read_bands(tmp_path / "map.tif")[0].tolist() == [[1, 1, 1, 2, 2, 2]] * 5


def test_class_proportion_shift_does_not_make_pixels_novel(rng):
    """The median moves from one class to the other between the source and the target."""

    def sample_scene(dark_fraction):
        return 5 * (rng.random((5000, 1)) > dark_fraction) + rng.normal(0, 0.3, (5000, 4))

    source, target = sample_scene(0.49), 1.5 * sample_scene(0.51) + 3
    novel_mask = fit_novelty_detector(source, source, target)(torch.from_numpy(target).float()) > 1
    assert novel_mask.float().mean() < 0.1
