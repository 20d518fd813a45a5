"""Implements self-adaptive re-weighted adversarial domain adaptation (SRADA)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Fidelity, Losses, Method, Need, Network, option
from geoshift.methods.blocks.discriminators import DomainDiscriminator
from geoshift.methods.blocks.entropy import entropy
from geoshift.methods.blocks.pseudo_labels import SelfLabelingMethod, select_confident
from geoshift.methods.blocks.schedules import compute_sigmoid_ramp
from geoshift.methods.blocks.unit_sampling import SampledUnits, normalize_columns, sample_units
from geoshift.tasks.kinds.outputs import Prediction, Units


class SRADA(SelfLabelingMethod):
    """DANN with entropy-weighted units, entropy minimization and a cross-domain triplet loss."""

    card = Card(
        name="srada",
        paper="Wang and Zhang, 2020, IJCAI, as Li et al., 2023 and a summary of its equations "
        "give it",
        family=Family.SELF_TRAINING,
        needs={Need.FEATURES, Need.PROBABILITIES},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The sources give no distance or schedule. Here each anchor has one random "
        "triplet, distances are squared and between L2-normalized features, and DANN's ramp "
        "applies to all three terms. The discriminator is that of dann.",
    )

    class Options(Method.Options):
        weight: float = option(1.0, search=(0.01, 3))
        entropy: float = option(1.0, search=(0, 1))
        triplets: float = option(1.0, search=(0, 3))
        margin: float = option(0.3, search=(0.1, 1))
        threshold: float = option(0.9, search=(0.7, 0.99), le=1)

    options: Options

    def build(self, network: Network) -> None:
        self.discriminator = DomainDiscriminator(network.feature_dim)

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        options, strength = self.options, compute_sigmoid_ramp(self.progress)
        source_units, target_units = source.units, target.units
        domain_logits = self.discriminator.compute_logits(source_units, target_units, strength)
        source_loss = compute_entropy_weighted_mean(source_units, F.softplus(-domain_logits[0]))
        target_loss = compute_entropy_weighted_mean(target_units, F.softplus(domain_logits[1]))
        domain_loss = source_loss + target_loss
        target_prediction = Prediction(target_units.logits.softmax(1))
        target_classes = select_confident(target_prediction, options.threshold).classes
        domain_samples = (
            sample_units(source_units, self.kind.get_unit_labels(source, batch.labels)),
            sample_units(target_units, target_classes),
        )
        joint_units = SampledUnits._make(map(torch.cat, zip(*domain_samples, strict=True)))
        return {
            "task": self.kind.loss(source, batch.labels),
            "domain": options.weight * domain_loss / 2,
            "entropy": options.entropy * strength * target_units.mean(entropy(target_units.logits)),
            "triplets": options.triplets
            * strength
            * compute_triplet_loss(joint_units, options.margin),
        }


def compute_entropy_weighted_mean(units: Units, losses: Tensor) -> Tensor:
    """Return the mean of `losses`, each scaled by 1 + its unit's entropy / the class count."""
    return units.mean((1 + entropy(units.logits.detach()) / units.logits.shape[1]) * losses)


def compute_triplet_loss(units: SampledUnits, margin: float) -> Tensor:
    """Return the mean triplet loss, with one random positive and negative for each anchor.

    Anchors that have no valid positive or no valid negative are excluded.
    """
    features, same_class = F.normalize(units.features), units.classes[:, None] == units.classes
    off_diagonal = ~torch.eye(len(same_class), dtype=torch.bool, device=same_class.device)
    random_scores = (1 + torch.rand(same_class.shape, device=same_class.device)) * units.valid
    (positive_score, positive_indices) = (random_scores * (same_class & off_diagonal)).max(1)
    (negative_score, negative_indices) = (random_scores * ~same_class).max(1)
    distances = [
        (features - features[indices]).square().sum(1)
        for indices in (positive_indices, negative_indices)
    ]
    return (
        normalize_columns(units.valid * (positive_score * negative_score > 0))
        @ (margin + distances[0] - distances[1]).relu()
    )
