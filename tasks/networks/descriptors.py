"""The fixed feature extractors of frozen tracks."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from geoshift.tasks.config.track import BIC, Track
from geoshift.tasks.networks.encoders import POOLED, ChannelStatistics, TimmEncoder
from geoshift.tasks.networks.patch_features import PatchFeatureExtractor

QUANTIZATION_LEVELS = 4  # per band, which gives 64 colors


class FeatureExtractor(nn.Module):
    """Maps images or patches [N, C, H, W] to the feature vectors [N, D] of a frozen track."""

    def __init__(self, track: Track, bands: list[str]) -> None:
        super().__init__()
        self.track = track
        if track.uses_timm:
            # Without pretrained weights, inputs are normalized with a mean and std of 0.5.
            half = torch.full([len(bands)], 0.5)
            self.encoder = TimmEncoder(track, bands, lambda: ChannelStatistics(half, half))

    def forward(self, images: Tensor) -> Tensor:
        if self.track.uses_timm:
            vectors: Tensor = self.encoder(images)[POOLED].float()
        elif self.track.backbone == BIC:
            vectors = compute_bic_descriptor(images)
        else:
            vectors = extract_center_spectrum(images)
        norm = self.track.norm
        return F.normalize(vectors, {"l1": 1, "l2": 2}[norm]) if norm else vectors


def create_feature_extractor(track: Track, bands: list[str]) -> nn.Module:
    """Return the extractor of a frozen track: of patch features, or of one vector per sample."""
    return (PatchFeatureExtractor if track.uses_patch_features else FeatureExtractor)(track, bands)


def extract_center_spectrum(patches: Tensor) -> Tensor:
    """Return the center pixel [N, C] of `patches` [N, C, H, W]."""
    return patches[..., patches.shape[2] // 2, patches.shape[3] // 2].clone()


def compute_bic_descriptor(images: Tensor) -> Tensor:
    """Compute the border/interior classification descriptor (Stehling et al., 2002).

    A pixel is interior if its four neighbors have the same quantized color.

    Returns:
        [N, 128]: the color histogram of the border pixels, then that of the interior pixels, on
        BIC's log scale of 0 to 9.
    """
    levels = (images * QUANTIZATION_LEVELS).floor().clamp(0, QUANTIZATION_LEVELS - 1)
    colors = (levels[:, 0] * QUANTIZATION_LEVELS + levels[:, 1]) * QUANTIZATION_LEVELS + levels[
        :, 2
    ]
    padded = F.pad(colors, (1, 1, 1, 1), value=-1)
    neighbors = padded[:, :-2, 1:-1], padded[:, 2:, 1:-1], padded[:, 1:-1, :-2], padded[:, 1:-1, 2:]
    is_interior = torch.stack([neighbor == colors for neighbor in neighbors]).all(0)
    bins = (colors.nan_to_num() + QUANTIZATION_LEVELS**3 * is_interior).long().flatten(1)
    valid = (~colors.isnan()).float().flatten(1)
    counts = valid.new_zeros(len(images), 2 * QUANTIZATION_LEVELS**3).scatter_add(1, bins, valid)
    frequencies = 255 * counts / valid.sum(1, keepdim=True).clamp(min=1)
    return torch.where(counts > 0, frequencies.clamp(min=1).log2().ceil() + 1, 0)
