"""Implements AdaptSegNet, adversarial adaptation in the output space."""

from typing import Literal

from torch import Tensor

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, Network, choice, option
from geoshift.methods.blocks.discriminators import OutputDiscriminator
from geoshift.methods.blocks.feature_maps import AuxiliaryHead, get_common_valid_mask
from geoshift.tasks.kinds.outputs import Output

Loss = Literal["cross-entropy", "least-squares"]


class AdaptSegNet(Method):
    """Align the source and target output maps adversarially, at two depths of the network."""

    card = Card(
        name="adaptsegnet",
        paper="Tsai et al., 2018, CVPR, as in the authors' code",
        family=Family.ADVERSARIAL,
        needs={Need.PIXELS},
        departures="The auxiliary head is one convolution. The discriminators' width scales with "
        "the track's decoder, and they use the track's optimizer. In dehazing their input is the "
        "restored image.",
    )

    class Options(Method.Options):
        weight: float = option(0.001, search=(0.0001, 0.1))
        auxiliary_task: float = option(0.1, search=(0, 0.5))
        auxiliary_weight: float = option(0.0002, search=(0, 0.02))
        loss: Loss = choice("cross-entropy", search=("cross-entropy", "least-squares"))

    options: Options

    def build(self, network: Network) -> None:
        if not hasattr(self, "auxiliary"):  # may come from an earlier stage
            self.auxiliary = AuxiliaryHead(self.compute_example_output())
        least_squares = self.options.loss == "least-squares"
        self.discriminator, self.auxiliary_discriminator = (
            OutputDiscriminator(network.output_count, self.context.track, least_squares)
            for _ in range(2)
        )

    def compute_discriminator_input(self, output: Output) -> Tensor:
        """Return the map that a discriminator classifies, [N, rows, columns, channels]."""
        return self.kind.predict(output).values

    def losses(self, batch: Batch) -> Losses:
        return self.compute_alignment_losses(*self.forward_domains(batch), batch.labels)

    def compute_alignment_losses(self, source: Output, target: Output, labels: Tensor) -> Losses:
        """Return the supervised, adversarial and discriminator losses of both heads."""
        options, valid_mask = self.options, get_common_valid_mask(source, target)
        source_map = self.compute_discriminator_input(source) * valid_mask
        target_map = self.compute_discriminator_input(target) * valid_mask
        terms = {
            "task": self.kind.loss(source, labels),
            "domain": options.weight * self.discriminator.compute_adversarial_loss(target_map),
            "critic": self.discriminator.compute_loss(source_map, target_map),
        }
        if options.auxiliary_task or options.auxiliary_weight:
            auxiliary_source, discriminator = self.auxiliary(source), self.auxiliary_discriminator
            source_map = self.compute_discriminator_input(auxiliary_source) * valid_mask
            target_map = self.compute_discriminator_input(self.auxiliary(target)) * valid_mask
            terms["auxiliary"] = options.auxiliary_task * self.kind.loss(auxiliary_source, labels)
            adversarial_loss = discriminator.compute_adversarial_loss(target_map)
            terms["domain"] = terms["domain"] + options.auxiliary_weight * adversarial_loss
            terms["critic"] = terms["critic"] + discriminator.compute_loss(source_map, target_map)
        return terms
