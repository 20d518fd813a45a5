"""Implements deep domain confusion (DDC)."""

from torch import Tensor

from geoshift.methods import Batch, Card, Family, Fidelity, Losses, Method, Need, option
from geoshift.tasks.kinds.outputs import Units


class DDC(Method):
    """Minimize the distance between the mean features of the two domains."""

    card = Card(
        name="ddc",
        paper="Tzeng et al., 2014, arXiv 1412.3474: its abstract, and the linear MMD of the "
        "transferlearning library",
        family=Family.ADVERSARIAL,
        needs={Need.FEATURES},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The track's bottleneck is the adaptation layer: its depth is not selected by "
        "MMD.",
    )

    class Options(Method.Options):
        weight: float = option(0.25, search=(0.01, 1))

    options: Options

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        return {
            "task": self.kind.loss(source, batch.labels),
            "mmd": self.options.weight * compute_linear_mmd(source.units, target.units),
        }


def compute_linear_mmd(source: Units, target: Units) -> Tensor:
    """Return the squared Euclidean distance between the domains' mean features."""
    return (source.mean(source.features) - target.mean(target.features)).square().sum()
