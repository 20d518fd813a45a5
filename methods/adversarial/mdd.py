"""Implements margin disparity discrepancy (MDD)."""

import torch.nn.functional as F
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Fidelity, Losses, Method, Need, Network, option
from geoshift.methods.blocks.discriminators import reverse_gradient
from geoshift.methods.blocks.schedules import compute_sigmoid_ramp
from geoshift.tasks.kinds.outputs import Units


class MDD(Method):
    """Train an adversarial head to maximize margin disparity, and the features to minimize it."""

    card = Card(
        name="mdd",
        paper="Zhang et al., 2019, ICML, as in the authors' code",
        family=Family.ADVERSARIAL,
        needs={Need.PROBABILITIES},
        fidelity=Fidelity.CHECKED,
        departures="The heads are the track's, which are linear. The authors' have two layers.",
    )

    class Options(Method.Options):
        weight: float = option(0.1, search=(0.01, 1))  # scales the reversed gradient
        margin: float = option(4.0, search=(1, 6))

    options: Options

    def build(self, network: Network) -> None:
        self.adversarial_head = network.build_head()

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        strength = self.options.weight * compute_sigmoid_ramp(10 * self.progress)
        source_units, target_units = source.units, target.units
        adversarial_logits = (
            self.adversarial_head(reverse_gradient(units.features, strength))
            for units in (source_units, target_units)
        )
        return {
            "task": self.kind.loss(source, batch.labels),
            "disparity": compute_margin_disparity(
                source_units, target_units, self.options.margin, *adversarial_logits
            ),
        }


def compute_margin_disparity(
    source: Units, target: Units, margin: float, source_logits: Tensor, target_logits: Tensor
) -> Tensor:
    """Return the adversarial head's loss.

    It is low when that head agrees with the main head on the source and disagrees on the target.

    Args:
        margin: The weight of the source term.
        source_logits: The adversarial head's logits for `source`, [units, classes].
        target_logits: The adversarial head's logits for `target`, [units, classes].
    """
    source_loss = F.cross_entropy(source_logits, source.logits.argmax(1), reduction="none")
    agreement = target_logits.softmax(1).gather(1, target.logits.argmax(1, keepdim=True))[:, 0]
    return margin * source.mean(source_loss) - target.mean(
        (1 - agreement + 1e-6).clamp(max=1).log()
    )
