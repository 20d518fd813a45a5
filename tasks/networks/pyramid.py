"""A timm backbone as a feature pyramid, whose resolution halves from each map to the next."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from geoshift.tasks.config.track import Track
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.networks.encoders import ChannelStatistics, TimmEncoder

STRIDES = (2, 4, 8, 16, 32)


class PyramidEncoder(TimmEncoder):
    """An encoder with maps named `stride4`, `stride8` and so on. `stride1` is the normalized image.

    Attributes:
        stages: The index of the backbone stage for each stride.
        channels: The channel count of each map, by name.
    """

    def __init__(
        self, track: Track, bands: list[str], get_source_statistics: Callable[[], ChannelStatistics]
    ) -> None:
        super().__init__(track, bands, get_source_statistics)
        tile_size, window_size = track.build_grid().size, track.build_grid(evaluation=True).size
        if self.model.pretrained_cfg.get("fixed_input_size") and window_size != tile_size:
            raise GeoshiftError(
                f"'{track.backbone}' has a fixed input size, {tile_size}, but `tiles.window` gives "
                f"{window_size}. Remove `tiles.window`."
            )
        patch_size = getattr(getattr(self.model, "patch_embed", None), "patch_size", [1])[0]
        if tile_size % patch_size:
            raise GeoshiftError(
                f"`size` must be a multiple of the patch size of '{track.backbone}', "
                f"{patch_size}, not {tile_size}."
            )
        with torch.no_grad():
            dummy_input = torch.zeros(1, len(bands), tile_size, tile_size)
            maps = self._forward_stages(dummy_input, self.model.eval(), None)
        self.model.train()
        strides = [tile_size / feature_map.shape[-1] for feature_map in maps]
        if len(set(strides)) == 1 and len(maps) > 1:
            # A plain transformer has one scale, so the outputs of four evenly spaced blocks are
            # resized to four strides.
            depths = np.linspace(-1, len(maps) - 1, 5)[1:].round().astype(int).clip(min=0)
            stages = dict(zip(STRIDES[1:], depths.tolist(), strict=True))
        else:
            stages = {
                int(stride): stage for stage, stride in enumerate(strides) if stride in STRIDES
            }
        self.stages = {stride: stage for stride, stage in stages.items() if stride <= track.stride}
        if not self.stages.keys() >= {stride for stride in STRIDES[1:] if stride <= track.stride}:
            raise GeoshiftError(f"'{track.backbone}' lacks maps at strides 4 to {track.stride}.")
        self.stage_indices = sorted(set(self.stages.values()))
        self.channels = {"stride1": len(bands)}
        self.channels |= {
            f"stride{stride}": maps[stage].shape[1] for stride, stage in self.stages.items()
        }
        self.model.prune_intermediate_layers(self.stage_indices)

    def encode(self, z_scores: Tensor) -> dict[str, Tensor]:
        outputs = self._forward_stages(z_scores, self.model, self.stage_indices)
        stage_outputs = dict(zip(self.stage_indices, outputs, strict=True))
        maps = {"stride1": z_scores}
        for stride, stage in self.stages.items():
            size, feature_map = z_scores.shape[-1] // stride, stage_outputs[stage]
            if feature_map.shape[-1] != size:
                feature_map = F.interpolate(feature_map, size, mode="bilinear")
            maps[f"stride{stride}"] = feature_map
        return maps

    @staticmethod
    def _forward_stages(z_scores: Tensor, model: Any, indices: list[int] | None) -> list[Tensor]:
        return list(
            model.forward_intermediates(z_scores, indices, stop_early=True, intermediates_only=True)
        )
