"""Implements batch nuclear-norm maximization (BNM)."""

import torch
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Fidelity, Losses, Method, Need, option
from geoshift.methods.blocks.unit_sampling import SampledUnits, sample_units

PAPER_BATCH_SIZE = 36


class BNM(Method):
    """Maximize the nuclear norm of the target predictions, for both confidence and diversity."""

    card = Card(
        name="bnm",
        paper="Cui et al., 2020, CVPR, and the authors' code",
        family=Family.ADVERSARIAL,
        needs={Need.PROBABILITIES},
        fidelity=Fidelity.CHECKED,
        departures="The norm grows with the number of rows, so it is scaled to the authors' batch "
        "size of 36, and divided by that. Their code divides by the number of classes where that "
        "is smaller.",
    )

    class Options(Method.Options):
        weight: float = option(1.0, search=(0.1, 10))

    options: Options

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        return {
            "task": self.kind.loss(source, batch.labels),
            "nuclear": -self.options.weight * compute_nuclear_norm(sample_units(target.units)),
        }


def compute_nuclear_norm(units: SampledUnits) -> Tensor:
    """Return the nuclear norm of the probabilities, per row of a batch of `PAPER_BATCH_SIZE`."""
    scaled = units.logits.softmax(1) * (units.weights[:, None] / PAPER_BATCH_SIZE).sqrt()
    return torch.sum(torch.linalg.svdvals(scaled.nan_to_num()))
