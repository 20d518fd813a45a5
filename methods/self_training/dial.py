"""Implements domain-invariant adversarial learning (DIAL)."""

import torch
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Fidelity, Losses, Method, Need, Network, option
from geoshift.methods.blocks.discriminators import DomainDiscriminator
from geoshift.methods.blocks.prototypes import Prototypes
from geoshift.methods.blocks.pseudo_labels import SelfLabelingMethod, select_confident
from geoshift.tasks.core.arrays import IGNORE
from geoshift.tasks.kinds.outputs import Prediction, Units

# The weights of the source's and the target's center loss, in each third of the budget.
CENTER_LOSS_WEIGHTS = (0.05, 0.0), (0.1, 0.1), (1.0, 1.0)


class DIAL(SelfLabelingMethod):
    """Combine a discriminator with a center loss on source units and confident target units."""

    card = Card(
        name="dial",
        paper="Zhang et al., 2018, arXiv 1811.12751, as Li et al., 2023 and a summary of its "
        "equations give it",
        family=Family.SELF_TRAINING,
        needs={Need.FEATURES, Need.PROBABILITIES},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The objective is divided by 10, so that the task loss has weight 1. The "
        "sources do not give the phases' lengths or the centers' update rate. The discriminator "
        "is that of dann, without its ramp.",
    )
    centers: Tensor  # [classes, D]: the source's class centers

    class Options(Method.Options):
        weight: float = option(0.002, search=(0.0002, 0.05))
        critic_weight: float = option(0.2, search=(0.01, 1))
        threshold: float = option(0.99, search=(0.8, 0.99), le=1)
        rate: float = option(0.5, search=(0.1, 1), le=1)

    options: Options

    def build(self, network: Network) -> None:
        self.discriminator = DomainDiscriminator(network.feature_dim)
        self.register_buffer("centers", torch.zeros(network.output_count, network.feature_dim))

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        options, source_units, target_units = self.options, source.units, target.units
        source_classes = self.kind.get_unit_labels(source, batch.labels)
        target_classes = select_confident(
            Prediction(target_units.logits.softmax(1)), options.threshold
        ).classes
        phase_index = int(self.progress * len(CENTER_LOSS_WEIGHTS))
        source_weight, target_weight = CENTER_LOSS_WEIGHTS[phase_index]
        source_loss = source_weight * self.compute_center_loss(source_units, source_classes)
        target_loss = target_weight * self.compute_center_loss(target_units, target_classes)
        center_loss = source_loss + target_loss
        sums, counts = (
            field.detach() for field in Prototypes.from_units(source_units, source_classes)
        )
        center_update = (sums - counts[:, None] * self.centers) / (1 + counts[:, None])
        self.centers = self.centers + options.rate * center_update
        return {
            "task": self.kind.loss(source, batch.labels),
            "domain": options.critic_weight
            * self.discriminator.compute_loss(source_units, target_units, 1),
            "centres": options.weight * center_loss,
        }

    def compute_center_loss(self, units: Units, classes: Tensor) -> Tensor:
        """Return the mean squared distance of units to their class centers. IGNORE counts as 0."""
        distances = (units.features - self.centers[classes]).square().sum(1)
        return units.mean(distances * (classes != IGNORE))
