"""Content-preservation losses for image translation. No-data (NaN) contributes zero error."""

import torch
import torch.nn.functional as F
from torch import Tensor

from geoshift.methods.blocks.feature_maps import to_pixel_output
from geoshift.tasks.kinds.base import Kind
from geoshift.tasks.kinds.outputs import Output
from geoshift.tasks.ranks import gather


def compute_l1_loss(generated: Tensor, reference: Tensor) -> Tensor:
    return (generated - reference).nan_to_num().abs().mean()


def rotate_images(images: Tensor, quarter_turns: int = 1) -> Tensor:
    return images.rot90(quarter_turns, (2, 3))


def compute_edge_loss(fake: Tensor, real: Tensor) -> Tensor:
    """Return the L1 distance between Sobel gradients, of the band mean if band counts differ."""
    if fake.shape[1] != real.shape[1]:
        fake, real = fake.mean(1, keepdim=True), real.mean(1, keepdim=True)
    difference = F.pad(rescale_images(fake, real.shape[-1]) - real, [1] * 4, "replicate")
    gradients = []
    for image in difference, difference.mT:
        deltas = image[..., 2:] - image[..., :-2]
        gradients.append((deltas[..., 2:, :] + 2 * deltas[..., 1:-1, :] + deltas[..., :-2, :]) / 8)
    return torch.stack(gradients).nan_to_num().abs().mean()


def compute_pairwise_distances(images: Tensor) -> Tensor:
    """Return the mean absolute difference of each pair of images, over pixels valid in both."""
    rows, distances = images.flatten(1), []
    for index in range(len(rows)):
        differences = rows[index + 1 :] - rows[index]
        distances.append(
            differences.nan_to_num().abs().sum(1) / (~differences.isnan()).sum(1).clamp(min=1)
        )
    return torch.cat(distances)


def compute_distance_loss(
    fake: Tensor, real: Tensor, fake_moments: Tensor, real_moments: Tensor
) -> Tensor:
    """Return the L1 distance between the standardized pairwise distances of `fake` and `real`.

    Args:
        fake_moments: The mean and standard deviation of the distances in the output domain.
        real_moments: The same for the input domain.
    """
    before = (compute_pairwise_distances(gather(real)[0]) - real_moments[0]) / real_moments[1]
    after = (compute_pairwise_distances(gather(fake)[0]) - fake_moments[0]) / fake_moments[1]
    return (after - before).abs().mean()


def compute_rotation_loss(
    kind: Kind, original: Output, rotated: Output, quarter_turns: int, power: int
) -> Tensor:
    """Return the mean of |original - rotated| ** `power` per pixel, after undoing the rotation."""
    restored = kind.predict(rotated).values.rot90(-quarter_turns, (1, 2))
    errors = (kind.predict(original).values - restored).abs().pow(power).mean(-1)
    return to_pixel_output(original).units.mean(errors.flatten())


def rescale_images(images: Tensor, size: int) -> Tensor:
    """Resample `images` to `size` x `size` pixels over the same extent, preserving no-data."""
    if images.shape[-1] == size:
        return images
    resized = F.interpolate(images.nan_to_num(), size, mode="bilinear", antialias=True)
    return torch.where(
        F.interpolate(images.detach(), size, mode="nearest-exact").isnan(), torch.nan, resized
    )
