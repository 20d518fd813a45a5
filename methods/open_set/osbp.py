"""OSBP: open-set domain adaptation by backpropagation."""

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, option
from geoshift.methods.blocks.open_set import OpenSetMethod


class OSBP(OpenSetMethod):
    """The head drives the target's unknown probability to 0.5, and the features away from it."""

    card = Card(
        name="osbp",
        paper="Saito et al., 2018, ECCV, as in the authors' code",
        family=Family.OPEN_SET,
        needs={Need.ONE_CLASS},
        settings={"open"},
    )

    class Options(Method.Options):
        weight: float = option(1.0, search=(0.1, 3))
        boundary: float = option(0.5, search=(0.3, 0.8), le=1)

    options: Options

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        return {
            "task": self.kind.loss(source, batch.labels),
            "boundary": self.options.weight
            * self.compute_boundary_loss(target, self.options.boundary),
        }
