"""Implements Domain Adaptive Faster R-CNN."""

import torch
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, Network, option
from geoshift.methods.blocks.discriminators import (
    DomainDiscriminator,
    get_discriminator_width,
    reverse_gradient,
)
from geoshift.methods.blocks.feature_maps import list_feature_maps, map_to_units
from geoshift.tasks.kinds.outputs import Output, Units


class DAFasterRCNN(Method):
    """Align with image-level and instance-level discriminators, under a consistency loss."""

    card = Card(
        name="da-faster-rcnn",
        paper="Chen et al., 2018, CVPR, the authors' code and the port by krumo",
        family=Family.ADVERSARIAL,
        needs={Need.BOXES},
        departures="The weights are the port's, since the authors' code lacks the consistency "
        "term: the discriminators train at full weight, and a tenth of their gradient reaches the "
        "detector. Both discriminators are that of dann.",
    )

    class Options(Method.Options):
        weight: float = option(0.1, search=(0.01, 1))
        consistency: float = option(0.1, search=(0, 1))

    options: Options

    def build(self, network: Network) -> None:
        maps = self.compute_example_maps()
        self.deepest_map_name = list_feature_maps(maps)[-1]
        hidden_dim = get_discriminator_width(network.feature_dim)
        self.image_discriminator = DomainDiscriminator(
            maps[self.deepest_map_name].shape[1], hidden_dim // 2
        )
        self.instance_discriminator = DomainDiscriminator(network.feature_dim)

    def losses(self, batch: Batch) -> Losses:
        images = torch.cat([batch.source.images, batch.target.images])
        source_count = len(batch.labels)
        maps, output = self.apply_to_batches(
            self.forward_with_maps, batch.source.images, batch.target.images
        )
        deepest_map = maps[self.deepest_map_name]
        source, target, weight = output[:source_count], output[source_count:], self.options.weight
        source_regions = map_to_units(deepest_map[:source_count], images[:source_count])
        target_regions = map_to_units(deepest_map[source_count:], images[source_count:])
        return {
            "task": self.kind.loss(source, batch.labels),
            "images": self.image_discriminator.compute_loss(source_regions, target_regions, weight),
            "instances": self.instance_discriminator.compute_loss(
                source.units, target.units, weight
            ),
            **self.compute_extra_losses(images, maps, output),
        }

    def compute_extra_losses(
        self, images: Tensor, maps: dict[str, Tensor], output: Output
    ) -> Losses:
        """Return the terms besides the two domain losses. Subclasses may replace them.

        Args:
            images: The source images, followed by the target images.
            maps: The encoder's feature maps of `images`.
            output: The detector's output for `images`.
        """
        consistency_loss = self.compute_consistency_loss(
            output, map_to_units(maps[self.deepest_map_name], images)
        )
        return {"consistency": self.options.consistency * consistency_loss}

    def compute_consistency_loss(self, output: Output, regions: Units) -> Tensor:
        """Return the mean L1 distance between the domain probabilities of proposal and image.

        The reversal strength is negative, so the features also minimize this loss.
        """
        strength, image_count = -self.options.weight, len(output.valid)
        region_probabilities = self.image_discriminator(
            reverse_gradient(regions.features, strength)
        ).sigmoid()
        valid = regions.valid.view(image_count, -1)
        probability_sums = (region_probabilities.view(image_count, -1) * valid).sum(1)
        image_probabilities = probability_sums / valid.sum(1).clamp(min=1)
        proposal_probabilities = self.instance_discriminator(
            reverse_gradient(output.features, strength)
        ).sigmoid()
        return output.units.mean(
            (proposal_probabilities - image_probabilities[:, None]).abs().flatten()
        )
