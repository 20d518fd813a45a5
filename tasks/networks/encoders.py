"""Encoders, which take unnormalized inputs and return named feature maps."""

from collections.abc import Callable
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from geoshift.tasks.config.track import Track
from geoshift.tasks.core.imports import is_import_path
from geoshift.tasks.networks.backbones import build_timm_backbone
from geoshift.tasks.networks.lora import add_lora_adapters
from geoshift.tasks.networks.precision import autocast
from geoshift.tasks.networks.spectral_spatial import SpectralSpatial

POOLED = "pooled"  # the key of the per-image feature vector in an encoder's maps


class ChannelStatistics(NamedTuple):
    """The mean and standard deviation of each band or feature."""

    mean: Tensor
    std: Tensor

    def to_identity(self) -> "ChannelStatistics":
        """Return statistics of the same shape with mean 0 and std 1, which disable scaling."""
        return ChannelStatistics(torch.zeros_like(self.mean), torch.ones_like(self.std))


class Scaler(nn.Module):
    """Standardizes the channel axis (axis 1) with fixed statistics."""

    mean: Tensor
    std: Tensor

    def __init__(self, statistics: ChannelStatistics) -> None:
        super().__init__()
        self.register_buffer("mean", statistics.mean.clone())
        self.register_buffer("std", statistics.std.clone())

    def forward(self, inputs: Tensor) -> Tensor:
        return ((inputs.movedim(1, -1) - self.mean) / self.std).movedim(-1, 1)

    def inverse_transform(self, z_scores: Tensor) -> Tensor:
        """Convert `z_scores` back to the units of the inputs."""
        return (z_scores.movedim(1, -1) * self.std + self.mean).movedim(-1, 1)


class Encoder(nn.Module):
    """The base encoder. It only standardizes, and is used directly for precomputed features."""

    def __init__(self, statistics: ChannelStatistics) -> None:
        super().__init__()
        self.scaler = Scaler(statistics)
        self.width = len(statistics.mean)

    def forward(self, inputs: Tensor) -> dict[str, Tensor]:
        z_scores = self.scaler(inputs).nan_to_num()  # no-data becomes the mean
        with autocast(inputs.device):
            return self.encode(z_scores)

    def encode(self, z_scores: Tensor) -> dict[str, Tensor]:
        """Compute the feature maps of inputs that are already standardized."""
        return {POOLED: z_scores}

    def set_statistics(self, statistics: ChannelStatistics) -> None:
        """Standardize inputs with `statistics`, which have one value for each input channel."""
        self.scaler.mean.copy_(statistics.mean)
        self.scaler.std.copy_(statistics.std)


class TimmEncoder(Encoder):
    """A timm backbone. Its maps are `stage0`, `stage1` and so on, and the pooled vector."""

    def __init__(
        self, track: Track, bands: list[str], get_source_statistics: Callable[[], ChannelStatistics]
    ) -> None:
        model = build_timm_backbone(track, bands)
        config = model.pretrained_cfg
        has_weights = track.pretrained or is_import_path(track.backbone)
        super().__init__(
            ChannelStatistics(config["mean"], config["std"])
            if has_weights and config.keys() >= {"mean", "std"}
            else get_source_statistics()
        )
        self.model, self.is_frozen = model, track.freeze_encoder
        self.width = model.head_hidden_size
        if track.lora:
            add_lora_adapters(model, track.lora)
        if self.is_frozen:
            model.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        """Set the training mode. A frozen backbone stays in evaluation mode."""
        return super().train(mode and not self.is_frozen)

    def encode(self, z_scores: Tensor) -> dict[str, Tensor]:
        final_map, stages = self.model.forward_intermediates(z_scores)
        maps = {f"stage{index}": stage for index, stage in enumerate(stages)}
        return {**maps, POOLED: self.model.forward_head(final_map, pre_logits=True)}


class PatchEncoder(Encoder):
    """The spectral-spatial network for pixel patches, with both paths pooled and concatenated."""

    def __init__(self, track: Track, statistics: ChannelStatistics) -> None:
        super().__init__(statistics)
        self.paths = SpectralSpatial(len(statistics.mean), track.width, track.band_stride)
        self.width = 12 * track.width

    def encode(self, z_scores: Tensor) -> dict[str, Tensor]:
        maps = self.paths(z_scores)
        return {**maps, POOLED: torch.cat([path.mean((2, 3)) for path in maps.values()], 1)}


def build_encoder(
    track: Track, bands: list[str], get_source_statistics: Callable[[], ChannelStatistics]
) -> Encoder:
    """Build the encoder of a classification track.

    Pretrained weights define their normalization. Other encoders use the source statistics.
    """
    if track.mode == "frozen":
        statistics = get_source_statistics()
        return Encoder(statistics if track.z_scores else statistics.to_identity())
    if track.uses_timm:
        return TimmEncoder(track, bands, get_source_statistics)
    return PatchEncoder(track, get_source_statistics())
