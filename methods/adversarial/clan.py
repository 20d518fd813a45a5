"""Implements the category-level adversarial network (CLAN)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, Network, option
from geoshift.methods.blocks.discriminators import OutputDiscriminator, forward_frozen
from geoshift.methods.blocks.feature_maps import get_common_valid_mask, resize_bilinear
from geoshift.tasks.kinds.outputs import Output, Prediction


class CLAN(Method):
    """Weight an output-space adversarial loss at each pixel by the disagreement of two heads."""

    card = Card(
        name="clan",
        paper="Luo et al., 2019, CVPR, as in the authors' code",
        family=Family.ADVERSARIAL,
        needs={Need.PIXELS, Need.PROBABILITIES},
        departures="The heads are the track's, and train with its loss where the authors' code "
        "has a focal loss. The discriminator is that of adaptsegnet. The weights are those for "
        "GTA5.",
    )

    class Options(Method.Options):
        weight: float = option(0.001, search=(0.0001, 0.1))
        local: float = option(40.0, search=(1, 80))
        floor: float = option(0.4, search=(0.1, 1))
        diversity: float = option(0.02, search=(0, 0.1))
        # The fraction of the budget during which every pixel has weight 1.
        delay: float = option(0.05, search=(0, 0.2), le=1)

    options: Options

    def build(self, network: Network) -> None:
        self.second_head = network.build_head()
        self.discriminator = OutputDiscriminator(network.output_count, self.context.track)

    def predict_with_both_heads(self, output: Output) -> Prediction:
        """Predict from the sum of the two heads' logits."""
        return self.kind.predict(
            output.with_head(
                lambda features: self.network.head(features) + self.second_head(features)
            )
        )

    def predict(self, images: Tensor) -> Prediction:
        return self.predict_with_both_heads(self.network(images))

    def compute_pixel_weights(self, output: Output) -> Tensor:
        """Return weights [N, rows, columns] that grow with the heads' cosine distance."""
        first, second = (
            self.kind.predict(head_output).values
            for head_output in (output, output.with_head(self.second_head))
        )
        cosine_distance = (1 - F.cosine_similarity(first, second, -1)) * first.any(-1)
        weights = self.options.floor + self.options.local * cosine_distance
        return weights if self.progress >= self.options.delay else torch.ones_like(weights)

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        source_map, target_map = (
            self.predict_with_both_heads(output).values * get_common_valid_mask(source, target)
            for output in (source, target)
        )
        weights, decay = self.compute_pixel_weights(target), 1 - self.progress
        adversarial_logits, source_logits, target_logits = (
            resize_bilinear(logits.movedim(1, -1), weights.shape[1:])[..., 0]
            for logits in (
                forward_frozen(self.discriminator, target_map),
                *map(self.discriminator, (source_map.detach(), target_map.detach())),
            )
        )
        head_parameters = [
            nn.utils.parameters_to_vector(head.parameters())
            for head in (self.network.head, self.second_head)
        ]
        return {
            "task": self.kind.loss(source, batch.labels)
            + self.kind.loss(source.with_head(self.second_head), batch.labels),
            "domain": self.options.weight
            * decay
            * (weights * F.softplus(-adversarial_logits)).mean(),
            "diversity": self.options.diversity
            * decay
            * (1 + F.cosine_similarity(head_parameters[0], head_parameters[1], 0)),
            "critic": F.softplus(-source_logits).mean()
            + (weights.detach() * F.softplus(target_logits)).mean(),
        }
