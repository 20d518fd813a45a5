"""Implements cycle-consistent adversarial domain adaptation (CyCADA)."""

import torch
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, Network, option
from geoshift.methods.blocks.discriminators import (
    DomainDiscriminator,
    compute_domain_error_rate,
    compute_domain_loss,
)
from geoshift.methods.blocks.translation import Translating
from geoshift.methods.blocks.unit_sampling import subsample_units

ACCURACY_WINDOW = 20  # steps over which the discriminator's accuracy is averaged


class CyCADA(Translating):
    """Translate under cycle and semantic constraints, then align the features adversarially."""

    card = Card(
        name="cycada",
        paper="Hoffman et al., 2018, ICML, and the authors' code",
        family=Family.ADVERSARIAL,
        needs={Need.IMAGES, Need.TRANSLATOR, Need.FEATURES, Need.PROBABILITIES},
        departures="The semantic loss takes its labels from a frozen source network's "
        "predictions, and the two directions have equal weights. One stage both trains on the "
        "translated source and aligns, with shared weights. Its discriminator's input is "
        "features, where the authors' script uses logits. Only the adversarial term is gated on "
        "the discriminator's accuracy, averaged over 20 steps and not 100. The networks are those "
        "of cyclegan and dann.",
    )
    accuracy: Tensor

    class Options(Method.Options):
        warm_up: float = option(0.5, search=(0.3, 0.7), gt=0, lt=1)
        cycle: float = option(10.0, search=(1, 20))
        identity: float = option(5.0, search=(0, 10))
        semantic: float = option(1.0, search=(0.1, 3))
        weight: float = option(0.1, search=(0.01, 1))
        gate: float = option(0.6, search=(0.5, 0.8), le=1)

    options: Options

    def build(self, network: Network) -> None:
        self.discriminator = DomainDiscriminator(network.feature_dim)
        self.register_buffer("accuracy", torch.tensor(0.5))

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        source_units, target_units = subsample_units(source.units), subsample_units(target.units)
        domain_logits = self.discriminator.compute_logits(source_units, target_units, 0)
        error_rate = compute_domain_error_rate(source_units, target_units, *domain_logits)
        self.accuracy = self.accuracy.lerp(1 - error_rate, 1 / ACCURACY_WINDOW)
        adversarial_loss = self.discriminator.compute_adversarial_loss(target_units)
        gated_loss = adversarial_loss * (self.accuracy > self.options.gate)
        return {
            "task": self.kind.loss(source, batch.labels),
            "critic": compute_domain_loss(source_units, target_units, *domain_logits),
            "domain": self.options.weight * gated_loss,
        }
