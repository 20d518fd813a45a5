"""Extract feature samples and preview images of both domains for diagnostics and novelty."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from geoshift.benchmark.mapping.datasets.scene_pair import SampledScene, ScenePair
from geoshift.benchmark.mapping.diagnostics.report import NODATA_COLOR, colorize_labels
from geoshift.benchmark.mapping.diagnostics.shift import DomainFeatures
from geoshift.benchmark.mapping.models.exported_model import pool_to_vectors
from geoshift.benchmark.mapping.models.robust_scaling import compute_location_scale
from geoshift.benchmark.visualization.drawing import convert_to_rgb
from geoshift.methods import Pool
from geoshift.methods.training.inputs import TrainingInputs
from geoshift.tasks.config.task import Task
from geoshift.tasks.core.arrays import IGNORE, Floats, Ints

MAX_SAMPLES, MAX_TILES = 10_000, 500
TRUE_COLOR_BANDS = {"B4": "red", "B3": "green", "B2": "blue"}  # in Landsat 8 and Sentinel-2


def get_scene_features(pair: ScenePair) -> DomainFeatures:
    samples = (sampled.scan.sample.values for sampled in (pair.source, pair.target))
    names = [entry.name for entry in pair.legend[: pair.source_class_count]]
    source, target = samples
    return DomainFeatures(
        labeled=pair.labeled.values,
        labels=pair.labeled.labels,
        source=source,
        target=target,
        bands=pair.source.scene.band_names,
        classes=names,
    )


def render_scene_previews(pair: ScenePair) -> dict[str, NDArray[Any]]:
    """Render RGB previews of the source, with its labels overlaid, and of the target."""

    def render_rgb(sampled: SampledScene) -> NDArray[Any]:
        pixels = sampled.scan.thumbnail
        names = [TRUE_COLOR_BANDS.get(name, name.lower()) for name in sampled.scene.band_names]
        location, scale = compute_location_scale(sampled.scan.sample.values)
        # Clip bright outliers such as cloud before the contrast stretch.
        image = convert_to_rgb(np.minimum(pixels, location + 3 * scale), names, stretch=True)
        return np.where(np.isnan(pixels[..., :1]), NODATA_COLOR, image).astype(np.uint8)

    codes = pair.source.scan.label_thumbnail
    labels = np.vectorize(lambda code: pair.class_indices.get(code, IGNORE))(codes.astype(int))
    source = colorize_labels(labels, pair.legend, render_rgb(pair.source) // 2 + 107)
    return {"source, with its labels": source, "target": render_rgb(pair.target)}


def extract_task_features(task: Task, inputs: TrainingInputs) -> DomainFeatures:
    """Sample frozen features, band means of images, or pixels of tiles, depending on `task`."""
    source, has_pixel_labels = inputs.source, task.label_type == "mask"
    if task.dense:
        (labeled, indices), (scene, _), (target, _) = map(
            _sample_pixels, (source, source.scene, inputs.target)
        )
        tile_indices = np.arange(min(len(source), MAX_TILES))
        labels = (
            source.get_labels(tile_indices).numpy().ravel()[indices]
            if has_pixel_labels
            else 0 * indices + IGNORE
        )
        labeled, labels = labeled[labels != IGNORE], labels[labels != IGNORE]
    else:
        labeled, scene, target = map(_extract_vectors, (source, source.scene, inputs.target))
        labels = source.get_labels(np.arange(len(labeled))).numpy()
    bands = task.get_domain_bands(next(iter(task.domains.values())))
    if len(task.dates) == 2:
        bands = [f"{band}, {date}" for date in ("before", "after") for band in bands]
    elif inputs.track.mode == "frozen" and not task.patch:
        bands = [f"feature {index + 1}" for index in range(scene.shape[1])]
    return DomainFeatures(
        labeled=labeled,
        labels=labels,
        source=scene,
        target=target,
        bands=bands,
        classes=task.classes if len(labels) else [],
    )


def _extract_vectors(pool: Pool) -> Floats:
    return np.concatenate(
        [
            pool_to_vectors(chunk).cpu().numpy()
            for chunk in pool.select_first(MAX_SAMPLES).iterate_chunks()
        ]
    )


def _sample_pixels(pool: Pool) -> tuple[Floats, Ints]:
    """Return random pixels of the first `MAX_TILES` tiles, and their flat indices."""
    pool, generator, offset, samples = pool.select_first(MAX_TILES), np.random.default_rng(0), 0, []
    for images in pool.iterate_chunks():
        pixels = images.movedim(1, -1).flatten(0, -2).cpu().numpy()
        indices = generator.integers(len(pixels), size=4 * MAX_SAMPLES * len(images) // len(pool))
        indices = indices[~np.isnan(pixels[indices, 0])]
        samples.append((pixels[indices], offset + indices))
        offset += len(pixels)
    values, flat_indices = map(np.concatenate, zip(*samples, strict=True))
    order = generator.permutation(len(flat_indices))
    return values[order], flat_indices[order]
