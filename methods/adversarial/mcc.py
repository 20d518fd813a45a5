"""Implements minimum class confusion (MCC)."""

from torch import Tensor

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, option
from geoshift.methods.blocks.entropy import entropy
from geoshift.tasks.kinds.outputs import Units
from geoshift.tasks.ranks import total


class MCC(Method):
    """Minimize the confusion between classes in the predictions on the target."""

    card = Card(
        name="mcc",
        paper="Jin et al., 2020, ECCV",
        family=Family.ADVERSARIAL,
        needs={Need.PROBABILITIES},
    )

    class Options(Method.Options):
        weight: float = option(1.0, search=(0.1, 3))
        temperature: float = option(2.5, search=(1, 4), gt=0)

    options: Options

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        confusion = compute_class_confusion(target.units, self.options.temperature)
        return {
            "task": self.kind.loss(source, batch.labels),
            "mcc": self.options.weight * confusion,
        }


def compute_class_confusion(units: Units, temperature: float) -> Tensor:
    """Return the mean off-diagonal mass of the row-normalized class correlation matrix."""
    logits = units.logits / temperature
    probabilities = logits.softmax(-1)
    # The paper rescales these weights to mean 1. The row normalization below cancels that.
    weights = (1 + (-entropy(logits.detach())).exp()) * units.valid
    confusion = total((probabilities * weights[:, None]).T @ probabilities)
    row_sums = confusion.sum(1)
    return ((row_sums - confusion.diagonal()) / row_sums.clamp(min=1e-12)).mean()
