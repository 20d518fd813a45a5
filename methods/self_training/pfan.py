"""Implements the progressive feature alignment network (PFAN)."""

from math import exp

import torch
import torch.nn.functional as F
from torch import Tensor

from geoshift.methods import (
    Batch,
    Card,
    Family,
    Fidelity,
    Guess,
    Losses,
    Method,
    Need,
    Network,
    View,
    option,
)
from geoshift.methods.blocks.discriminators import DomainDiscriminator
from geoshift.methods.blocks.feature_maps import resize_bilinear
from geoshift.methods.blocks.prototypes import (
    Prototypes,
    compute_cosine_similarity,
    compute_prototype_distance,
)
from geoshift.methods.blocks.sampling import compute_source_prototypes, iterate_subset_outputs
from geoshift.methods.blocks.schedules import compute_sigmoid_ramp
from geoshift.methods.blocks.staging import RoundBasedMethod, WarmStartMethod
from geoshift.tasks.core.arrays import IGNORE
from geoshift.tasks.kinds.outputs import Units


class PFAN(RoundBasedMethod, WarmStartMethod):
    """Select the target units that are similar to a source prototype, and align the prototypes."""

    card = Card(
        name="pfan",
        paper="Chen et al., 2019, CVPR, as Li et al., 2023 and a summary of its equations give it",
        family=Family.SELF_TRAINING,
        needs={Need.FEATURES, Need.PROBABILITIES},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="Prototypes are recomputed each round, on dense kinds from a subset of each "
        "pool. Units are selected at each step, which extends the selection to pixels and "
        "proposals. The distance is a mean over classes and features, as in the authors' code, "
        "which otherwise lacks the paper's selection. The discriminator is that of dann.",
    )
    reference_prototypes: Tensor  # the source's prototypes at the start of the round
    prototypes: Tensor  # [domain, class, feature]
    sums: Tensor  # the sum of the batch prototypes in this round
    counts: Tensor  # the number of batches in `sums` that contained each class

    class Options(Method.Options):
        warm_up: float = option(0.5, search=(0.2, 0.7), lt=1)
        rounds: int = option(5, search=(2, 10), ge=1)
        weight: float = option(1.0, search=(0.1, 10))
        critic_weight: float = option(0.2, search=(0.01, 1))
        growth: float = option(0.8, search=(0.2, 1))
        temperature: float = option(1.8, search=(1, 3), gt=0)

    options: Options

    def build(self, network: Network) -> None:
        self.discriminator = DomainDiscriminator(network.feature_dim)

    def select_easy_classes(self, similarity: Tensor) -> Tensor:
        """Return each unit's most similar class, or IGNORE below this round's threshold."""
        threshold = 1 / (1 + exp(-self.options.growth * (self.round_index + 1))) - 0.01
        max_similarity, classes = similarity.max(-1)
        return torch.where(max_similarity >= threshold, classes, IGNORE)

    def guess(self, view: View) -> Guess:
        output = self.network(view.images)
        prediction = self.kind.predict(output)
        similarity = compute_cosine_similarity(output.features, self.reference_prototypes)
        if similarity.shape != prediction.values.shape:
            similarity = resize_bilinear(similarity, prediction.values.shape[1:3])
        valid = prediction.values.any(-1)
        scores = prediction._replace(values=(1 + similarity) / 2 * valid[..., None])
        return Guess(scores, self.select_easy_classes(similarity)).where(valid)

    def refresh(self, round_: int) -> None:
        self.register_buffer("reference_prototypes", compute_source_prototypes(self).means)
        target_chunks = (output.units for *_, output in iterate_subset_outputs(self, self.target))
        target_prototypes = Prototypes.merge(
            self._select_units(units)[1] for units in target_chunks
        )
        self.register_buffer(
            "prototypes", torch.stack([self.reference_prototypes, target_prototypes.means])
        )
        self.register_buffer("sums", torch.zeros_like(self.prototypes))
        self.register_buffer("counts", torch.zeros_like(self.prototypes[..., :1]))

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        options, strength = self.options, compute_sigmoid_ramp(self.stage_progress)
        selected_units, target_prototypes = self._select_units(target.units)
        source_prototypes = Prototypes.from_units(
            source.units, self.kind.get_unit_labels(source, batch.labels)
        )
        updated = self.update_prototypes(
            torch.stack([source_prototypes.means, target_prototypes.means]),
            torch.stack([source_prototypes.present, target_prototypes.present]),
        )
        softened = source.with_head(lambda features: source.head(features) / options.temperature)
        # If no target unit is selected, the discriminator would train on the source only.
        domain_loss = (
            self.discriminator.compute_loss(source.units, selected_units, strength)
            * target_prototypes.present.any()
        )
        return {
            "task": self.kind.loss(softened, batch.labels),
            "domain": options.critic_weight * domain_loss,
            "prototypes": options.weight
            * strength
            * compute_prototype_distance(updated[0], updated[1], updated.any(2).all(0)),
        }

    def update_prototypes(self, means: Tensor, present: Tensor) -> Tensor:
        """Move the prototypes towards this round's mean of the batch prototypes.

        The update rate is the squared cosine similarity between that mean and the current
        prototype.

        Args:
            means: The batch prototypes, [domains, classes, D].
            present: Whether the batch contains each class, [domains, classes].

        Returns:
            The updated prototypes, with a gradient with respect to `means`.
        """
        self.counts += present[..., None]
        mean = (self.sums + means) / self.counts.clamp(min=1)
        update_rate = F.cosine_similarity(mean.detach(), self.prototypes, 2).square()
        update_rate = torch.where(self.prototypes.any(2), update_rate, 1) * present
        updated = self.prototypes.lerp(mean, update_rate[..., None])
        self.sums, self.prototypes = self.sums + means.detach(), updated.detach()
        return updated

    def _select_units(self, units: Units) -> tuple[Units, Prototypes]:
        classes = self.select_easy_classes(
            compute_cosine_similarity(units.features.detach(), self.reference_prototypes)
        )
        return units.with_weights(classes != IGNORE), Prototypes.from_units(units, classes)
