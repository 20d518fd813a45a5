"""Tests of the readers of classification images and image cubes."""

import numpy as np
import pytest
import rasterio
import synthetic_tasks
from PIL import Image
from scipy.io import loadmat, savemat

import geoshift
from geoshift import GeoshiftError
from geoshift.benchmark.data.domain_store import open_store
from geoshift.tasks.config.domain import BaseDomain
from geoshift.tasks.config.loader import load_task
from geoshift.tasks.readers import class_folders
from geoshift.tasks.readers.images import open_image
from geoshift.tasks.readers.rasters import open_raster

RGB = ["red", "green", "blue"]
PIXELS = np.random.default_rng(0).integers(0, 6, (6, 5, 3), np.uint8) * 51

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


def open_domain_store(task_file, domain_name="north"):
    return open_store(load_task(task_file), domain_name, 8, None)


def read_image(file, bands, scale, **domain_options):
    task = load_task("scenes-small").model_copy(update={"bands": bands})
    return open_image(
        [open_raster(file)], task, BaseDomain(path="", scale=scale, **domain_options)
    ).read_all()


def write_tiff(file, array):
    height, width, band_count = array.shape
    with rasterio.open(file, "w", "GTiff", width, height, band_count, dtype=array.dtype) as raster:
        raster.write(np.moveaxis(array, -1, 0))
    return file


@pytest.mark.parametrize("suffix", [".png", ".TIF", ".bmp"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "L"])
def test_common_encodings_decode_to_equal_pixels(suffix, mode, tmp_path):
    image = Image.fromarray(PIXELS).convert(mode)
    image.save(tmp_path / f"scène 1{suffix}")
    expected = np.asarray(image.convert("RGB")) / 255
    np.testing.assert_allclose(
        read_image(tmp_path / f"scène 1{suffix}", RGB, None), expected, atol=1e-6
    )


def test_16_bit_and_four_band_tiffs_are_scaled(tmp_path):
    file_16_bit = write_tiff(tmp_path / "deep.tif", PIXELS.astype(np.uint16) * 257)
    np.testing.assert_allclose(read_image(file_16_bit, RGB, None), PIXELS / 255, atol=1e-6)
    four_band_pixels = np.dstack([PIXELS, PIXELS[..., 0]])
    np.testing.assert_allclose(
        read_image(write_tiff(tmp_path / "4.tif", four_band_pixels), [*RGB, "nir"], 100),
        four_band_pixels / 100,
        atol=1e-6,
    )


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((4, 4, 5), np.uint16), "has 5 bands"),
        (np.full((4, 4, 3), np.nan, np.float32), "NaN"),
    ],
)
def test_invalid_pixels_are_rejected(array, message, tmp_path):
    with pytest.raises(GeoshiftError, match=message):
        read_image(write_tiff(tmp_path / "bad.tif", array), RGB, None)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("size_fraction", [0, 0.6])
def test_truncated_image_raises_with_file_name_and_is_not_cached(suffix, size_fraction, scenes):
    file = scenes.parent / "north" / "crop" / f"broken{suffix}"
    Image.effect_noise((64, 64), 50).save(file)
    file.write_bytes(file.read_bytes()[: int(size_fraction * file.stat().st_size)])
    for _ in range(2):
        with pytest.raises(GeoshiftError, match=f"broken{suffix} cannot be read"):
            open_domain_store(scenes)


def test_unrelated_files_and_letter_case_do_not_change_store_key(scenes):
    baseline = open_domain_store(scenes)
    crop_directory = (scenes.parent / "north" / "crop").rename(scenes.parent / "north" / "Crop")
    (crop_directory / "crop0.png").rename(crop_directory / "CROP0.PNG")
    (crop_directory / ".ipynb_checkpoints").mkdir()
    for file_name in ("Thumbs.db", "._crop1.png", "notes.txt", ".ipynb_checkpoints/crop1.png"):
        (crop_directory / file_name).write_text("not an image")
    assert open_domain_store(scenes).key == baseline.key


def test_images_are_decoded_only_once(scenes, monkeypatch):
    initial_store = open_domain_store(scenes)
    monkeypatch.setattr(class_folders, "open_raster", None)
    assert np.array_equal(
        open_domain_store(scenes).read(np.arange(36)), initial_store.read(np.arange(36))
    )


@pytest.mark.parametrize(
    ("edit_task", "message"),
    [
        (lambda task: task.update(classes=["crop", "forrest"]), "Did you mean 'forest'"),
        (lambda task: task["domains"]["north"].update(path="./gone"), "gone does not exist"),
        (
            lambda task: task["domains"]["north"].update(
                classes=dict.fromkeys(synthetic_tasks.CLASSES, "crop")
            ),
            "to both",
        ),
        (
            lambda task: task.update(split={"train": 0.02, "dev": 0.49, "test": 0.49}),
            "train split of 'north' has no",
        ),
    ],
)
def test_directories_that_do_not_match_task_are_rejected(edit_task, message, scenes):
    with pytest.raises(GeoshiftError, match=message):
        open_domain_store(synthetic_tasks.edit_yaml(scenes, edit_task))


def test_patches_are_centered_and_mirrored_at_the_edge(cubes):
    cube, labels = np.load(cubes.parent / "north.npy"), np.load(cubes.parent / "north_gt.npy")
    store = open_domain_store(cubes)
    assert "0,0" in store.samples.names
    for row, name in enumerate(store.samples.names):
        y, x = (np.clip(int(center) + np.arange(-1, 2), 0, 23) for center in name.split(","))
        np.testing.assert_allclose(store.read(np.array([row]))[0], cube[np.ix_(y, x)], rtol=1e-6)
        assert store.samples.labels[row] == labels[y[1], x[1]] - 1


def test_mat_file_gives_same_store_as_npy(cubes):
    baseline = open_domain_store(cubes)
    cube, labels = np.load(cubes.parent / "north.npy"), np.load(cubes.parent / "north_gt.npy")
    savemat(
        cubes.parent / "both.MAT", {"ori_data": cube, "map": labels.astype(float)}, appendmat=False
    )
    synthetic_tasks.edit_yaml(
        cubes, lambda task: task["domains"]["north"].update(path="./both.MAT", labels="./both.MAT")
    )
    assert open_domain_store(cubes).key == baseline.key


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda file: np.save(file, np.zeros((10, 24, 24))), r"shape \(10, 24, 24\)"),
        (lambda file: np.save(file, np.zeros((24, 24))), "one numeric array with 3 axes"),
        (lambda file: file.write_bytes(file.read_bytes()[:500]), "cannot be read"),
    ],
)
def test_invalid_cubes_are_rejected(corrupt, message, cubes):
    corrupt(cubes.parent / "north.npy")
    with pytest.raises(GeoshiftError, match=message):
        open_domain_store(cubes)


def test_real_mat_scene_matches_loadmat(cubes, real_data):
    directory = real_data.absolute() / "hsi-mat-samples"
    domain_options = {
        "path": str(directory / "SalinasA_corrected.mat"),
        "labels": str(directory / "SalinasA_gt.mat"),
    }
    domain_options |= {
        "classes": dict(zip(synthetic_tasks.CLASSES, (10, 12, [13, 14]), strict=True)),
        "scale": 1,
    }
    domain_options |= {"others": "ignore"}
    synthetic_tasks.edit_yaml(
        cubes,
        lambda task: (task.update(bands=204), task["domains"]["north"].update(domain_options)),
    )
    store = open_domain_store(cubes)
    row, column = map(int, store.samples.names[100].split(","))
    expected = loadmat(domain_options["path"])["salinasA_corrected"][row, column]
    assert np.array_equal(store.read(np.array([100]))[0, 1, 1], expected)


def test_standardization_does_not_undo_simulated_sensor(tmp_path):
    selection = {"task": "indian-pines-resensed", "track": "frozen", "split": "dev", "seeds": [0]}
    records = geoshift.bench(
        **selection, methods=["source-only", "standardize", "target-only"], out=tmp_path
    )
    scores = {row.method: row.score for row in geoshift.tabulate(records)[0].rows}
    assert scores["standardize"] < scores["target-only"] - 5
    assert all(record.board.simulated for record in records)
