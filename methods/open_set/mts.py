"""MTS: mutual learning of sample separation and distribution matching."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from geoshift.methods import Batch, Card, Family, Losses, Need, Network, option
from geoshift.methods.blocks.discriminators import forward_frozen
from geoshift.methods.blocks.open_set import BinaryHeads, compute_one_vs_rest_loss, select_lowest
from geoshift.methods.blocks.unit_sampling import encode_one_hot
from geoshift.methods.open_set.sta import SeparatingMethod
from geoshift.tasks.config.track import OptimizerConfig
from geoshift.tasks.kinds.outputs import Output


class MTS(SeparatingMethod):
    """One network separates known from unknown, another aligns, and they learn mutually."""

    card = Card(
        name="mts",
        paper="Chang et al., 2020, arXiv 2003.03787, as in the authors' code",
        family=Family.OPEN_SET,
        needs={Need.ONE_CLASS},
        settings={"open"},
        departures="The one-vs-rest heads read the bottleneck, so that the two networks can "
        "differ on a frozen track too. They are narrower and have no BatchNorm. Both networks are "
        "updated at once.",
    )
    # By then a cosine schedule has applied two thirds of its summed learning rate, which is the
    # fraction of steps in the authors' code.
    REJECTION_START = 0.37

    class Options(SeparatingMethod.Options):
        mutual: float = option(0.2, search=(0.02, 1))
        gap: float = option(0.2, search=(0.02, 1))

    options: Options

    def build(self, network: Network) -> None:
        super().build(network)
        self.separator = deepcopy(network)
        self.similarity_heads = BinaryHeads(network.feature_dim, network.output_count)
        self.gap_heads = BinaryHeads(network.feature_dim, 3)

    def apart(self) -> list[tuple[nn.Module, OptimizerConfig]]:
        recipe, encoder = self.context.track.optimizer, self.separator.encoder
        assert recipe
        encoder_recipe = recipe.model_copy(update={"lr": recipe.lr * recipe.encoder_lr_factor})
        return [(encoder, encoder_recipe)] if list(encoder.parameters()) else []

    def losses(self, batch: Batch) -> Losses:
        (source, target), source_count = self.forward_domains(batch), len(batch.labels)
        separator_output = self.apply_to_batches(
            self.separator, batch.source.images, batch.target.images
        )
        logits = self.similarity_heads(separator_output.features)
        separator_probabilities = logits.sigmoid()
        main_probabilities = forward_frozen(
            self.similarity_heads, torch.cat([source.features, target.features])
        ).sigmoid()
        mutual = (main_probabilities - separator_probabilities.detach()).square() + (
            separator_probabilities - main_probabilities.detach()
        ).square()
        source_similarity, target_similarity = (
            separator_probabilities.detach()
            .sum(1)
            .split([source_count, len(separator_probabilities) - source_count])
        )
        one_hot = encode_one_hot(batch.labels, source.valid, self.kind.class_count)
        return {
            "task": self.kind.loss(source, batch.labels),
            "separator": self.kind.loss(separator_output[:source_count], batch.labels),
            "similar": compute_one_vs_rest_loss(source.units, logits[:source_count], one_hot),
            "mutual": 2 * self.options.mutual * separator_output.units.mean(mutual.mean(1)),
            "gap": self.options.gap
            * self._compute_gap_loss(source, target, source_similarity, target_similarity),
            **self.compute_adaptation_losses(
                source, target, target_similarity, self.progress >= self.REJECTION_START
            ),
        }

    def _compute_gap_loss(
        self, source: Output, target: Output, source_similarity: Tensor, target_similarity: Tensor
    ) -> Tensor:
        """Three heads separate the most confident unknown samples from the known of each domain."""
        pick_count, known_targets = (
            self.options.picks,
            (torch.arange(3, device=self.device) < 2).float(),
        )
        groups = (
            (source, -source_similarity, known_targets),
            (target, -target_similarity, known_targets),
            (target, target_similarity, 1 - known_targets),
        )
        losses = [
            compute_one_vs_rest_loss(
                output.units.with_weights(select_lowest(sort_key, pick_count)),
                self.gap_heads(output.features),
                targets,
            )
            for output, sort_key, targets in groups
        ]
        return torch.stack(losses).mean()
