"""Implements deep correlation alignment (Deep CORAL)."""

from torch import Tensor

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, option
from geoshift.tasks.kinds.outputs import Units
from geoshift.tasks.ranks import total


class DeepCORAL(Method):
    """Match the covariances of the last layer's outputs."""

    card = Card(
        name="deep-coral",
        paper="Sun and Saenko, 2016, ECCV workshops",
        family=Family.ADVERSARIAL,
        needs={Need.PROBABILITIES},
        departures="The paper sets the weight so that the two losses end about equal. Here it is "
        "fixed. TLlib's loss also matches the means, and lacks the factor of a quarter.",
    )

    class Options(Method.Options):
        weight: float = option(1.0, search=(0.1, 100))

    options: Options

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        distance = compute_coral_distance(source.units, target.units)
        return {
            "task": self.kind.loss(source, batch.labels),
            "coral": self.options.weight * distance,
        }


def compute_coral_distance(source: Units, target: Units) -> Tensor:
    """Return the squared Frobenius distance between the d x d logit covariances, over 4 d^2."""
    return (_compute_covariance(source) - _compute_covariance(target)).square().mean() / 4


def _compute_covariance(units: Units) -> Tensor:
    centered = (units.logits - units.mean(units.logits)) * units.valid[:, None]
    return total(centered.T @ centered) / (units.count_valid() - 1).clamp(min=1)
