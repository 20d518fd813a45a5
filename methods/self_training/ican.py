"""Implements the incremental collaborative and adversarial network (iCAN)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from geoshift.methods import Batch, Card, Family, Guess, Losses, Method, Need, Network, View, option
from geoshift.methods.blocks.discriminators import (
    DiscriminatorList,
    DomainDiscriminator,
    get_discriminator_width,
)
from geoshift.methods.blocks.feature_maps import list_feature_maps, vectors_to_units
from geoshift.methods.blocks.pseudo_labels import PseudoLabelStore, select_confident
from geoshift.methods.blocks.sampling import get_source_labels, iterate_subset_outputs
from geoshift.methods.blocks.schedules import compute_sigmoid_ramp
from geoshift.methods.blocks.staging import RoundBasedMethod
from geoshift.tasks.core.arrays import IGNORE

# The fraction of the budget before pseudo-labels are used and the block weights are learned.
WARM_UP_FRACTION = 0.2


class ICAN(RoundBasedMethod):
    """Make early blocks domain-specific and the last domain-invariant, and add pseudo-labels."""

    card = Card(
        name="ican",
        paper="Zhang et al., 2018, CVPR, as in the authors' code",
        family=Family.SELF_TRAINING,
        needs={Need.ONE_CLASS, Need.IMAGES},
        departures="The discriminators are that of dann, on pooled feature maps. The block "
        "weights are initialized as in the authors' log, and `strictness` is the paper's. The "
        "width of the selection is fixed, not learned; their 0.005 selects almost nothing on a "
        "short budget. Batches are the track's, and only their selected samples contribute to the "
        "pseudo-label loss.",
    )
    threshold: Tensor
    sample_weights: Tensor

    class Options(Method.Options):
        weight: float = option(0.5, search=(0.1, 1))  # for the last, adversarial block
        collaboration: float = option(0.4, search=(0, 1))  # the other blocks' total weight
        # About the largest distance from 0.5 of a selected sample's discriminator probability.
        width: float = option(0.25, search=(0.005, 0.5), gt=0)
        strictness: float = option(3.0, search=(2, 4))
        rounds: int = option(10, search=(5, 20), ge=1)

    options: Options

    def build(self, network: Network) -> None:
        maps = self.compute_example_output().maps
        self.block_names = list_feature_maps(maps)[-4:-1]
        self.discriminator = DomainDiscriminator(network.feature_dim)
        widths = [maps[name].shape[1] for name in self.block_names]
        self.block_discriminators = DiscriminatorList(
            widths, get_discriminator_width(network.feature_dim)
        )
        self.pseudo_labels = PseudoLabelStore()
        self.weight_offsets = nn.Parameter(torch.zeros(len(widths)))

    def refresh(self, round_: int) -> None:
        is_correct = [
            output.logits.argmax(1) == get_source_labels(self, index, view)
            for index, view, output in iterate_subset_outputs(self, self.source)
        ]
        threshold = (self.options.strictness * torch.cat(is_correct).float().mean()).sigmoid()
        # During the warm-up the threshold exceeds 1, so no sample is selected.
        offset = 2 if self.progress < WARM_UP_FRACTION else 0
        self.register_buffer("threshold", threshold + offset)
        index = self.get_round_target_indices()
        guesses, weights = zip(
            *map(self.select_pseudo_labels, self.target.select_subset(index).iterate_chunks()),
            strict=True,
        )
        self.pseudo_labels.store_labels(self.kind, guesses, index)
        self.register_buffer("sample_weights", torch.cat(weights))

    def select_pseudo_labels(self, images: Tensor) -> tuple[Guess, Tensor]:
        """Select confident samples whose discriminator probability is near 0.5.

        Returns:
            The pseudo-labels, and a loss weight for each sample that is 0 unless it is selected.
        """
        output = self.network(images)
        domain_score = (
            0.8 - ((self.discriminator(output.features).sigmoid() - 0.5) / self.options.width) ** 4
        )
        guess = select_confident(self.kind.predict(output))
        guess = guess.where((guess.confidence >= self.threshold) & (domain_score > 0))
        return guess, (domain_score + 0.5) * guess.selected_mask

    def guess(self, view: View) -> Guess:
        return self.select_pseudo_labels(view.images)[0]

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        strength, options = compute_sigmoid_ramp(self.progress), self.options
        offset_scale = 1.0 if self.progress >= WARM_UP_FRACTION else 0.0
        offsets = (self.weight_offsets - self.weight_offsets.mean()) * offset_scale
        block_weights = options.collaboration / len(self.block_names) + offsets
        block_losses = []
        for name, discriminator, weight in zip(
            self.block_names, self.block_discriminators.members, block_weights, strict=True
        ):
            source_units, target_units = (
                vectors_to_units(output.maps[name].mean((2, 3))) for output in (source, target)
            )
            block_losses.append(
                weight.abs()
                * discriminator.compute_loss(source_units, target_units, -weight.sign() * strength)
            )
        labels = self.pseudo_labels.get_labels(self.kind, batch.target)
        weights = self.sample_weights[self.pseudo_labels.get_row_indices(batch.target)]
        cross_entropy = F.cross_entropy(
            target.logits, labels, ignore_index=IGNORE, reduction="none"
        )
        return {
            "task": self.kind.loss(source, batch.labels),
            "pseudo": target.units.mean(weights * cross_entropy),
            "domain": options.weight
            * self.discriminator.compute_loss(source.units, target.units, strength),
            "helpers": torch.stack(block_losses).sum(),
        }
