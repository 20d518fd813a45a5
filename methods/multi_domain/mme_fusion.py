"""Minimax entropy on several sources, with a learned fusion of their heads."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from geoshift.methods import Batch, Card, Family, Fidelity, Losses, Method, Need, Network, option
from geoshift.methods.blocks.discriminators import reverse_gradient
from geoshift.methods.blocks.entropy import entropy
from geoshift.methods.blocks.multi_source import MultiHeadMethod


class CosineHead(nn.Linear):
    """A linear head on unit-length features, at a temperature of 0.05."""

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(F.normalize(features)) / 0.05


class MMEFusion(MultiHeadMethod):
    """The sources' heads maximize target entropy, the features minimize it, and a layer fuses."""

    card = Card(
        name="mme-fusion",
        paper="Al Rahhal et al., 2021, IEEE GRSL 18: its abstract, and Xu et al., 2022",
        family=Family.MULTI_DOMAIN,
        needs={Need.ONE_CLASS},
        settings={"multi-source"},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The heads and the weight are those usual for minimax entropy. The summaries "
        "do not say what trains the fusion, so here it is the fused output's loss on all sources.",
    )

    class Options(Method.Options):
        weight: float = option(0.1, search=(0.01, 1))

    options: Options

    def build(self, network: Network) -> None:
        super().build(network)
        self.fusion = nn.Parameter(torch.zeros(self.source_count))

    def build_head(self, network: Network) -> nn.Module:
        return CosineHead(network.feature_dim, network.output_count, bias=False)

    def get_source_weights(self) -> Tensor:
        return self.fusion.softmax(0)

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        target_entropy = entropy(
            self.compute_head_logits(reverse_gradient(target.features, 1))
        ).mean(1)
        fused_logits = (
            self.fuse_logits(self.compute_head_logits(source.features).detach())
            .clamp(min=1e-8)
            .log()
        )
        return {
            "task": self.compute_supervised_loss(source, batch),
            "entropy": -self.options.weight * target.units.mean(target_entropy),
            "fusion": self.kind.loss(replace(source, logits=fused_logits), batch.labels),
        }
