"""DAugNet: multi-source data augmentation by style transfer."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Fidelity, Losses, Method, Need, Stage, option
from geoshift.methods.blocks.staging import extract_options
from geoshift.methods.blocks.style_transfer import StyleTransferNetwork, StyleTransferStage


class DAugNet(Method):
    """Train on source images that a small autoencoder transfers to the style of any domain."""

    card = Card(
        name="daugnet",
        paper="Tasar et al., 2021, IEEE TGRS 59: its abstract, and Xu et al., 2022",
        family=Family.MULTI_DOMAIN,
        needs={Need.IMAGES, Need.TRANSLATOR, Need.PROBABILITIES},
        settings={"multi-source"},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The autoencoder is the track's, with AdaIN at every level. The weight of the "
        "edges is that of semi2i. Each image is restyled, or not, by itself.",
    )
    traits = replace(Method.traits, uses_target=False)
    translator: StyleTransferNetwork

    class Options(Method.Options):
        chance: float = option(0.9, search=(0.3, 1), le=1)
        cycle: float = option(10.0, search=(1, 30))
        identity: float = option(10.0, search=(1, 30))
        edges: float = option(25.0, search=(1, 100))

    options: Options

    @classmethod
    def stages(cls, options: Any) -> list[Stage]:
        return [
            Stage(StyleTransferStage, extract_options(options, StyleTransferStage)),
            Stage(cls, options),
        ]

    @torch.no_grad()
    def apply_random_style(self, images: Tensor) -> Tensor:
        codes = self.translator.codes
        return self.translator.forward(
            images, codes[torch.randint(len(codes), [len(images)], device=images.device)]
        )

    def losses(self, batch: Batch) -> Losses:
        images = batch.source.images
        augment_mask = torch.rand_like(images[:, :1, :1, :1]) < self.options.chance
        output = self.network(torch.where(augment_mask, self.apply_random_style(images), images))
        return {"task": self.kind.loss(output, batch.labels)}

    def previews(self, source: Tensor, target: Tensor) -> dict[str, Tensor]:
        return {
            "translated": self.translator(
                source, self.translator.codes[-1].expand(len(source), -1, -1)
            )
        }
