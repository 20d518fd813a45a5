"""OVANet: one-vs-all networks for universal domain adaptation."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, Network, option
from geoshift.methods.blocks.entropy import entropy
from geoshift.methods.blocks.unit_sampling import encode_one_hot
from geoshift.tasks.kinds.outputs import Output, Prediction


class OVANet(Method):
    """One-vs-all heads learn each class's boundary with its hardest negative, and reject."""

    card = Card(
        name="ovanet",
        paper="Saito and Saenko, 2021, ICCV, as in the authors' code",
        family=Family.OPEN_SET,
        needs={Need.ONE_CLASS},
        settings={"open", "universal"},
        departures="The open head's rows are scaled to unit length within the pass, not before "
        "it. Source batches are not balanced by class.",
    )
    traits = replace(Method.traits, exports_network=False)

    class Options(Method.Options):
        entropy: float = option(0.1, search=(0.01, 1))

    options: Options

    def build(self, network: Network) -> None:
        self.open_head = nn.Parameter(
            F.normalize(torch.randn(network.output_count, 2, network.feature_dim), dim=2)
        )

    def compute_inlier_logits(self, output: Output) -> Tensor:
        """Return the logit of being an inlier of each class, as [samples, classes]."""
        outside, inside = F.normalize(self.open_head, dim=2).unbind(1)
        return output.features @ (inside - outside).T

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        inlier_logits, one_hot = (
            self.compute_inlier_logits(source),
            encode_one_hot(batch.labels, source.valid, self.kind.class_count),
        )
        open_set_losses = (F.softplus(-inlier_logits) * one_hot).sum(1) + (
            F.softplus(inlier_logits) * (1 - one_hot)
        ).amax(1)
        target_entropy = entropy(F.pad(self.compute_inlier_logits(target)[..., None], (0, 1))).mean(
            1
        )
        return {
            "task": self.kind.loss(source, batch.labels),
            "borders": source.units.mean(open_set_losses) / 2,
            "entropy": self.options.entropy * target.units.mean(target_entropy),
        }

    def predict(self, images: Tensor) -> Prediction:
        output = self.network(images)
        novelty = -self.compute_inlier_logits(output).gather(
            1, output.logits.argmax(1, keepdim=True)
        )[:, 0]
        return self.kind.predict(output)._replace(novelty=novelty, rejected=novelty > 0)
