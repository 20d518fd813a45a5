"""Image generators. They operate on z-scores with any number of bands."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from geoshift.tasks.config.track import TranslatorConfig
from geoshift.tasks.networks.precision import autocast

PALETTE_SIZE = 256


def _build_conv_norm(in_channels: int, out_channels: int, stride: int = 1) -> nn.Sequential:
    # One group per channel equals instance normalization, and preserves the channels-last layout.
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, 3, stride, 1), nn.GroupNorm(out_channels, out_channels)
    )


class Generator(nn.Module):
    """An encoder, residual blocks and a decoder, with skip connections.

    If `residual` is True and the channel counts match, the output is added to the input, because
    a generator that reconstructs the image blurs it on a short budget. The residual must not be
    initialized to zero: the L1 cycle loss is not differentiable there, and would keep it at zero.
    """

    def __init__(
        self, in_channels: int, out_channels: int, config: TranslatorConfig, residual: bool
    ) -> None:
        super().__init__()
        widths = [config.width * 2**level for level in range(config.downsamples + 1)]
        width_pairs = list(pairwise(widths))
        self.latent_channels, self.residual = widths[-1], residual and in_channels == out_channels
        self.stem = nn.Conv2d(in_channels, config.width, 3, padding=1, padding_mode="reflect")
        self.down = nn.ModuleList(_build_conv_norm(narrow, wide, 2) for narrow, wide in width_pairs)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                _build_conv_norm(self.latent_channels, self.latent_channels),
                nn.ReLU(),
                _build_conv_norm(self.latent_channels, self.latent_channels),
            )
            for _ in range(config.blocks)
        )
        self.up = nn.ModuleList(
            _build_conv_norm(wide, narrow) for narrow, wide in reversed(width_pairs)
        )
        self.out = nn.Conv2d(config.width, out_channels, 1)

    def forward(self, images: Tensor) -> Tensor:
        generated = self.decode(*self.encode(images))
        return images.nan_to_num() + generated if self.residual else generated

    def encode(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return the latent map, and the skip connections from the shallowest to the deepest."""
        with autocast(images.device):
            maps, skips = F.leaky_relu(self.stem(images.nan_to_num()), 0.2), []
            for layer in self.down:
                skips.append(maps)
                maps = layer(maps).relu()
            for block in self.blocks:
                maps = maps + block(maps)
        return maps, skips

    def decode(self, maps: Tensor, skips: list[Tensor]) -> Tensor:
        with autocast(maps.device):
            for layer, skip in zip(self.up, reversed(skips), strict=True):
                maps = skip + F.interpolate(layer(maps).relu(), skip.shape[2:])
            generated: Tensor = self.out(maps)
        return generated.float()


class ColorMapGenerator(nn.Module):
    """A per-pixel generator that learns a scale and a shift for each palette color.

    The palette is sampled from the pixels of `examples`. Each pixel uses its nearest entry.
    """

    palette: Tensor

    def __init__(self, examples: Tensor) -> None:
        super().__init__()
        pixels = examples.movedim(1, -1).flatten(0, -2).cpu()
        pixels = pixels[~pixels[:, 0].isnan()]
        self.register_buffer("palette", pixels[torch.randint(len(pixels), [PALETTE_SIZE])])
        self.shared = nn.Parameter(torch.zeros(2 * pixels.shape[1]))
        self.table = nn.Embedding.from_pretrained(
            torch.zeros(PALETTE_SIZE, 2 * pixels.shape[1]), False
        )

    def forward(self, images: Tensor) -> Tensor:
        pixels = images.nan_to_num().movedim(1, -1)
        # Squared distances, up to a constant per pixel.
        distances = F.linear(pixels.detach(), -2 * self.palette, self.palette.square().sum(1))
        # The per-color term learns more slowly than `shared`, so similar colors stay similar.
        scale, shift = (self.shared + self.table(distances.argmin(-1)) / 8).chunk(2, -1)
        return torch.movedim((1 + scale) * pixels + shift, -1, 1)


def compute_style(maps: Tensor) -> Tensor:
    """Return each channel's mean and standard deviation as [2, N, channels, 1, 1], ignoring NaN."""
    valid = ~maps.isnan()
    values, count = maps.float().nan_to_num(), valid.sum((2, 3), keepdim=True).clamp(min=1)
    mean = values.sum((2, 3), keepdim=True) / count
    variance = ((values - mean) * valid).square().sum((2, 3), keepdim=True) / count
    return torch.stack([mean, (variance + 1e-5).sqrt()])


def apply_adain(maps: Tensor, target_style: Tensor) -> Tensor:
    """Apply adaptive instance normalization (Huang and Belongie, 2017).

    `target_style` has the layout that `compute_style` returns.
    """
    input_style = compute_style(maps)
    return (maps - input_style[0]) / input_style[1] * target_style[1] + target_style[0]
