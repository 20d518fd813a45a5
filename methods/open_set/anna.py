"""ANNA: open-set adaptation by adjustment and decoupled alignment."""

import torch
import torch.nn.functional as F
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, Network, option
from geoshift.methods.blocks.discriminators import DiscriminatorList, reverse_gradient
from geoshift.methods.blocks.feature_maps import list_feature_maps, vectors_to_units
from geoshift.methods.blocks.open_set import (
    OpenSetMethod,
    compute_unknown_log_odds,
    compute_unknown_loss,
)
from geoshift.tasks.kinds.classification import ClassificationNetwork
from geoshift.tasks.kinds.outputs import Output, Units
from geoshift.tasks.ranks import total


class ANNA(OpenSetMethod):
    """Detect novel-class regions of source images, and align base and novel regions separately."""

    card = Card(
        name="anna",
        paper="Li et al., 2023, CVPR, as in the authors' code",
        family=Family.OPEN_SET,
        needs={Need.ONE_CLASS, Need.IMAGES},
        settings={"open"},
        departures="The two updates are one, and no gradient is clipped. The discriminators are as "
        "narrow as the bottleneck, and have no BatchNorm. With few classes, `top` is lowered so "
        "that a position can be novel. The encoder's pooled vector must be the mean of its last "
        "maps.",
    )
    network: ClassificationNetwork

    class Options(Method.Options):
        warm_up: float = option(0.15, search=(0.1, 0.4), le=1)
        top: int = option(3, search=(1, 5), ge=1)
        weight: float = option(1.0, search=(0.1, 3))
        adjust: float = option(1.0, search=(0.1, 1), le=1)

    options: Options

    def build(self, network: Network) -> None:
        super().build(network)
        width = network.encoder.width
        if self.get_position_features(self.compute_example_output()).shape[2] != width:
            raise ValueError("the encoder's pooled vector is not the mean of its last maps")
        self.discriminators = DiscriminatorList([width, width], network.feature_dim)

    def get_position_features(self, output: Output) -> Tensor:
        """Return the last feature maps as [images, positions, channels]."""
        names = (
            ["spectral", "spatial"]
            if "spectral" in output.maps
            else list_feature_maps(output.maps)[-1:]
        )
        return torch.cat([output.maps[name].float().flatten(2).mT for name in names], 2)

    def classify_positions(self, position_features: Tensor) -> Tensor:
        """Return each position's logits, under BatchNorm's running statistics."""
        self.network.neck.eval()
        features = self.network.neck(position_features.flatten(0, 1)).unflatten(
            0, position_features.shape[:2]
        )
        self.train(self.training)
        return self.compute_logits(reverse_gradient(features, -0.2))

    def compute_adjustment(self, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Return the loss of the source's novel positions, and their fraction of those counted."""
        known_logits = logits.detach()[..., :-1]
        true_logits = known_logits.gather(
            2, labels.long().view(-1, 1, 1).expand(-1, known_logits.shape[1], 1)
        )
        true_class_ranks = (known_logits > true_logits).sum(2)
        base, novel = (
            (true_class_ranks == 0).float(),
            (true_class_ranks >= min(self.options.top, known_logits.shape[2] - 1)).float(),
        )
        is_counted = (novel.sum(1) > 0) & (base.sum(1) > novel.sum(1))
        is_counted = (is_counted & (total(is_counted.float().sum()) > 1))[:, None]
        novel, novel_fraction = (
            novel * is_counted,
            total((novel * is_counted).sum())
            / total(((novel + base) * is_counted).sum()).clamp(min=1),
        )
        flat_logits = logits.flatten(0, 1)
        return compute_unknown_loss(
            Units(flat_logits, flat_logits, torch.ones_like(flat_logits[:, 0])), novel.flatten()
        ), novel_fraction

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        adapting, position_features = (
            self.progress >= self.options.warm_up,
            [self.get_position_features(source), self.get_position_features(target)],
        )
        logits = [self.classify_positions(values) for values in position_features]
        novel_loss, novel_fraction = self.compute_adjustment(logits[0], batch.labels)
        novel_fraction = (self.options.adjust if adapting else 0.0) * novel_fraction
        unknown_probabilities = [
            compute_unknown_log_odds(values.detach().flatten(0, 1)).sigmoid() for values in logits
        ]
        source_units, target_units = (
            vectors_to_units(values.flatten(0, 1)) for values in position_features
        )
        domain_losses = []
        for discriminator, (source_weights, target_weights) in zip(
            self.discriminators.members,
            ([1 - probability for probability in unknown_probabilities], unknown_probabilities),
            strict=True,
        ):
            domain_logits = discriminator.compute_logits(source_units, target_units, 0.1)
            domain_losses += [
                source_units.mean(source_weights * F.softplus(-domain_logits[0])),
                target_units.mean(target_weights * F.softplus(domain_logits[1])),
            ]
        weight = self.options.weight if adapting else 0.0
        return {
            "task": (1 - novel_fraction) * self.kind.loss(source, batch.labels),
            "novel": novel_fraction * novel_loss,
            "domain": weight * torch.stack(domain_losses).sum(),
            "boundary": weight * self.compute_boundary_loss(target, 0.5, reversal_strength=0.5),
        }
