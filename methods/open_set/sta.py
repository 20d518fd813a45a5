"""STA: separate to adapt, for open-set domain adaptation."""

import torch.nn.functional as F
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, Network, option
from geoshift.methods.blocks.discriminators import DomainDiscriminator
from geoshift.methods.blocks.open_set import (
    BinaryHeads,
    OpenSetMethod,
    compute_known_alignment_losses,
    compute_one_vs_rest_loss,
    compute_unknown_loss,
    select_lowest,
)
from geoshift.methods.blocks.schedules import compute_sigmoid_ramp
from geoshift.methods.blocks.unit_sampling import encode_one_hot
from geoshift.tasks.kinds.outputs import Output
from geoshift.tasks.networks.encoders import POOLED


class SeparatingMethod(OpenSetMethod):
    """The base of STA and MTS, which align only the known target samples."""

    class Options(Method.Options):
        weight: float = option(0.3, search=(0.03, 1))
        entropy: float = option(0.1, search=(0, 0.3))
        unknown: float = option(0.3, search=(0.03, 1))
        picks: int = option(2, search=(1, 8), ge=1)

    options: Options

    def build(self, network: Network) -> None:
        super().build(network)
        self.discriminator = DomainDiscriminator(network.feature_dim)

    def compute_adaptation_losses(
        self, source: Output, target: Output, known_weights: Tensor, rejecting: bool
    ) -> Losses:
        """Return the alignment, entropy and unknown losses. `known_weights` is [target samples]."""
        options, reversal_strength = self.options, compute_sigmoid_ramp(self.progress)
        terms = compute_known_alignment_losses(
            self.discriminator, source.units, target.units, known_weights, reversal_strength
        )
        unknown_loss = compute_unknown_loss(
            target.units, select_lowest(known_weights, options.picks)
        )
        return {
            "domain": options.weight * terms["domain"],
            "entropy": options.entropy * terms["entropy"],
            "unknown": (options.unknown if rejecting else 0.0) * unknown_loss,
        }


class STA(SeparatingMethod):
    """Separate the target's known samples from its unknown ones, and then align only the known."""

    card = Card(
        name="sta",
        paper="Liu et al., 2019, CVPR, as in the authors' code",
        family=Family.OPEN_SET,
        needs={Need.ONE_CLASS},
        settings={"open"},
        departures="A phase has the fraction of a cosine schedule's summed rate that it has of the "
        "code's steps. The separating heads continue to learn after theirs, since the encoder may "
        "start untrained. They are narrower and have no BatchNorm, and the classifier is not "
        "reset.",
    )
    # The progress at which training of the binary head, alignment and the unknown loss start. By
    # then a cosine schedule has applied 18%, 32% and 86% of its summed learning rate, which are the
    # fractions of steps in the authors' code.
    PHASE_STARTS = 0.09, 0.17, 0.55

    def build(self, network: Network) -> None:
        super().build(network)
        self.similarity_heads = BinaryHeads(network.encoder.width, network.output_count)
        self.binary_head = BinaryHeads(network.encoder.width, 1, network.feature_dim)

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        source_features, target_features = (
            output.maps[POOLED].detach().float() for output in (source, target)
        )
        separating, aligning, rejecting = (self.progress >= start for start in self.PHASE_STARTS)
        similarity, known_logits = (
            self.similarity_heads(target_features).sigmoid().sum(1),
            self.binary_head(target_features)[:, 0],
        )
        least_similar, most_similar = (
            target.units.with_weights(select_lowest(sort_key, self.options.picks))
            for sort_key in (similarity, -similarity)
        )
        adaptation = self.compute_adaptation_losses(
            source, target, known_logits.detach().sigmoid(), rejecting
        )
        one_hot = encode_one_hot(batch.labels, source.valid, self.kind.class_count)
        return {
            "task": self.kind.loss(source, batch.labels),
            "similar": compute_one_vs_rest_loss(
                source.units, self.similarity_heads(source_features), one_hot
            ),
            "binary": (1.0 if separating else 0.0)
            * (
                most_similar.mean(F.softplus(-known_logits))
                + least_similar.mean(F.softplus(known_logits))
            ),
            **{name: (1.0 if aligning else 0.0) * loss for name, loss in adaptation.items()},
        }
