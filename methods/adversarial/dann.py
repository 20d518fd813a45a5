"""Implements the domain-adversarial neural network (DANN)."""

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, Network, option
from geoshift.methods.blocks.discriminators import DomainDiscriminator
from geoshift.methods.blocks.schedules import compute_sigmoid_ramp
from geoshift.tasks.kinds.outputs import Units


class DANN(Method):
    """Learn domain-invariant features with a domain discriminator and gradient reversal."""

    card = Card(
        name="dann",
        paper="Ganin et al., 2016, JMLR 17",
        family=Family.ADVERSARIAL,
        needs={Need.FEATURES},
        departures="The discriminator's width scales with the track's bottleneck, and it has no "
        "dropout.",
    )

    class Options(Method.Options):
        weight: float = option(1.0, search=(0.01, 3))

    options: Options

    def build(self, network: Network) -> None:
        self.discriminator = DomainDiscriminator(network.feature_dim)

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        alignment_losses = self.compute_alignment_losses(source.units, target.units)
        return {"task": self.kind.loss(source, batch.labels), **alignment_losses}

    def compute_alignment_losses(self, source: Units, target: Units) -> Losses:
        """Return the weighted domain loss. Subclasses may add terms."""
        domain_loss = self.discriminator.compute_loss(
            source, target, reversal_strength=compute_sigmoid_ramp(self.progress)
        )
        return {"domain": self.options.weight * domain_loss}
