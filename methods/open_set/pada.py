"""PADA: partial adversarial domain adaptation."""

import torch
import torch.nn.functional as F
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, Network, option
from geoshift.methods.blocks.discriminators import DomainDiscriminator
from geoshift.methods.blocks.schedules import compute_sigmoid_ramp
from geoshift.methods.blocks.staging import RoundBasedMethod

MAX_TARGET_SAMPLES = 4096  # from which the class weights are estimated


class PADA(RoundBasedMethod):
    """Weight each source class by its predicted proportion in the target, in both losses."""

    card = Card(
        name="pada",
        paper="Cao et al., 2018, ECCV, as in the authors' code",
        family=Family.OPEN_SET,
        needs={Need.ONE_CLASS},
        settings={"partial"},
        departures="There are ten rounds, not 24, to suit short budgets. In the discriminator's "
        "loss a weight is relative to the largest of all classes, not of the batch.",
    )
    weights: Tensor

    class Options(Method.Options):
        weight: float = option(1.0, search=(0.1, 3))
        rounds: int = option(10, search=(2, 24), ge=1)
        sharpness: float = option(1.0, search=(0.1, 10))  # of the softmax that gives the weights

    options: Options

    def build(self, network: Network) -> None:
        self.discriminator = DomainDiscriminator(network.feature_dim)
        self.register_buffer("weights", torch.ones(network.output_count))

    def refresh(self, round_: int) -> None:
        if round_:
            logits = torch.cat(
                [
                    self.network(images).logits
                    for images in self.target.select_first(MAX_TARGET_SAMPLES).iterate_chunks()
                ]
            )
            class_proportions = (self.options.sharpness * logits).softmax(1).mean(0)
            self.weights.copy_(class_proportions / class_proportions.max())

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        weights = self.weights[batch.labels.long()]
        source_logits, target_logits = self.discriminator.compute_logits(
            source.units, target.units, compute_sigmoid_ramp(self.progress)
        )
        domain_loss = source.units.mean(weights * F.softplus(-source_logits)) + target.units.mean(
            F.softplus(target_logits)
        )
        return {
            "task": self.kind.loss(source, batch.labels, weights)
            / source.units.mean(weights).clamp(min=1e-12),
            "domain": self.options.weight * domain_loss / 2,
        }
