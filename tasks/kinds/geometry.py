"""The track's geometric augmentation: one affine transform per image, applied to a whole batch."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from geoshift.tasks.config.track import AugmentationConfig


def sample_geometry(
    augmentation: AugmentationConfig, image_count: int, rng: np.random.Generator
) -> Tensor | None:
    """Sample a random flip, quarter-turn rotation and crop for each image.

    Returns:
        Affine matrices [image_count, 2, 3] from output to input coordinates, both in [-1, 1] as in
        `affine_grid`, or None if `augmentation` has no geometric transform.
    """
    if not augmentation.is_geometric:
        return None
    linear = np.tile(np.eye(2), (image_count, 1, 1))
    if augmentation.dihedral:
        linear[rng.random(image_count) < 0.5] = [[0, 1], [1, 0]]
        linear *= rng.choice([-1, 1], (image_count, 2, 1))
    scale = np.sqrt(rng.uniform(augmentation.min_area, 1, (image_count, 1, 1)))
    translation = rng.uniform(-1, 1, (image_count, 2, 1)) * (1 - scale)  # crops stay in the image
    return torch.from_numpy(np.concatenate([linear * scale, translation], axis=2)).float()


def warp_images(images: Tensor, geometry: Tensor, mode: str = "bilinear") -> Tensor:
    """Apply the affine matrices `geometry` [N, 2, 3] to `images` [N, C, H, W]."""
    grid = F.affine_grid(geometry, list(images.shape), align_corners=False)
    warped = F.grid_sample(images, grid, mode, padding_mode="border", align_corners=False)
    return warped.contiguous(memory_format=torch.channels_last)
