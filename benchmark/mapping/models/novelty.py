"""Novelty detection by the distance to centroids of the labeled source samples."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from geoshift.benchmark.mapping.models.robust_scaling import compute_location_scale
from geoshift.tasks.core.arrays import Floats

MAX_CENTROIDS, MAX_SAMPLES = 64, 10_000


class NoveltyDetector(nn.Module):
    """Scores vectors [samples, features] by the distance to the nearest centroid.

    The score is 0 up to the median distance of the labeled samples, and 1 at the novelty threshold.
    The buffer names are tensor names of the saved model.

    Attributes:
        centre: Location that standardizes the input.
        spread: Scale that standardizes the input.
        centres: Centroids in standardized units, of shape [centroids, features].
        limits: The distances that map to the scores 0 and 1.
    """

    centre: Tensor
    spread: Tensor
    centres: Tensor
    limits: Tensor

    def __init__(self, state: Mapping[str, Tensor]) -> None:
        super().__init__()
        for name in "centre", "spread", "centres", "limits":
            self.register_buffer(name, state[name].float())

    def forward(self, vectors: Tensor) -> Tensor:
        z_values, centroids = ((vectors - self.centre) / self.spread).T, self.centres
        squared_norms = centroids.square().sum(1, True)
        nearest = torch.addmm(squared_norms, centroids, z_values, alpha=-2).amin(0)
        distances = (nearest + z_values.square().sum(0)).clamp(min=0).sqrt()
        return (distances - self.limits[0]).clamp(min=0) / (self.limits[1] - self.limits[0])


def compute_confidence_weight(novelty: Tensor) -> Tensor:
    """Return the confidence multiplier: near 1 for low `novelty`, and 0.5 at `novelty` = 1."""
    return 1 / (1 + novelty.square().pow(3))


def fit_novelty_detector(labeled: Floats, source: Floats, target: Floats) -> NoveltyDetector:
    """Fit a detector to `labeled`, for use on `target`.

    The target is standardized either with the statistics of `labeled`, or after matching its
    location and scale to `source`, whichever gives the smaller median distance to the centroids.
    All arguments have shape [samples, features].
    """
    mean, std = compute_location_scale(labeled := labeled[:MAX_SAMPLES])
    z_values = (labeled - mean) / std
    # Calibrate on samples that are held out from the centroids, as new samples will be.
    centroids = _fit_centroids(z_values[::2], min(MAX_CENTROIDS, len(z_values) // 4))

    def compute_distances(vectors: Floats) -> Floats:
        return np.asarray(
            torch.cdist(torch.from_numpy(vectors), torch.from_numpy(centroids)).amin(1)
        )

    median_distance, tail_distance = np.percentile(compute_distances(z_values[1::2]), [50, 99])
    limits = median_distance, max(2 * tail_distance - median_distance, 1.25 * median_distance, 1e-3)
    source_location, source_scale = compute_location_scale(source)
    target_location, target_scale = compute_location_scale(target)
    scalings = (
        (mean, std),
        (
            target_location + (mean - source_location) * target_scale / source_scale,
            std * target_scale / source_scale,
        ),
    )
    center, scale = min(
        scalings,
        key=lambda scaling: np.median(
            compute_distances((target[:MAX_SAMPLES] - scaling[0]) / scaling[1])
        ),
    )
    state = {"centre": center, "spread": scale, "centres": centroids, "limits": np.array(limits)}
    return NoveltyDetector({name: torch.from_numpy(values) for name, values in state.items()})


def add_target_centroids(novelty: NoveltyDetector, labeled_target: Floats) -> None:
    """Add centroids for labeled target samples, so that they no longer score as novel."""
    vectors = torch.from_numpy(labeled_target).float()
    if len(novel_vectors := vectors[novelty(vectors) > 0.5]):
        z_values = ((novel_vectors - novelty.centre) / novelty.spread).numpy()
        novelty.centres = torch.cat(
            [novelty.centres, torch.from_numpy(_fit_centroids(z_values, MAX_CENTROIDS))]
        )


def _fit_centroids(z_values: Floats, count: int) -> Floats:
    # Imported lazily, so that `predict` does not import Lightning.
    from geoshift.methods.blocks.arrays.graphs import compute_centroids

    return compute_centroids(z_values, count)
