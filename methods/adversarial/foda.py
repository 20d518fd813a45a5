"""Implements feature and output space dual alignment (FODA) for change detection."""

from dataclasses import replace

import torch
import torch.nn.functional as F

from geoshift.methods import Batch, Card, Family, Fidelity, Losses, Method, Need, Network, option
from geoshift.methods.blocks.discriminators import OutputDiscriminator
from geoshift.methods.blocks.feature_maps import list_feature_maps, map_to_units
from geoshift.methods.blocks.unit_sampling import encode_one_hot


class FODA(Method):
    """Align the two dates' features at unchanged pixels, and change maps with the label maps."""

    card = Card(
        name="foda",
        paper="Zhang et al., 2021, IEEE JSTARS 14: its abstract, and Xu et al., 2022",
        family=Family.ADVERSARIAL,
        needs={Need.PAIRS},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="As its sources describe it, it aligns dates and not domains, so it uses no "
        "target image. They give no formula or weight. Here the distance is L1 on the deepest "
        "feature map, and the discriminator is that of adaptsegnet.",
    )
    traits = replace(Method.traits, uses_target=False)

    class Options(Method.Options):
        feature_weight: float = option(0.1, search=(0.01, 3))
        output_weight: float = option(0.01, search=(0.0001, 0.1))

    options: Options

    def build(self, network: Network) -> None:
        self.discriminator = OutputDiscriminator(network.output_count, self.context.track)

    def losses(self, batch: Batch) -> Losses:
        output, labels = self.network(batch.source.images), batch.labels
        one_hot = encode_one_hot(
            labels.flatten(), torch.ones_like(labels).flatten(), self.kind.class_count
        )
        one_hot = one_hot.view(*labels.shape, -1).float()
        predicted = self.kind.predict(output).values * one_hot.sum(-1, keepdim=True)
        # The siamese encoder's maps are already the absolute differences between the dates.
        differences = map_to_units(
            output.maps[list_feature_maps(output.maps)[-1]], batch.source.images
        )
        map_size = output.maps[list_feature_maps(output.maps)[-1]].shape[2:]
        changed, unchanged = (
            F.adaptive_max_pool2d(mask.float(), map_size).flatten()
            for mask in (labels > 0, labels == 0)
        )
        unchanged_units = differences.with_weights(unchanged * (1 - changed))
        return {
            "task": self.kind.loss(output, labels),
            "features": self.options.feature_weight
            * unchanged_units.mean(unchanged_units.features.mean(1)),
            "output": self.options.output_weight
            * self.discriminator.compute_adversarial_loss(predicted),
            "critic": self.discriminator.compute_loss(one_hot, predicted),
        }
