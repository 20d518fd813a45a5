"""Triplet adversarial domain adaptation (TriADA)."""

import torch
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Fidelity, Losses, Method, Need, Network, option
from geoshift.methods.blocks.discriminators import OutputDiscriminator
from geoshift.methods.blocks.feature_maps import get_common_valid_mask
from geoshift.tasks import ranks
from geoshift.tasks.ranks import gather


class TriADA(Method):
    """Align both domains' outputs against a discriminator of same-domain and mixed pairs."""

    card = Card(
        name="triada",
        paper="Yan et al., 2020, IEEE TGRS 58: its abstract, and Xu et al., 2022",
        family=Family.HYBRID,
        needs={Need.PIXELS},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="Only the adversarial part is implemented, without the paper's class-aware "
        "self-training. The references give no formula. A triplet here is two source output maps "
        "and a target output map. The discriminator is that of adaptsegnet on two stacked maps, "
        "with its loss and weight. The survey also mentions feature alignment, which the abstract "
        "does not.",
    )

    class Options(Method.Options):
        weight: float = option(0.001, search=(0.0001, 0.1))

    options: Options

    def build(self, network: Network) -> None:
        self.discriminator = OutputDiscriminator(2 * network.output_count, self.context.track)

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        anchor, target_map = (
            self.kind.predict(output).values * get_common_valid_mask(source, target)
            for output in (source, target)
        )
        positive, negative = gather_previous_rows(torch.cat([anchor, target_map], -1)).chunk(2, -1)
        same_domain, cross_domain = (
            torch.cat([anchor, positive], -1),
            torch.cat([anchor, negative], -1),
        )
        return {
            "task": self.kind.loss(source, batch.labels),
            "domain": self.options.weight
            * self.discriminator.compute_adversarial_loss(cross_domain),
            "critic": self.discriminator.compute_loss(same_domain, cross_domain),
        }


def gather_previous_rows(rows: Tensor) -> Tensor:
    """Return each row's cyclic predecessor in the global batch, which is interleaved over ranks."""
    world_size, rank = ranks.get_batch_shard()
    indices = torch.arange(len(rows), device=rows.device) * world_size + rank
    return gather(rows)[0][gather(indices)[0].argsort()][indices - 1]
