"""UAN: universal adaptation network."""

from dataclasses import replace
from math import log

import torch
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, Network, option
from geoshift.methods.blocks.discriminators import DomainDiscriminator
from geoshift.methods.blocks.entropy import entropy
from geoshift.methods.blocks.open_set import normalize_min_max
from geoshift.methods.blocks.schedules import compute_sigmoid_ramp
from geoshift.tasks.kinds.outputs import Output, Prediction


class UAN(Method):
    """Align the samples of shared classes, weighted by domain similarity and prediction entropy."""

    card = Card(
        name="uan",
        paper="You et al., 2019, CVPR, as in the authors' code",
        family=Family.OPEN_SET,
        needs={Need.ONE_CLASS},
        settings={"open", "universal"},
        departures="The source loss is the track's, where the code takes the softmax twice. "
        "Source batches are not balanced by class.",
    )
    traits = replace(Method.traits, exports_network=False)

    class Options(Method.Options):
        weight: float = option(1.0, search=(0.1, 3))
        # On the novelty score, which is from -1 to 1.
        threshold: float = option(0.5, search=(0, 1), ge=-1)

    options: Options

    def build(self, network: Network) -> None:
        self.discriminator, self.auxiliary_discriminator = (
            DomainDiscriminator(network.feature_dim),
            DomainDiscriminator(network.feature_dim),
        )

    def compute_novelty(self, output: Output, temperature: float = 1) -> Tensor:
        """Return each sample's normalized entropy less its similarity to the source."""
        normalized_entropy = entropy(output.logits / temperature) / log(self.kind.class_count)
        return (
            normalized_entropy - torch.sigmoid(self.auxiliary_discriminator(output.features))
        ).detach()

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        source_units = source.units.with_weights(
            normalize_min_max(self.compute_novelty(source, 10))
        )
        target_units = target.units.with_weights(normalize_min_max(-self.compute_novelty(target)))
        return {
            "task": self.kind.loss(source, batch.labels),
            "domain": 2
            * self.options.weight
            * self.discriminator.compute_loss(
                source_units, target_units, compute_sigmoid_ramp(self.progress)
            ),
            "judge": 2
            * self.auxiliary_discriminator.compute_loss(
                source.units, target.units, reversal_strength=0
            ),
        }

    def predict(self, images: Tensor) -> Prediction:
        novelty = self.compute_novelty(output := self.network(images))
        return self.kind.predict(output)._replace(
            novelty=novelty, rejected=novelty > self.options.threshold
        )
