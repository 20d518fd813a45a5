"""The decoders of segmentation-models-pytorch or of the user, over a `PyramidEncoder`'s maps."""

from segmentation_models_pytorch.decoders.deeplabv3.decoder import DeepLabV3PlusDecoder
from segmentation_models_pytorch.decoders.segformer.decoder import SegformerDecoder
from segmentation_models_pytorch.decoders.unet.decoder import UnetDecoder
from torch import Tensor, nn

from geoshift.tasks.config.track import Track
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.networks.precision import autocast
from geoshift.tasks.networks.user_modules import build_user_module


class Decoder(nn.Module):
    """The track's decoder. It returns `track.width` channels, at stride 1 for U-Net, else at 4."""

    def __init__(self, track: Track, channels: dict[str, int]) -> None:
        super().__init__()
        self.is_unet = track.decoder == "unet"
        self.map_names = [
            name for name in channels if self.is_unet or name not in ("stride1", "stride2")
        ]
        widths = [channels[name] for name in self.map_names]
        # The decoders index a list that starts with the image. All except U-Net then skip stride 2.
        if self.is_unet:  # the last skip connection is the image, to resolve one-pixel structures
            out_channels = [track.width * 2**level for level in reversed(range(len(widths) - 1))]
            self.layers = UnetDecoder([0, *widths], out_channels, len(out_channels))
        elif track.decoder == "segformer":
            self.layers = SegformerDecoder([0, 0, *widths], len(widths) + 1, track.width)
        else:
            atrous_rates = [rate * 16 // track.stride for rate in (6, 12, 18)]
            self.layers = DeepLabV3PlusDecoder(
                [0, 0, *widths], len(widths) + 1, track.width, atrous_rates, track.stride, True, 0.1
            )

    def forward(self, images: Tensor, maps: dict[str, Tensor]) -> Tensor:
        placeholders = [images] if self.is_unet else [images, images[:, :0]]
        with autocast(images.device):
            features: Tensor = self.layers(
                [*placeholders, *(maps[name] for name in self.map_names)]
            )
        return features


class UserDecoder(nn.Module):
    """The decoder at the track's import path. It receives a list of all maps, the finest first."""

    def __init__(self, track: Track, channels: dict[str, int]) -> None:
        super().__init__()
        assert track.decoder
        self.path, self.width = track.decoder, track.width
        self.layers = build_user_module(
            self.path, channels=list(channels.values()), width=self.width
        )

    def forward(self, images: Tensor, maps: dict[str, Tensor]) -> Tensor:
        with autocast(images.device):
            features: Tensor = self.layers(list(maps.values()))
        shape = list(getattr(features, "shape", ()))
        if len(shape) != 4 or shape[1] != self.width or images.shape[2] % shape[2]:
            raise GeoshiftError(
                f"The decoder '{self.path}' must return [N, {self.width}, H, W], where H divides "
                f"the image's {images.shape[2]} rows, not {shape or type(features).__name__}."
            )
        return features
