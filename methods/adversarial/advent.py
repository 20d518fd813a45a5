"""Implements adversarial entropy minimization (ADVENT)."""

from math import log

from torch import Tensor

from geoshift.methods import Card, Family, Need
from geoshift.methods.adversarial.adaptsegnet import AdaptSegNet
from geoshift.tasks.kinds.outputs import Output


class ADVENT(AdaptSegNet):
    """Apply AdaptSegNet to self-information maps, to lower target entropy to the source's level."""

    card = Card(
        name="advent",
        paper="Vu et al., 2019, CVPR, as in the authors' code",
        family=Family.ADVERSARIAL,
        needs={Need.PIXELS, Need.PROBABILITIES},
        departures="The adversarial variant, with the heads and discriminators of adaptsegnet.",
    )

    def compute_discriminator_input(self, output: Output) -> Tensor:
        """Return the weighted self-information `-p log p`, divided by log(class count)."""
        probabilities = super().compute_discriminator_input(output)
        return -probabilities * (probabilities + 1e-30).log() / log(probabilities.shape[-1])
