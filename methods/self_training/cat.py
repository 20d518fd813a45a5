"""Implements cluster alignment with a teacher (CAT)."""

from math import exp

import torch
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, option
from geoshift.methods.blocks.kernels import compute_squared_distances
from geoshift.methods.blocks.prototypes import compute_prototype_distance
from geoshift.methods.blocks.pseudo_labels import SelfLabelingMethod
from geoshift.methods.blocks.schedules import compute_linear_ramp
from geoshift.methods.blocks.unit_sampling import SampledUnits, normalize_columns, sample_domains


class CAT(SelfLabelingMethod):
    """Cluster each domain's logits by class, and align the centroids of the two domains."""

    card = Card(
        name="cat",
        paper="Deng et al., 2019, ICCV, as in the authors' code",
        family=Family.SELF_TRAINING,
        needs={Need.PROBABILITIES},
        departures="The variant without a discriminator. As in the authors' code, the teacher is "
        "a forward pass with the student's weights, which without dropout equals the student's "
        "pass. The margin is the paper's for photographs; for digits it is 30.",
    )

    class Options(Method.Options):
        weight: float = option(1.0, search=(0.01, 1))
        margin: float = option(3.0, search=(1, 30))

    options: Options

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        source_units, target_units = sample_domains(self.kind, source, target, batch)
        ramp = compute_linear_ramp(self.progress, 0.125, 0.375)
        ramp_weight = exp(-10 * (1 - ramp)) if self.progress >= 0.125 else 0.0
        weight, margin = self.options.weight * ramp_weight, self.options.margin
        centroids = [
            normalize_columns(units.one_hot).T @ units.logits
            for units in (source_units, target_units)
        ]
        in_both_domains = source_units.one_hot.any(0) & target_units.one_hot.any(0)
        return {
            "task": self.kind.loss(source, batch.labels),
            "clusters": weight
            * (
                compute_clustering_loss(source_units, margin)
                + compute_clustering_loss(target_units, margin)
            ),
            "centres": weight
            * compute_prototype_distance(centroids[0], centroids[1], in_both_domains),
        }


def compute_clustering_loss(units: SampledUnits, margin: float) -> Tensor:
    """Return the mean contrastive loss over all pairs of units.

    A pair within a class contributes the mean squared difference of its logits. A pair across
    classes contributes the amount by which that difference is below `margin`.
    """
    distances = compute_squared_distances(units.logits, units.logits) / units.logits.shape[1]
    same_class = units.classes[:, None] == units.classes
    return (
        units.weights
        @ torch.where(same_class, distances, (margin - distances).relu())
        @ units.weights
    )
