"""Implements class-wise distribution adaptation (CDA)."""

import torch

from geoshift.methods import Batch, Card, Family, Fidelity, Losses, Method, Need, Network, option
from geoshift.methods.blocks.discriminators import DiscriminatorList, scale_by_class
from geoshift.methods.blocks.prototypes import Prototypes, compute_prototype_distance
from geoshift.methods.blocks.schedules import compute_sigmoid_ramp
from geoshift.methods.blocks.unit_sampling import subsample_units


class CDA(Method):
    """Align each class with a discriminator, and with class means weighted by probability."""

    card = Card(
        name="cda",
        paper="Liu et al., 2021, IEEE TGRS 59: its abstract, and Xu et al., 2022",
        family=Family.ADVERSARIAL,
        needs={Need.FEATURES, Need.PROBABILITIES},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The sources give no kernel, weights or schedule. Here the probability MMD is "
        "linear and averaged over classes and features, both terms follow DANN's ramp, and the "
        "discriminators weight both domains by their predictions.",
    )

    class Options(Method.Options):
        weight: float = option(1.0, search=(0.01, 3))
        mean_weight: float = option(1.0, search=(0.1, 10))

    options: Options

    def build(self, network: Network) -> None:
        self.discriminators = DiscriminatorList(
            [network.feature_dim] * network.output_count, network.feature_dim
        )

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        source_units, target_units = source.units, target.units
        strength = compute_sigmoid_ramp(self.progress)
        source_by_class, target_by_class = (
            scale_by_class(units, units.logits.softmax(1))
            for units in (subsample_units(source_units), subsample_units(target_units))
        )
        class_losses = [
            discriminator.compute_loss(class_source, class_target, strength)
            for discriminator, class_source, class_target in zip(
                self.discriminators.members, source_by_class, target_by_class, strict=True
            )
        ]
        domain_loss = torch.stack(class_losses).mean()
        source_classes = self.kind.get_unit_labels(source, batch.labels)
        source_prototypes = Prototypes.from_units(source_units, source_classes)
        target_probabilities = target_units.logits.detach().softmax(1)
        target_prototypes = Prototypes.from_units(target_units, target_probabilities)
        prototype_distance = compute_prototype_distance(
            source_prototypes.means,
            target_prototypes.means,
            source_prototypes.present & target_prototypes.present,
        )
        return {
            "task": self.kind.loss(source, batch.labels),
            "domain": self.options.weight * domain_loss,
            "means": self.options.mean_weight * strength * prototype_distance,
        }
