"""Implements TA3N, which applies transferable attention to domain adaptation."""

from dataclasses import replace
from math import log

import torch
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Fidelity, Losses, Method, Need, Network, option
from geoshift.methods.blocks.discriminators import (
    DomainDiscriminator,
    compute_domain_loss,
    get_discriminator_width,
)
from geoshift.methods.blocks.entropy import entropy
from geoshift.methods.blocks.feature_maps import (
    add_to_deepest_map,
    list_feature_maps,
    map_to_units,
    vectors_to_units,
)
from geoshift.methods.blocks.schedules import compute_sigmoid_ramp
from geoshift.methods.blocks.unit_sampling import subsample_units
from geoshift.tasks.kinds.outputs import Output, Prediction


class TA3N(Method):
    """Weight attention and an entropy loss by the entropy of region and image discriminators."""

    card = Card(
        name="ta3n",
        paper="TA3N for degraded scenes: its abstract, and Xu et al., 2022. It adopts TADA (Wang "
        "et al., 2019, AAAI), whose equations are from summaries",
        family=Family.ADVERSARIAL,
        needs={Need.IMAGES, Need.PROBABILITIES},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="One discriminator serves all regions, where TADA has one for each. Attention "
        "is in bits and carries no gradient. Its mean is added to the pooled vector, which is "
        "exact for backbones that use average pooling. On dense kinds, an image's feature is the "
        "mean of its units' features.",
    )
    traits = replace(Method.traits, exports_network=False)

    class Options(Method.Options):
        weight: float = option(1.0, search=(0.01, 3))
        entropy: float = option(0.1, search=(0, 0.3))

    options: Options

    def build(self, network: Network) -> None:
        maps = self.compute_example_maps()
        self.deepest_map_name = list_feature_maps(maps)[-1]
        self.region_discriminator = DomainDiscriminator(
            maps[self.deepest_map_name].shape[1], get_discriminator_width(network.feature_dim)
        )
        self.image_discriminator = DomainDiscriminator(network.feature_dim)

    def forward_with_attention(self, images: Tensor) -> tuple[Output, Tensor]:
        """Return the network's output with attention, and the deepest map before attention."""
        maps = self.network.encoder(images)
        deepest_map = maps[self.deepest_map_name].float()
        with torch.no_grad():
            domain_logits = self.region_discriminator(deepest_map.movedim(1, -1))
            attention = 1 - compute_domain_entropy(domain_logits)
        attended_maps = add_to_deepest_map(maps, deepest_map * attention[:, None])
        return self.network.decode(images, attended_maps), deepest_map

    def losses(self, batch: Batch) -> Losses:
        images = torch.cat([batch.source.images, batch.target.images])
        source_count = len(batch.labels)
        output, deepest_map = self.apply_to_batches(
            self.forward_with_attention, batch.source.images, batch.target.images
        )
        domain_slices = (slice(source_count), slice(source_count, None))
        strength = compute_sigmoid_ramp(self.progress)
        region_units = [
            subsample_units(map_to_units(deepest_map[domain], images[domain]))
            for domain in domain_slices
        ]
        valid = output.valid.reshape(len(images), 1, -1)
        features = output.features.reshape(len(images), valid.shape[2], -1)
        image_features = (valid @ features)[:, 0] / valid.sum(2).clamp(min=1)
        source_units, target_units = (
            vectors_to_units(image_features[domain]) for domain in domain_slices
        )
        domain_logits = self.image_discriminator.compute_logits(
            source_units, target_units, strength
        )
        weights = 1 + compute_domain_entropy(torch.cat(domain_logits).detach())
        weighted_entropy = weights[:, None] * entropy(output.logits).reshape(len(images), -1)
        return {
            "task": self.kind.loss(output[:source_count], batch.labels),
            "regions": self.options.weight
            * self.region_discriminator.compute_loss(region_units[0], region_units[1], strength),
            "images": self.options.weight
            * compute_domain_loss(source_units, target_units, *domain_logits),
            "entropy": self.options.entropy * output.units.mean(weighted_entropy.flatten()),
        }

    def predict(self, images: Tensor) -> Prediction:
        return self.kind.predict(self.forward_with_attention(images)[0])


def compute_domain_entropy(logits: Tensor) -> Tensor:
    """Return the binary entropy of a discriminator's `logits`, in bits."""
    return entropy(torch.stack([logits, torch.zeros_like(logits)], -1)) / log(2)
