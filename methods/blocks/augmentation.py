"""Strong augmentation for any number of bands. It operates on z-scores and preserves labels."""

import torch
import torch.nn.functional as F
from torch import Tensor

from geoshift.tasks.kinds.base import Network

MASK_CELLS = 16  # mask patches per side, so a patch is 32 pixels on a tile of 512


def apply_strong_augmentation(
    network: Network,
    images: Tensor,
    *,
    color: float = 0,
    blur: bool = False,
    cutout: float = 0,
    mask: float = 0,
    noise: float = 0,
) -> Tensor:
    """Augment each image independently. Masked pixels become the band mean, and NaN is preserved.

    Args:
        network: Provides the scaler that defines the z-scores.
        images: Unnormalized, [N, bands, rows, columns]. Vectors support only `noise`.
        color: The strength of color jitter.
        blur: Whether to blur each image with probability 0.5.
        cutout: The side of one masked square, as a fraction of the image side.
        mask: The probability of masking each patch of a `MASK_CELLS` x `MASK_CELLS` grid.
        noise: The standard deviation of Gaussian noise, in z-score units.
    """
    scaler = network.encoder.scaler
    z_scores = scaler(images).nan_to_num()
    if color:
        z_scores = apply_color_jitter(z_scores, color)
    if blur:
        sigma = _sample_uniform(z_scores, 0.15, 1.15) * (_sample_uniform(z_scores) < 0.5)
        z_scores = apply_gaussian_blur(z_scores, sigma)
    if cutout:
        z_scores = z_scores * ~sample_cutout_mask(z_scores, cutout)
    if mask:
        cells = torch.rand(len(z_scores), 1, MASK_CELLS, MASK_CELLS, device=z_scores.device)
        z_scores = z_scores * (F.interpolate(cells, z_scores.shape[2:]) > mask)
    if noise:
        z_scores = z_scores + noise * torch.randn_like(images)
    return torch.where(images.isnan(), images, scaler.inverse_transform(z_scores))


def apply_color_jitter(z_scores: Tensor, strength: float) -> Tensor:
    """Jitter contrast, saturation, brightness and a per-band offset that substitutes for hue.

    Each image is jittered with probability 0.8. The mean of a photograph is about two standard
    deviations, so a brightness gain of `strength` shifts its z-scores by `2 * strength`.
    """
    amount = strength * (_sample_uniform(z_scores) < 0.8)
    for axes in (1, 2, 3), 1:
        z_scores = z_scores + amount * _sample_uniform(z_scores, -1, 1) * (
            z_scores - z_scores.mean(axes, keepdim=True)
        )
    tint = 2 * torch.rand_like(z_scores[:, :, :1, :1]) - 1
    return z_scores + amount * (_sample_uniform(z_scores, -2, 2) + tint)


def apply_gaussian_blur(images: Tensor, sigma: Tensor) -> Tensor:
    """Blur with a separable 7-tap kernel. `sigma` is [N, 1, 1, 1], in pixels."""
    offsets = torch.arange(-3, 4, device=images.device).view(-1, 1, 1, 1, 1)
    taps = (-(offsets / sigma.clamp(min=1e-3)).square() / 2).softmax(0)
    padded = F.pad(images, [3] * 4, "replicate")
    for axis in 2, 3:
        blurred = taps[0] * padded.narrow(axis, 0, images.shape[axis])
        for start in range(1, len(taps)):
            blurred = blurred.addcmul(taps[start], padded.narrow(axis, start, images.shape[axis]))
        padded = blurred
    return padded


def sample_cutout_mask(images: Tensor, side_fraction: float) -> Tensor:
    """Return a mask [N, 1, rows, columns] that is True in one randomly centered square."""
    rows, columns = ((torch.arange(n, device=images.device) + 0.5) / n for n in images.shape[2:])
    row_distances = (rows[:, None] - _sample_uniform(images)).abs()
    column_distances = (columns - _sample_uniform(images)).abs()
    return (row_distances < side_fraction / 2) & (column_distances < side_fraction / 2)


def _sample_uniform(images: Tensor, low: float = 0, high: float = 1) -> Tensor:
    """Return one value per image, as [N, 1, 1, 1]."""
    return images.new_empty(len(images), 1, 1, 1).uniform_(low, high)
