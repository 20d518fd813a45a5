"""Implements the moving semantic transfer network (MSTN)."""

import torch
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, Network, option
from geoshift.methods.blocks.discriminators import DomainDiscriminator
from geoshift.methods.blocks.prototypes import Prototypes
from geoshift.methods.blocks.pseudo_labels import SelfLabelingMethod
from geoshift.methods.blocks.schedules import compute_sigmoid_ramp


class MSTN(SelfLabelingMethod):
    """DANN, with a loss that aligns moving-average class centroids of the two domains."""

    card = Card(
        name="mstn",
        paper="Xie et al., 2018, ICML, as in the authors' code",
        family=Family.SELF_TRAINING,
        needs={Need.FEATURES, Need.PROBABILITIES},
        departures="A class that is absent from a batch keeps its centroid, which in the authors' "
        "code shrinks towards zero. As in that code, the distance is a mean over classes and "
        "features. The discriminator is that of dann.",
    )
    centroids: Tensor  # [domain, class, feature]

    class Options(Method.Options):
        weight: float = option(1.0, search=(0.1, 10))
        critic_weight: float = option(0.2, search=(0.01, 1))
        momentum: float = option(0.7, search=(0, 0.95), lt=1)

    options: Options

    def build(self, network: Network) -> None:
        self.discriminator = DomainDiscriminator(network.feature_dim)
        self.register_buffer("centroids", torch.zeros(2, network.output_count, network.feature_dim))

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        options, strength = self.options, compute_sigmoid_ramp(self.progress)
        source_prototypes = Prototypes.from_units(
            source.units, self.kind.get_unit_labels(source, batch.labels)
        )
        target_prototypes = Prototypes.from_units(target.units, target.units.logits.argmax(1))
        update_rate = (1 - options.momentum) * torch.stack(
            [source_prototypes.present, target_prototypes.present]
        )[..., None]
        centroids = self.centroids.lerp(
            torch.stack([source_prototypes.means, target_prototypes.means]), update_rate
        )
        self.centroids = centroids.detach()
        return {
            "task": self.kind.loss(source, batch.labels),
            "domain": options.critic_weight
            * self.discriminator.compute_loss(source.units, target.units, strength),
            "centres": options.weight * strength * (centroids[0] - centroids[1]).square().mean(),
        }
