"""Operations on encoder feature maps and on the outputs of per-pixel kinds."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.kinds.outputs import Output, Units
from geoshift.tasks.kinds.pixels import PixelOutput, compute_valid_mask
from geoshift.tasks.networks.encoders import POOLED


def list_feature_maps(maps: dict[str, Tensor]) -> list[str]:
    """Return the names of the learned spatial maps, from the shallowest to the deepest."""
    if names := [name for name, map_ in maps.items() if map_.ndim == 4 and name != "stride1"]:
        return names
    raise GeoshiftError("This method needs feature maps, but the backbone returns only vectors.")


def add_to_deepest_map(maps: dict[str, Tensor], residual: Tensor) -> dict[str, Tensor]:
    """Add `residual` to the deepest map, and its spatial mean to the end of any pooled vector."""
    updated = {(name := list_feature_maps(maps)[-1]): maps[name].float() + residual}
    if POOLED in maps:
        offset = maps[POOLED].shape[1] - residual.shape[1]  # channels of another encoder branch
        updated[POOLED] = maps[POOLED] + F.pad(residual.mean((2, 3)), (offset, 0))
    return maps | updated


def fill_nodata(images: Tensor) -> Tensor:
    """Replace NaN with the mean of the same image and band."""
    return torch.where(images.isnan(), images.nanmean((2, 3), keepdim=True), images)


def map_to_units(feature_map: Tensor, images: Tensor) -> Units:
    """Return one unit per position of `feature_map`, valid if it covers no no-data pixel."""
    features = feature_map.float().movedim(1, -1).flatten(0, -2)
    valid = -F.adaptive_max_pool2d(-compute_valid_mask(images), list(feature_map.shape[2:]))
    return Units(features, features[:, :0], valid.flatten())


def vectors_to_units(features: Tensor) -> Units:
    """Return one valid unit per row of `features` [N, D], without logits."""
    return Units(features.float(), features[:, :0], features.new_ones(len(features)).float())


def to_pixel_output(output: Output) -> PixelOutput:
    """Return `output` with its logits upsampled to the input resolution."""
    assert isinstance(output, PixelOutput)
    return output.upsample_logits()


def get_common_valid_mask(source: Output, target: Output) -> Tensor:
    """Return a mask [N, rows, columns, 1] of the pixels that are valid in both domains.

    With the same mask on both, a discriminator cannot identify the domain from no-data patterns.
    """
    assert isinstance(source, PixelOutput)
    assert isinstance(target, PixelOutput)
    return (compute_valid_mask(source.images) * compute_valid_mask(target.images))[..., None]


def resize_bilinear(values: Tensor, size: tuple[int, ...]) -> Tensor:
    """Resize `values` [N, rows, columns, channels] to the spatial `size`."""
    return F.interpolate(values.movedim(-1, 1), size, mode="bilinear").movedim(1, -1)


class AuxiliaryHead(nn.Module):
    """A second per-pixel head, on the second deepest feature map."""

    def __init__(self, example: Output) -> None:
        super().__init__()
        self.map_name = list_feature_maps(example.maps)[-2]
        channels = example.maps[self.map_name].shape[1]
        self.layer = nn.Conv2d(channels, example.logits.shape[-1], 3, 1, 1)

    def forward(self, output: Output) -> Output:
        logits = self.layer(output.maps[self.map_name].float()).movedim(1, -1)
        return replace(output, logits=resize_bilinear(logits, output.logits.shape[1:3]))
