"""Write large synthetic GeoTIFFs and a segmentation task that uses them."""

from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import yaml
from rasterio.transform import from_origin

CLASS_COUNT, FIELD_SIZE, SMALL_SCENE_SIZE = 6, 50, 512
TRACK = {
    **{"mode": "finetune", "backbone": "resnet18", "pretrained": False, "decoder": "segformer"},
    **{"stride": 16, "width": 48, "optimizer": {"name": "adamw", "lr": 0.001}},
}


def write_scene(
    file: Path,
    side: int,
    band_count: int,
    gain: float = 1,
    label_file: Path | None = None,
    scene_index: int = 0,
) -> Path:
    """Write a tiled, compressed scene of square fields with noisy class spectra.

    Args:
        side: Width and height in pixels.
        label_file: Path of the label raster, if one is to be written.
        scene_index: Selects the random field layout and a distinct geographic location.
    """
    spectra = (
        np.random.default_rng(0).uniform(3000, 20_000, (band_count, CLASS_COUNT)).astype(np.float32)
    )
    rng, fields_per_side = np.random.default_rng([side, scene_index]), -(-side // FIELD_SIZE)
    classes = rng.integers(CLASS_COUNT, size=(fields_per_side, fields_per_side), dtype=np.uint8)
    profile = {"width": side, "height": side, "crs": "EPSG:32633", "tiled": True, "zlevel": 1}
    profile |= {
        "transform": from_origin(3e5, 4e6 + 2e5 * scene_index, 10, 10),
        "compress": "deflate",
    }
    file.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(file, "w", count=band_count, dtype="uint16", **profile) as raster:
        for top in range(0, side, 256):
            rows = np.arange(top, min(top + 256, side))
            clean = spectra[:, classes[rows // FIELD_SIZE][:, np.arange(side) // FIELD_SIZE]]
            values = gain * (clean + 4000 * rng.random(clean.shape, np.float32))
            raster.write(values.astype(np.uint16), window=((top, rows[-1] + 1), (0, side)))
    if label_file:
        label_file.parent.mkdir(parents=True, exist_ok=True)
        with rasterio.open(label_file, "w", count=1, dtype="uint8", **profile) as raster:
            raster.write(classes.repeat(FIELD_SIZE, 0).repeat(FIELD_SIZE, 1)[:side, :side] + 1, 1)
    return file


def write_task(directory: Path, scene_sizes: dict[str, int], **track: Any) -> Path:
    """Write a four-band segmentation task, and return the path of its task file.

    Args:
        scene_sizes: Side length in pixels of scenes such as `a/train1` or `b/test`. Other scenes
            have `SMALL_SCENE_SIZE`.
        track: Overrides of `TRACK`.
    """
    splits = {split: [f"{split}*"] for split in ("train", "dev", "test")}
    scenes = {
        f"{name}/{split}": SMALL_SCENE_SIZE for name in "ab" for split in splits
    } | scene_sizes
    for index, (scene, side) in enumerate(scenes.items()):
        image, mask = (
            directory / f"{scene.replace('/', f'/{subdirectory}/')}.tif"
            for subdirectory in ("images", "masks")
        )
        write_scene(image, side, 4, label_file=mask, scene_index=index)
    classes = {f"class-{value}": value for value in range(1, CLASS_COUNT + 1)}
    domain = {"reader": "masks", "splits": splits, "classes": classes}
    task = {"name": "large", "version": 1, "kind": "segmentation", "setting": "closed"}
    task |= {"classes": list(classes), "bands": "rgbir", "tracks": {"finetune": TRACK | track}}
    task |= {"domains": {name: domain | {"path": f"./{name}"} for name in "ab"}}
    (directory / "task.yaml").write_text(yaml.safe_dump(task))
    return directory / "task.yaml"
