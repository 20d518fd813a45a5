"""The encoder-decoder network of the kinds that predict a value for each pixel."""

from dataclasses import dataclass, replace
from typing import Self

import torch.nn.functional as F
from torch import Tensor

from geoshift.tasks.config.track import Track
from geoshift.tasks.core.imports import is_import_path
from geoshift.tasks.kinds.base import Network
from geoshift.tasks.kinds.outputs import Output
from geoshift.tasks.networks.decoders import Decoder, UserDecoder
from geoshift.tasks.networks.patch_features import LightDecoder, PatchFeatureEncoder
from geoshift.tasks.networks.pyramid import PyramidEncoder


@dataclass(frozen=True)
class PixelOutput(Output):
    """A forward pass whose units are the decoder's pixels, possibly at a lower resolution."""

    images: Tensor

    def upsample_logits(self) -> Self:
        """Return the output with `logits` and `valid` at the resolution of `images`."""
        size = self.images.shape[2:]
        if self.logits.shape[1:3] == size:
            return self
        logits = F.interpolate(self.logits.movedim(-1, 1), size, mode="bilinear").movedim(1, -1)
        return replace(self, logits=logits, valid=compute_valid_mask(self.images))


def compute_valid_mask(images: Tensor) -> Tensor:
    """Return [N, rows, columns] with 0.0 at no-data pixels (NaN in every band), else 1.0."""
    return (~images[:, 0].isnan()).float()


class PixelNetwork(Network):
    """An encoder, the track's decoder, and a linear head that is applied per pixel."""

    def __init__(
        self, encoder: PyramidEncoder | PatchFeatureEncoder, track: Track, output_count: int
    ) -> None:
        super().__init__()
        self.encoder, self.feature_dim, self.output_count = encoder, track.width, output_count
        library_decoder = LightDecoder if track.uses_patch_features else Decoder
        decoder_class = UserDecoder if is_import_path(track.decoder) else library_decoder
        self.decoder = decoder_class(track, encoder.channels)
        self.head = self.build_head()

    def decode(self, images: Tensor, maps: dict[str, Tensor]) -> PixelOutput:
        features = self.decoder(images, maps).movedim(1, -1).float()
        if features.shape[1] > images.shape[2]:  # of patch features, only no-data is read later
            images = F.interpolate(images[:, :1], features.shape[1:3])
        valid = compute_valid_mask(images)
        if (stride := images.shape[2] // features.shape[1]) > 1:
            valid = -F.max_pool2d(-valid, stride)  # a unit is valid if all of its pixels are
        return PixelOutput(maps, features, self.head(features), valid, self.head, images)
