"""Implements the stepwise adaptive feature norm method (AFN)."""

from torch import Tensor

from geoshift.methods import Batch, Card, Family, Fidelity, Losses, Method, Need, option
from geoshift.tasks.kinds.outputs import Units


class AFN(Method):
    """Increase the feature norms of both domains by a fixed increment at each step."""

    card = Card(
        name="afn",
        paper="Xu et al., 2019, ICCV, as in the authors' code",
        family=Family.ADVERSARIAL,
        needs={Need.FREE_NORM},
        fidelity=Fidelity.CHECKED,
        departures="The stepwise variant, with the settings for Office-31. The track's bottleneck "
        "has no dropout, so the paper's norm-preserving dropout is omitted. The loss has a "
        "constant value, and acts through its gradient.",
    )

    class Options(Method.Options):
        weight: float = option(0.05, search=(0.005, 0.1))
        step: float = option(1.0, search=(0.1, 2))

    options: Options

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        source_loss, target_loss = (
            compute_feature_norm_loss(output.units, self.options.step)
            for output in (source, target)
        )
        return {
            "task": self.kind.loss(source, batch.labels),
            "norm": self.options.weight * (source_loss + target_loss),
        }


def compute_feature_norm_loss(units: Units, increment: float) -> Tensor:
    """Return the mean squared error between each norm and its detached value plus `increment`."""
    norms = units.features.norm(dim=1)
    return units.mean((norms - norms.detach() - increment).square())
