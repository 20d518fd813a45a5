"""The frozen tracks of per-pixel kinds: a backbone's patch features, and light layers on them."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from geoshift.tasks.config.track import Track
from geoshift.tasks.networks.encoders import ChannelStatistics, Encoder, TimmEncoder
from geoshift.tasks.networks.precision import autocast


class PatchFeatureExtractor(nn.Module):
    """Maps evaluation windows [N, C, H, W] to features [N, D, H / stride, W / stride].

    The features are those of the backbone's middle and last stages, for each date in turn. A
    transformer's input is resized, so that one patch covers one cell of `stride` pixels.
    """

    def __init__(self, track: Track, bands: list[str]) -> None:
        super().__init__()
        # Without pretrained weights, inputs are normalized with a mean and std of 0.5.
        half = torch.full([len(bands)], 0.5)
        self.encoder = TimmEncoder(track, bands, lambda: ChannelStatistics(half, half))
        self.band_count, self.cell_size = len(bands), track.cell_size
        model: Any = self.encoder.model
        self.patch_size = track.cell_size
        if hasattr(model, "set_input_size"):
            self.patch_size = model.patch_embed.patch_size[0]
            model.set_input_size(img_size=(track.build_grid(True).size * self.patch_size,) * 2)

    def forward(self, images: Tensor) -> Tensor:
        dates = images.split(self.band_count, 1)
        features = torch.cat(list(map(self._extract_date, dates)), 1)
        is_valid = F.max_pool2d((~images[:, :1].isnan()).float(), self.cell_size) > 0
        return torch.where(is_valid, features, torch.nan)

    def _extract_date(self, images: Tensor) -> Tensor:
        cell_count = images.shape[-1] // self.cell_size
        z_scores = F.interpolate(
            self.encoder.scaler(images).nan_to_num(), cell_count * self.patch_size, mode="bilinear"
        )
        with autocast(images.device):
            stages = self.encoder.model.forward_intermediates(
                z_scores, norm=True, intermediates_only=True
            )
        maps = stages[(len(stages) - 1) // 2], stages[-1]
        return torch.cat([F.interpolate(m.float(), cell_count, mode="bilinear") for m in maps], 1)


class PatchFeatureEncoder(Encoder):
    """Projects standardized patch features, or two dates' difference, to `2 * width` channels.

    Attributes:
        channels: The channel count of each map, by name.
    """

    def __init__(self, track: Track, statistics: ChannelStatistics, date_count: int = 1) -> None:
        super().__init__(statistics if track.z_scores else statistics.to_identity())
        self.date_count = date_count
        self.channels = {"patches": self.width // date_count, "projected": 2 * track.width}
        self.projection = nn.Sequential(
            nn.Conv2d(self.channels["patches"], 2 * track.width, 1, bias=False),
            nn.BatchNorm2d(2 * track.width),
            nn.ReLU(),
        )

    def encode(self, z_scores: Tensor) -> dict[str, Tensor]:
        if self.date_count > 1:
            before, after = z_scores.chunk(2, 1)
            z_scores = (after - before).abs()
        return {"patches": z_scores, "projected": self.projection(z_scores)}


class LightDecoder(nn.Module):
    """A 3 x 3 convolution, and a sub-pixel convolution that resolves objects within a cell."""

    def __init__(self, track: Track, channels: dict[str, int]) -> None:
        super().__init__()
        hidden_width, scale = channels["projected"], track.outputs_per_cell
        self.layers = nn.Sequential(
            nn.Conv2d(hidden_width, hidden_width, 3, padding=1, bias=False),
            nn.BatchNorm2d(hidden_width),
            nn.ReLU(),
            nn.Conv2d(hidden_width, track.width * scale**2, 1),
            nn.PixelShuffle(scale),
            nn.ReLU(),
        )

    def forward(self, images: Tensor, maps: dict[str, Tensor]) -> Tensor:
        with autocast(images.device):
            features: Tensor = self.layers(maps["projected"])
        return features
