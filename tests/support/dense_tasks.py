"""Synthetic tasks of the dense kinds, whose images show a red or green square on noise."""

import warnings

import numpy as np
import rasterio
import synthetic_tasks
from PIL import Image

import geoshift
from geoshift.benchmark.data.board_data import BoardDataCache
from geoshift.benchmark.data.domain_store import open_store
from geoshift.benchmark.evaluation.protocol import build_training_inputs
from geoshift.tasks.config.loader import load_task

KINDS = ["segmentation", "change", "detection", "dehazing"]
ROWS, COLUMNS, SQUARE_SIZE = 40, 48, 12
TRACK = {
    **synthetic_tasks.FINETUNE,
    **synthetic_tasks.TINY_RESNET,
    **{"decoder": "unet", "stride": 8, "width": 8, "iterations": 4, "batch": 4},
    "batch_norm": "joint",  # the policy of the golden outputs
    "augment": {"dihedral": True, "min_area": 0.8},
    "optimizer": {"name": "adamw", "lr": 0.01},
}
DETECTOR = {"anchors": [[12]], "proposals": 8, "samples": 8}


def save_raster(file, array, **profile):
    """Save 8-bit grayscale or RGB with Pillow. Other arrays, and any `profile`, use GDAL."""
    file.parent.mkdir(parents=True, exist_ok=True)
    array = np.asarray(array)
    if not profile and array.dtype == np.uint8 and array.shape[2:] in ((), (3,)):
        Image.fromarray(array).save(file)
        return file
    height, width, band_count = np.atleast_3d(array).shape
    profile = {"driver": "GTiff", "width": width, "height": height, "count": band_count, **profile}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with rasterio.open(file, "w", dtype=array.dtype, **profile) as raster:
            raster.write(np.moveaxis(np.atleast_3d(array), -1, 0))
    return file


def write_dense_task(directory, kind, image_count=10, with_nodata=False):
    """Write a task with the domains `north` and `south`, and return the path of its task file.

    Args:
        with_nodata: Whether each image has a corner of zeros that the task declares as no-data.
    """
    rng = np.random.RandomState(0)
    for domain, gain in ("north", 1.0), ("south", 0.85):
        for index in range(image_count):
            label, (y, x) = index % 2, rng.randint(6, ROWS - SQUARE_SIZE, 2)
            background = rng.uniform(10, 100, (ROWS, COLUMNS, 3))
            image, mask = background.copy(), np.zeros((ROWS, COLUMNS), np.uint8)
            image[y : y + SQUARE_SIZE, x : x + SQUARE_SIZE, label] += 150
            mask[y : y + SQUARE_SIZE, x : x + SQUARE_SIZE] = 1 + label
            arrays = {
                "segmentation": {"images": gain * image, "masks": mask},
                "change": {"A": gain * background, "B": gain * image, "label": mask > 0},
                "detection": {"images": gain * image},
                "dehazing": {"images": 0.6 * image + 90 * gain, "clear": image},
            }[kind]
            for subdirectory, array in arrays.items():
                array = array.astype(np.uint8)
                if with_nodata and array.ndim == 3:
                    array[:5, :9] = 0
                save_raster(directory / domain / subdirectory / f"{index}.png", array)
            if kind == "detection":
                box = np.array([x + SQUARE_SIZE / 2, y + SQUARE_SIZE / 2, SQUARE_SIZE, SQUARE_SIZE])
                box = box / ([COLUMNS, ROWS] * 2)
                (directory / domain / "labels").mkdir(exist_ok=True)
                line = " ".join(map(str, [label, *box.tolist()]))
                (directory / domain / "labels" / f"{index}.txt").write_text(f"{line}\n")
    classes, domain_options = {
        "segmentation": (["ground", "red", "green"], {"reader": "masks"}),
        "change": (["unchanged", "changed"], {"reader": "change"}),
        "detection": (["red", "green"], {"reader": "boxes", "format": "yolo"}),
        "dehazing": ([], {"reader": "pairs", "images": "images", "labels": "clear"}),
    }[kind]
    domain_options |= {"nodata": 0} if with_nodata else {}
    detector_options = {"decoder": "faster-rcnn", "detector": DETECTOR, "bottleneck": 32}
    return synthetic_tasks.write_task(
        directory,
        kind=kind,
        classes=classes,
        domains={name: {**domain_options, "path": f"./{name}"} for name in ("north", "south")},
        tracks={"finetune": TRACK | (detector_options if kind == "detection" else {})},
    )


def build_dense_inputs(directory, kind, **track_options):
    """Write a task, and return the training inputs of its `north->south` direction."""
    [run] = geoshift.plan(
        task=write_dense_task(directory, kind),
        methods=["source-only"],
        directions=["north->south"],
        seeds=[0],
        settings={f"track.{key}": value for key, value in track_options.items()},
    ).runs
    stores = BoardDataCache(None).get_board_data(run).get_run_stores(run, synthetic_tasks.CPU)
    return build_training_inputs(run, stores, synthetic_tasks.CPU)


def open_domain_store(task_file, domain_name="north"):
    return open_store(load_task(task_file), domain_name, None, None)


def update_north_domain(task_file, **options):
    """Set `options` on the domain `north` in `task_file`, and return `task_file`."""
    return synthetic_tasks.edit_yaml(
        task_file, lambda content: content["domains"]["north"].update(options)
    )
