"""End-to-end tests of `adapt` and `predict` on task files and class directories."""

import csv
import shutil

import dense_tasks
import numpy as np
import pytest
import rasterio
import scene_fixtures
import synthetic_tasks
from PIL import Image

import geoshift
from geoshift import GeoshiftError

pytestmark = pytest.mark.usefixtures("_skip_figures")
TINY_SETTINGS = {f"track.{key}": value for key, value in synthetic_tasks.TINY_RESNET.items()} | {
    "track.iterations": 30
}


def read_csv_rows(file):
    with file.open(newline="") as stream:
        return list(csv.DictReader(stream))


def predict_with_saved_model(result, image, output_path):
    [model] = [file for file in result.files if file.suffix == ".safetensors"]
    return geoshift.predict(model, image, out=output_path, quiet=True).files


def test_class_directories_give_table_without_label_file(scenes, tmp_path):
    (directory := tmp_path / "new").mkdir()
    for file in (scenes.parent / "south").rglob("*.png"):
        shutil.copy(file, directory / f"={file.name}")
    source, output_path = scenes.parent / "north", tmp_path / "classes.csv"
    result = geoshift.adapt(
        source, target=directory, out=output_path, settings=TINY_SETTINGS, method="standardize"
    )
    predictions = read_csv_rows(output_path)
    assert list(predictions[0]) == ["file", "class", "confidence"]
    assert len(predictions) == 36
    assert all(row["file"].startswith(f"'={row['class']}") for row in predictions)
    directory_files = predict_with_saved_model(result, directory, tmp_path / "predicted.csv")
    assert read_csv_rows(directory_files[0]) == predictions
    image_files = predict_with_saved_model(result, directory / "=crop0.png", tmp_path / "one.csv")
    assert len(read_csv_rows(image_files[0])) == 1
    with pytest.raises(GeoshiftError, match="Give --labels"):
        geoshift.adapt(directory, target=directory, out=tmp_path / "b.csv")


@pytest.mark.parametrize("track", ["frozen", "finetune"])
def test_unlabeled_cube_gives_map(track, cubes, tmp_path):
    truth = np.load(cubes.parent / "south_gt.npy")
    (cubes.parent / "south_gt.npy").unlink()
    synthetic_tasks.edit_yaml(
        cubes, lambda task: task["domains"].update(south={"path": "./south.npy"})
    )
    options = {"track": track, "method": "standardize", "settings": {"track.iterations": 60}}
    result = geoshift.adapt(task=cubes, out=tmp_path / "map.tif", **options)
    class_map = scene_fixtures.read_bands(tmp_path / "map.tif")
    assert np.mean((class_map[0] == truth)[truth > 0]) > 0.7
    [file, _] = predict_with_saved_model(
        result, cubes.parent / "south.npy", tmp_path / "predicted.tif"
    )
    assert np.array_equal(scene_fixtures.read_bands(file), class_map)


def write_unlabeled_task(directory, kind, **overrides):
    """Write a dense task, and move the target's labels to `directory / "truth"`."""
    task = dense_tasks.write_dense_task(directory, kind, with_nodata=True)
    for subdirectory in "masks", "label", "labels", "clear":
        if (directory / "south" / subdirectory).exists():
            (directory / "south" / subdirectory).rename(directory / "truth")
    return synthetic_tasks.edit_yaml(task, lambda content: content.update(overrides))


@pytest.mark.parametrize(
    ("kind", "method", "zoom"), [("segmentation", "standardize", 1.5), ("change", "auto", 1)]
)
def test_dense_task_gives_one_map_per_image(kind, method, zoom, tmp_path):
    task, output_path = write_unlabeled_task(tmp_path, kind, zoom=zoom), tmp_path / "maps"
    result = geoshift.adapt(
        task=task, out=output_path, method=method, settings={"track.iterations": 70}
    )
    predicted = np.array(
        [scene_fixtures.read_bands(output_path / f"{number}.tif")[0] for number in range(10)]
    )
    truth = np.array([Image.open(tmp_path / "truth" / f"{number}.png") for number in range(10)])
    assert (predicted[:, :5, :9] == 255).all()
    assert np.mean(predicted == 255) < 0.04
    assert np.mean((predicted == truth)[truth > 0]) > 0.6
    assert np.mean(predicted == truth) > 0.88
    predict_with_saved_model(result, tmp_path / "south", tmp_path / "predicted")
    assert np.array_equal(
        scene_fixtures.read_bands(tmp_path / "predicted" / "3.tif"),
        scene_fixtures.read_bands(output_path / "3.tif"),
    )


def test_dehazing_preserves_dtype_and_georeference(tmp_path):
    task = write_unlabeled_task(tmp_path, "dehazing")
    hazy = np.array(Image.open(tmp_path / "south" / "images" / "0.png"))
    target = scene_fixtures.write_scene(tmp_path / "hazy.tif", hazy)
    output_path = tmp_path / "clear.tif"
    geoshift.adapt(task, target=target, out=output_path, settings={"track.iterations": 40})
    with rasterio.open(output_path) as raster:
        assert (raster.transform, raster.dtypes[0]) == (scene_fixtures.SOURCE_TRANSFORM, "uint8")
        assert np.array_equal(raster.read_masks(1) > 0, hazy.any(-1))
        restored = np.moveaxis(raster.read(), 0, -1)
    clear = np.array(Image.open(tmp_path / "truth" / "0.png"), float)
    assert np.abs(restored - clear)[5:].mean() < np.abs(hazy - clear)[5:].mean() / 2


def test_detection_gives_boxes_in_pixel_and_map_coordinates(tmp_path):
    task = write_unlabeled_task(tmp_path, "detection")
    image = np.array(Image.open(tmp_path / "south" / "images" / "1.png"))
    target = scene_fixtures.write_scene(tmp_path / "scene.tif", image)
    output_path = tmp_path / "boxes.csv"
    result = geoshift.adapt(
        task=task, target=target, out=output_path, settings={"track.iterations": 320}
    )
    best = max(read_csv_rows(output_path), key=lambda row: float(row["confidence"]))
    _, x, y, *_ = map(float, (tmp_path / "truth" / "1.txt").read_text().split())
    box = np.array([best[side] for side in ("left", "top", "right", "bottom")], float)
    assert (
        np.abs((box[:2] + box[2:]) / 2 - [x * dense_tasks.COLUMNS, y * dense_tasks.ROWS]).max() < 4
    )
    assert (best["class"], best["crs"]) == ("green", scene_fixtures.CRS)
    assert f"{(scene_fixtures.SOURCE_TRANSFORM @ box[:2])[0]:.0f}" in best["wkt"]
    assert read_csv_rows(
        predict_with_saved_model(result, target, tmp_path / "predicted.csv")[0]
    ) == read_csv_rows(output_path)


@pytest.mark.parametrize(
    ("method", "saved"), [("mean-teacher", True), ("adabn", True), ("mcd", False)]
)
def test_model_is_saved_only_if_method_exports_network(method, saved, scenes, tmp_path):
    output_path = tmp_path / "a.csv"
    result = geoshift.adapt(task=scenes, track="finetune", method=method, out=output_path)
    assert len(read_csv_rows(output_path)) == 36
    assert (tmp_path / "a.model.safetensors").exists() == saved
    assert ("no model is saved" in " ".join(result.notes)) != saved


def test_task_file_with_bom_crlf_and_changed_case_gives_same_result(scenes, tmp_path):
    geoshift.adapt(task=scenes, out=tmp_path / "a.csv", method="source-only")
    text = scenes.read_text().replace("\n", "\r\n\r\n")
    scenes.write_bytes(f"\ufeff{text}".encode())
    (scenes.parent / "north" / "crop").rename(scenes.parent / "north" / "CROP")
    geoshift.adapt(task=scenes, out=tmp_path / "b.csv", method="source-only")
    assert read_csv_rows(tmp_path / "a.csv") == read_csv_rows(tmp_path / "b.csv")
