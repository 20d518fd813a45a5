"""WGDT: weighted adversarial alignment with a dynamic rejection threshold."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, Network, option
from geoshift.methods.blocks.discriminators import DomainDiscriminator
from geoshift.methods.blocks.open_set import normalize_min_max
from geoshift.methods.blocks.schedules import compute_sigmoid_ramp
from geoshift.tasks.kinds.outputs import Output, Prediction


class WGDT(Method):
    """Pull each class to a fixed anchor, weight alignment by proximity, and learn a threshold."""

    card = Card(
        name="wgdt",
        paper="Bi et al., 2025, IEEE TGRS 63, as in the authors' code",
        family=Family.OPEN_SET,
        needs={Need.ONE_CLASS},
        settings={"open"},
        departures="The defaults are those for Houston. The threshold learns at the track's "
        "learning rate and with a weight of 1, so that it settles within a short budget.",
    )
    traits = replace(Method.traits, exports_network=False)

    class Options(Method.Options):
        warm_up: float = option(0.12, search=(0, 0.4), le=1)
        anchor: float = option(10.0, search=(5, 15), gt=0)
        pull: float = option(0.1, search=(0.01, 0.3))
        weight: float = option(1.0, search=(0.1, 3))
        margin: float = option(0.01, search=(0.005, 0.3))

    options: Options

    def build(self, network: Network) -> None:
        self.discriminator = DomainDiscriminator(network.feature_dim, 64)
        self.threshold = nn.Parameter(torch.zeros(()))

    def compute_anchor_distances(self, output: Output) -> Tensor:
        """Return the distance of each sample's logits to each class anchor, as [N, C]."""
        anchors = self.options.anchor * torch.eye(
            self.kind.class_count, device=output.logits.device
        )
        distances: Tensor = torch.linalg.vector_norm(output.logits[:, None] - anchors, dim=2)
        return distances

    def compute_novelty(self, distances: Tensor) -> Tensor:
        return (distances * (1 - (-distances).softmax(1))).amin(1)

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        source_distances, target_distances = (
            self.compute_anchor_distances(source),
            self.compute_anchor_distances(target).detach(),
        )
        proximity = normalize_min_max(-target_distances.amin(1))
        gate = 1.0 if self.progress >= self.options.warm_up else 0.0
        domain_logits = self.discriminator.compute_logits(
            source.units, target.units, compute_sigmoid_ramp(self.progress)
        )
        domain_loss = source.units.mean(F.softplus(-domain_logits[0])) + target.units.mean(
            proximity * F.softplus(domain_logits[1])
        )
        threshold_error = (
            self.threshold - self.compute_novelty(target_distances) - self.options.margin
        )
        return {
            # log(1 + sum of exp(true distance - other distance)) is this cross-entropy.
            "task": self.kind.loss(replace(source, logits=-source_distances), batch.labels),
            "pull": self.options.pull
            * source.units.mean(source_distances.gather(1, batch.labels.long()[:, None])[:, 0]),
            "domain": gate * self.options.weight * domain_loss / 2,
            "threshold": gate * target.units.mean(proximity * threshold_error.square()),
        }

    def predict(self, images: Tensor) -> Prediction:
        distances = self.compute_anchor_distances(self.network(images))
        novelty = self.compute_novelty(distances)
        return Prediction(
            (-distances).softmax(1), novelty=novelty, rejected=novelty > self.threshold
        )
