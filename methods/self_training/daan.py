"""Implements the dynamic adversarial adaptation network (DAAN)."""

import torch
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, Network, option
from geoshift.methods.blocks.discriminators import (
    DiscriminatorList,
    DomainDiscriminator,
    compute_domain_error_rate,
    compute_domain_loss,
    scale_by_class,
)
from geoshift.methods.blocks.pseudo_labels import SelfLabelingMethod
from geoshift.methods.blocks.schedules import compute_sigmoid_ramp
from geoshift.methods.blocks.staging import RoundBasedMethod
from geoshift.methods.blocks.unit_sampling import subsample_units
from geoshift.tasks.kinds.outputs import Units


class DAAN(RoundBasedMethod, SelfLabelingMethod):
    """Balance a global discriminator against class-wise discriminators by their A-distances."""

    card = Card(
        name="daan",
        paper="Yu et al., 2019, ICDM, as Li et al., 2023 and the authors' code have it",
        family=Family.SELF_TRAINING,
        needs={Need.FEATURES, Need.PROBABILITIES},
        departures="The weights are those of the authors' code, where the larger A-distance gets "
        "the larger weight. Here the A-distances come from the discriminators' error rates; the "
        "code takes them from losses of two scales, which can make a weight negative. Predictions "
        "get no gradient from the class discriminators, which are narrower.",
    )
    # Sums over this round: the global error rate, the mean class-wise error rate, the step count.
    error_sums: Tensor
    local_fraction: Tensor  # the class-wise term's fraction of the total weight

    class Options(Method.Options):
        weight: float = option(0.1, search=(0.01, 1))
        class_weight: float = option(0.02, search=(0.002, 0.2))  # per class discriminator
        rounds: int = option(10, search=(5, 50), ge=1)

    options: Options

    def build(self, network: Network) -> None:
        self.discriminator = DomainDiscriminator(network.feature_dim)
        self.class_discriminators = DiscriminatorList(
            [network.feature_dim] * network.output_count, network.feature_dim
        )
        self.register_buffer("error_sums", torch.zeros(3))
        self.register_buffer("local_fraction", torch.tensor(0.5))

    def refresh(self, round_: int) -> None:
        a_distances = 2 * (1 - 2 * self.error_sums[:2] / self.error_sums[2]).clamp(min=0)
        if a_distances.sum() > 0:
            self.local_fraction = a_distances[1] / a_distances.sum()
        self.error_sums.zero_()

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        source_units, target_units = subsample_units(source.units), subsample_units(target.units)
        units_by_class = (
            scale_by_class(units, units.logits.softmax(1)) for units in (source_units, target_units)
        )
        global_stats = self._compute_loss_and_error(self.discriminator, source_units, target_units)
        class_stats = map(
            self._compute_loss_and_error, self.class_discriminators.members, *units_by_class
        )
        local_stats = torch.stack(list(class_stats)).mean(0)
        self.error_sums += torch.stack(
            [global_stats[1], local_stats[1], torch.ones_like(local_stats[1])]
        ).detach()
        return {
            "task": self.kind.loss(source, batch.labels),
            "global": self.options.weight * (1 - self.local_fraction) * global_stats[0],
            "local": self.options.class_weight
            * len(self.class_discriminators.members)
            * self.local_fraction
            * local_stats[0],
        }

    def _compute_loss_and_error(
        self, discriminator: DomainDiscriminator, source: Units, target: Units
    ) -> Tensor:
        """Return the domain loss and the error rate of `discriminator`, stacked."""
        logits = discriminator.compute_logits(source, target, compute_sigmoid_ramp(self.progress))
        loss = compute_domain_loss(source, target, *logits)
        return torch.stack([loss, compute_domain_error_rate(source, target, *logits)])
