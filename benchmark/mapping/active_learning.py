"""Active learning: select target points to label, and correct predictions with their labels."""

from itertools import count
from pathlib import Path

import geopandas
import numpy as np
import shapely
import torch
from sklearn.cluster import KMeans

from geoshift.benchmark.mapping.datasets.scene_sampler import PixelSamples
from geoshift.benchmark.mapping.io.grids import RasterGrid
from geoshift.benchmark.mapping.io.output_transaction import get_sibling_path
from geoshift.benchmark.mapping.models.exported_model import ExportedModel
from geoshift.benchmark.mapping.models.training import Correction
from geoshift.methods.blocks.arrays.distances import apply_in_chunks
from geoshift.tasks.core.arrays import Floats
from geoshift.tasks.core.ordering import select_first_rows
from geoshift.tasks.networks.classifiers import compute_default_gamma, compute_rbf_kernel

MAX_CANDIDATES, MAX_TARGET_LABELS = 20_000, 3000
# Gaussian-process hyperparameters, tuned on the dev split of lcz-hong-kong.
LABEL_NOISE_VARIANCE, GAMMA_FACTOR = 0.5, 2.0


def _embed_samples(vectors: Floats, probabilities: Floats, sample: Floats) -> Floats:
    """Concatenate the standardized spectra and the class probabilities.

    The spectra are compressed with tanh, so that outliers such as cloud cluster together.
    """
    z_values = (vectors - sample.mean(0)) / (sample.std(0) + 1e-12)
    return np.hstack([2 * np.tanh(z_values / 2) / np.sqrt(z_values.shape[1]), probabilities])


def build_correction(
    target_labels: PixelSamples, prior_probabilities: Floats, sample: Floats, class_count: int
) -> Correction:
    """Fit a Gaussian process to `target_labels`, with the method's probabilities as its mean.

    Each label therefore affects similar pixels, and can introduce a new class.

    Args:
        prior_probabilities: The method's probabilities for `target_labels`.
        sample: Target vectors that define the standardization.
        class_count: Number of classes, including those that only the target has.
    """
    indices = select_first_rows(target_labels.labels, MAX_TARGET_LABELS)
    labeled_embeddings = _embed_samples(
        target_labels.values[indices], prior_probabilities[indices], sample
    )

    def pad_classes(probabilities: Floats) -> Floats:
        return np.pad(probabilities, ((0, 0), (0, class_count - probabilities.shape[1])))

    def correct_probabilities(vectors: Floats, probabilities: Floats) -> Floats:
        embeddings = _embed_samples(vectors, probabilities, sample)
        gamma = GAMMA_FACTOR * compute_default_gamma(embeddings)
        residuals = np.eye(class_count)[target_labels.labels[indices]] - pad_classes(
            prior_probabilities[indices]
        )
        noise = LABEL_NOISE_VARIANCE * np.eye(len(labeled_embeddings))
        kernel = compute_rbf_kernel(labeled_embeddings, labeled_embeddings, gamma) + noise
        weights = np.linalg.solve(kernel, residuals)
        update = apply_in_chunks(
            lambda chunk: compute_rbf_kernel(chunk, labeled_embeddings, gamma) @ weights, embeddings
        )
        corrected = (pad_classes(probabilities) + update).clip(min=1e-6)
        return np.asarray(corrected / corrected.sum(1, keepdims=True))

    return correct_probabilities


def get_next_points_path(output_path: Path) -> Path:
    """Return the first unused path for query points. Earlier files may contain user labels."""
    files = (get_sibling_path(output_path, f".points-{number}.gpkg") for number in count(1))
    return next(file for file in files if not file.exists())


@torch.no_grad()
def select_query_points(
    model: ExportedModel, sample: PixelSamples, target_labels: PixelSamples | None, point_count: int
) -> PixelSamples:
    """Select up to `point_count` unlabeled pixels by margin sampling with diversity.

    The result is the pixel nearest to each k-means centroid, where pixels with a small margin
    between their two most probable classes have more weight.
    """
    if target_labels is not None:
        sample = sample.select(~np.isin(sample.keys, target_labels.keys))
    sample = sample.select(slice(MAX_CANDIDATES))
    sample = sample.select(np.sort(np.unique(sample.values, axis=0, return_index=True)[1]))
    if len(sample.values) <= point_count:
        return sample
    assert model.student
    probabilities = model.student(torch.from_numpy(sample.values)).softmax(1).numpy()
    second_probability, top_probability = np.sort(probabilities)[:, -2:].T
    embeddings = _embed_samples(sample.values, probabilities, sample.values)
    kmeans = KMeans(point_count, n_init=1, max_iter=30, random_state=0)
    distances = kmeans.fit(
        embeddings, sample_weight=1.01 - top_probability + second_probability
    ).transform(embeddings)
    membership = kmeans.labels_[:, None] == np.arange(point_count)
    return sample.select(np.unique(np.where(membership, distances, np.inf).argmin(0)))


@torch.no_grad()
def write_query_points(
    file: Path, points: PixelSamples, model: ExportedModel, grid: RasterGrid
) -> None:
    """Write `points` to a GeoPackage with their predictions and an empty `class` field."""
    prediction = model.classify(torch.from_numpy(points.values))
    fields = {
        "class": [""] * len(points.values),
        "predicted": [model.spec.legend[label].name for label in prediction.labels],
        "confidence": (100 * prediction.confidence).round().int().numpy(),
    }
    geometries = shapely.points(*(grid.transform @ (points.coordinates[:, ::-1].T + 0.5)))
    frame = geopandas.GeoDataFrame(fields, geometry=geometries, crs=grid.crs)
    # Older QGIS versions warn about GeoPackage 1.4.
    frame.to_file(file, layer="points", driver="GPKG", VERSION="1.3")
