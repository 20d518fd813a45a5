"""Implements batch spectral penalization (BSP)."""

import torch
from torch import Tensor

from geoshift.methods import Card, Family, Fidelity, Losses, Need, option
from geoshift.methods.adversarial.dann import DANN
from geoshift.methods.blocks.unit_sampling import SampledUnits, sample_units
from geoshift.tasks.kinds.outputs import Units

PAPER_BATCH_SIZE = 36


class BSP(DANN):
    """DANN, with a penalty on the largest singular value of each domain's features."""

    card = Card(
        name="bsp",
        paper="Chen et al., 2019, ICML, as in the authors' code",
        family=Family.ADVERSARIAL,
        needs={Need.FEATURES},
        fidelity=Fidelity.CHECKED,
        departures="The penalty grows with the number of rows, so it is scaled to the authors' "
        "batch size of 36. TLlib's weight is twice the authors'. The discriminator is that of "
        "dann.",
    )

    class Options(DANN.Options):
        penalty: float = option(0.0001, search=(0.00001, 0.01))

    options: Options

    def compute_alignment_losses(self, source: Units, target: Units) -> Losses:
        source_penalty = compute_spectral_penalty(sample_units(source))
        target_penalty = compute_spectral_penalty(sample_units(target))
        spectral_loss = self.options.penalty * (source_penalty + target_penalty)
        return super().compute_alignment_losses(source, target) | {"spectral": spectral_loss}


def compute_spectral_penalty(units: SampledUnits) -> Tensor:
    """Return the features' largest squared singular value, scaled to `PAPER_BATCH_SIZE` rows."""
    scaled = units.features * (PAPER_BATCH_SIZE * units.weights[:, None]).sqrt()
    return torch.square(torch.linalg.svdvals(scaled.nan_to_num(0, 0, 0))[0])
