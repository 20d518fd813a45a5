"""Dual channel-wise alignment networks (DCAN)."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from geoshift.methods import Batch, Card, Family, Fidelity, Losses, Method, Need, Network, option
from geoshift.methods.blocks.feature_maps import add_to_deepest_map, list_feature_maps
from geoshift.methods.blocks.generators import apply_adain, compute_style
from geoshift.methods.blocks.teachers import EvalModeTeacher


class DCAN(Method):
    """Match channel statistics to a target image's, in a generator and in the deepest map."""

    card = Card(
        name="dcan",
        paper="Wu et al., 2018, ECCV: its abstract, and Xu et al., 2022",
        family=Family.HYBRID,
        # A head that pools would see only the target image's means, with the source's label.
        needs={Need.RESTYLING, Need.IMAGES, Need.SCENES, Need.MAPS},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The references give no formula. The generator's losses are those of Huang and "
        "Belongie (2017), on the first two feature maps of a frozen copy of the track's encoder. "
        "Its small decoder adds a residual to the image after AdaIN on the bands. The network "
        "aligns its deepest feature map.",
    )

    class Options(Method.Options):
        weight: float = option(0.1, search=(0.01, 1))  # of the generator's losses
        deep: float = option(1.0, search=(0, 1), le=1)  # strength of the deepest map's alignment

    options: Options

    def build(self, network: Network) -> None:
        images, maps = self.source.take(np.arange(1)), self.compute_example_maps()
        width = min(network.feature_dim, 64)
        self.frozen_teacher = EvalModeTeacher(network)
        self.perceptual_map_names = list_feature_maps(maps)[:2]
        self.deepest_map_name = list_feature_maps(maps)[-1]
        self.hidden_conv = nn.Conv2d(
            maps[self.perceptual_map_names[-1]].shape[1], width, 3, padding=1
        )
        self.output_conv = nn.Conv2d(width, images.shape[1], 3, padding=1)

    def compute_perceptual_maps(self, images: Tensor) -> list[Tensor]:
        """Return the first two feature maps of the frozen encoder."""
        maps = self.frozen_teacher.network.encoder(images)
        return [maps[name].float() for name in self.perceptual_map_names]

    def stylize_source(self, source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Return `source` [N, C, H, W] in the style of `target`, and the generator's loss."""
        scaler = self.network.encoder.scaler
        # A target image without any valid pixel has no style, so its source image replaces it.
        target = torch.where(target.flatten(1).isnan().all(1)[:, None, None, None], source, target)
        styles = list(map(compute_style, self.compute_perceptual_maps(target)))
        latent = apply_adain(self.compute_perceptual_maps(source)[-1], styles[-1])
        band_matched = apply_adain(scaler(source), compute_style(scaler(target)))
        residual = F.interpolate(
            self.output_conv(self.hidden_conv(latent).relu()), source.shape[2:], mode="bilinear"
        )
        stylized = scaler.inverse_transform(band_matched + residual)
        maps = self.compute_perceptual_maps(stylized)
        style_losses = [
            F.mse_loss(compute_style(map_), style) for map_, style in zip(maps, styles, strict=True)
        ]
        return stylized, F.mse_loss(maps[-1], latent) + torch.stack(style_losses).sum()

    def losses(self, batch: Batch) -> Losses:
        stylized, generator_loss = self.stylize_source(batch.source.images, batch.target.images)
        joint_maps = self.apply_to_batches(self.network.encoder, stylized, batch.target.images)
        maps = {name: map_[: len(stylized)] for name, map_ in joint_maps.items()}
        source_map, target_style = (
            maps[self.deepest_map_name].float(),
            compute_style(joint_maps[self.deepest_map_name][len(stylized) :]),
        )
        maps = add_to_deepest_map(
            maps, self.options.deep * (apply_adain(source_map, target_style) - source_map)
        )
        return {
            "task": self.kind.loss(self.network.decode(stylized, maps), batch.labels),
            "generator": self.options.weight * generator_loss,
        }

    def previews(self, source: Tensor, target: Tensor) -> dict[str, Tensor]:
        return {"translated": self.stylize_source(source, target)[0]}
