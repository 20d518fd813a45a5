"""IWAN: importance-weighted adversarial networks for partial adaptation."""

from geoshift.methods import Batch, Card, Family, Fidelity, Losses, Method, Need, Network, option
from geoshift.methods.blocks.discriminators import DomainDiscriminator, compute_domain_loss
from geoshift.methods.blocks.entropy import entropy
from geoshift.methods.blocks.schedules import compute_sigmoid_ramp


class IWAN(Method):
    """One discriminator down-weights source-only classes, and a second aligns the domains."""

    card = Card(
        name="iwan",
        paper="Zhang et al., 2018, CVPR, as in TLlib",
        family=Family.OPEN_SET,
        needs={Need.ONE_CLASS},
        settings={"partial"},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="As in TLlib, the domains share one encoder, where the paper has two.",
    )

    class Options(Method.Options):
        weight: float = option(3.0, search=(0.1, 3))
        entropy: float = option(0.1, search=(0, 1))

    options: Options

    def build(self, network: Network) -> None:
        self.discriminator, self.auxiliary_discriminator = (
            DomainDiscriminator(network.feature_dim),
            DomainDiscriminator(network.feature_dim),
        )

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        domain_logits = self.auxiliary_discriminator.compute_logits(
            source.units, target.units, reversal_strength=0
        )
        importance, weight = (-domain_logits[0].detach()).sigmoid(), self.options.weight
        weighted_source = source.units.with_weights(
            importance / (source.units.mean(importance) + 1e-5)
        )
        return {
            "task": self.kind.loss(source, batch.labels),
            "judge": 1.5 * weight * compute_domain_loss(source.units, target.units, *domain_logits),
            "domain": weight
            * self.discriminator.compute_loss(
                weighted_source, target.units, compute_sigmoid_ramp(self.progress)
            ),
            "entropy": self.options.entropy * target.units.mean(entropy(target.logits)),
        }
