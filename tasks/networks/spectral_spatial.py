"""The two-path residual network (DCRN) for cross-scene classification of hyperspectral patches."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

SPECTRAL_KERNEL_SIZE = 7


def _add_norm_and_relu(layer: nn.Module, channel_count: int) -> nn.Sequential:
    return nn.Sequential(layer, nn.BatchNorm2d(channel_count), nn.ReLU(inplace=True))


class ResidualBlock(nn.Module):
    """Two convolutions with a shortcut, followed by batch normalization and a ReLU."""

    def __init__(self, in_channels: int, out_channels: int, kernel_size: tuple[int, int]) -> None:
        super().__init__()
        self.body = nn.Sequential(
            _add_norm_and_relu(
                nn.Conv2d(in_channels, in_channels, kernel_size, padding="same"), in_channels
            ),
            nn.Conv2d(in_channels, out_channels, kernel_size, padding="same"),
        )
        self.shortcut = (
            nn.Identity()
            if out_channels == in_channels
            else nn.Conv2d(in_channels, out_channels, 1)
        )
        self.norm = nn.BatchNorm2d(out_channels)

    def forward(self, maps: Tensor) -> Tensor:
        return F.relu(self.norm(self.body(maps) + self.shortcut(maps)))


class SpectralSpatial(nn.Module):
    """Computes 8 x `width` spectral and 4 x `width` spatial channels at each pixel."""

    def __init__(self, band_count: int, width: int, band_stride: int) -> None:
        super().__init__()
        kernel_size = SPECTRAL_KERNEL_SIZE
        if band_count < SPECTRAL_KERNEL_SIZE + band_stride:
            # A single output position needs no stride, and with a stride oneDNN's AVX-512 kernel
            # returns wrong values.
            kernel_size, band_stride = band_count, 1
        position_count = (band_count - kernel_size) // band_stride + 1
        self.spectral = nn.Sequential(
            _add_norm_and_relu(nn.Conv2d(1, width, (1, kernel_size), (1, band_stride)), width),
            ResidualBlock(width, width, (1, SPECTRAL_KERNEL_SIZE)),
            _add_norm_and_relu(nn.Conv2d(width, 8 * width, (1, position_count)), 8 * width),
        )
        self.spatial = nn.Sequential(
            _add_norm_and_relu(nn.Conv2d(band_count, width, 1), width),
            ResidualBlock(width, 4 * width, (3, 3)),
        )

    def forward(self, patches: Tensor) -> dict[str, Tensor]:
        # Pixels become rows and bands become columns, so the 2-D kernels never mix pixels.
        spectra = patches.permute(0, 2, 3, 1).flatten(1, 2)[..., None].permute(0, 3, 1, 2)
        spectral = torch.unflatten(self.spectral(spectra)[..., 0], 2, patches.shape[2:])
        return {"spectral": spectral, "spatial": self.spatial(patches)}
