"""Implements the joint adaptation network (JAN)."""

import torch
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Fidelity, Losses, Method, Need, option
from geoshift.methods.blocks.kernels import (
    compute_domain_kernels,
    compute_mmd,
    compute_squared_distances,
)
from geoshift.methods.blocks.unit_sampling import SampledUnits, sample_units

PREDICTION_BANDWIDTH = 1.68


class JAN(Method):
    """Match the joint distribution of features and predictions by MMD with a product kernel."""

    card = Card(
        name="jan",
        paper="Long et al., 2017, ICML, as in the authors' code",
        family=Family.ADVERSARIAL,
        needs={Need.FEATURES, Need.PROBABILITIES},
        fidelity=Fidelity.CHECKED,
        departures="As in the authors' PyTorch code, the estimate uses all pairs and the weight "
        "has no ramp. TLlib adds a constant, and its bandwidths differ slightly.",
    )

    class Options(Method.Options):
        weight: float = option(1.0, search=(0.1, 3))

    options: Options

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        return {
            "task": self.kind.loss(source, batch.labels),
            "mmd": self.options.weight
            * compute_joint_mmd(sample_units(source.units), sample_units(target.units)),
        }


def compute_joint_mmd(source: SampledUnits, target: SampledUnits) -> Tensor:
    """Return the MMD under the product of the feature kernel and the prediction kernel."""
    probabilities = torch.cat([source.logits, target.logits]).softmax(1)
    prediction_kernel = (
        -compute_squared_distances(probabilities, probabilities) / PREDICTION_BANDWIDTH
    ).exp()
    return compute_mmd(
        compute_domain_kernels(source, target).sum(0) * prediction_kernel,
        source.valid,
        target.valid,
    )
