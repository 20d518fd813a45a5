"""SAN: selective adversarial networks for partial adaptation."""

import torch

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, Network, option
from geoshift.methods.blocks.discriminators import DiscriminatorList, scale_by_class
from geoshift.methods.blocks.entropy import entropy
from geoshift.methods.blocks.schedules import compute_sigmoid_ramp


class SAN(Method):
    """A discriminator for each class, weighted by that class's proportion in the target batch."""

    card = Card(
        name="san",
        paper="Cao et al., 2018, CVPR, as in the authors' code",
        family=Family.OPEN_SET,
        needs={Need.ONE_CLASS},
        settings={"partial"},
        tuned_on={"scenes-partial-small"},
        departures="The defaults are the best of about 20 sets on dev. With the code's, a weight "
        "of 1 and an entropy of 0.2, the discriminators hardly learn in a short budget. They are a "
        "quarter as wide as the bottleneck. The class weights are from the target's batch, where "
        "one script has both domains' and the other the whole target's.",
    )

    class Options(Method.Options):
        weight: float = option(5.0, search=(1, 10))
        entropy: float = option(0.0, search=(0, 0.2))

    options: Options

    def build(self, network: Network) -> None:
        self.discriminators = DiscriminatorList(
            [network.feature_dim] * network.output_count, max(network.feature_dim // 4, 8)
        )

    def losses(self, batch: Batch) -> Losses:
        source_output, target_output = self.forward_domains(batch)
        source, target = source_output.units, target_output.units
        class_proportions = target.mean(target.logits.detach().softmax(1))
        strengths = (
            compute_sigmoid_ramp(self.progress) * class_proportions / class_proportions.max()
        )
        class_units = (scale_by_class(units, units.logits.softmax(1)) for units in (source, target))
        class_losses = [
            discriminator.compute_loss(*arguments)
            for discriminator, *arguments in zip(
                self.discriminators.members, *class_units, strengths, strict=True
            )
        ]
        mean_entropy = (
            source.mean(entropy(source.logits)) + target.mean(entropy(target.logits))
        ) / 2
        return {
            "task": self.kind.loss(source_output, batch.labels),
            "domain": self.options.weight * torch.stack(class_losses).sum(),
            "entropy": self.options.entropy * mean_entropy,
        }
