"""Implements the conditional domain adversarial network (CDAN)."""

import torch
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Fidelity, Losses, Method, Need, Network, option
from geoshift.methods.blocks.discriminators import DomainDiscriminator, get_discriminator_width
from geoshift.methods.blocks.entropy import entropy
from geoshift.methods.blocks.schedules import compute_sigmoid_ramp
from geoshift.methods.blocks.unit_sampling import subsample_units
from geoshift.tasks.kinds.outputs import Units

# A larger outer product is approximated by random projections to `PROJECTION_DIM` dimensions.
MAX_OUTER_PRODUCT_DIM = 4096
PROJECTION_DIM = 1024


class CDAN(Method):
    """DANN on the outer product of features and predictions, with low-entropy units upweighted."""

    card = Card(
        name="cdan",
        paper="Long et al., 2018, NeurIPS, and the authors' code",
        family=Family.ADVERSARIAL,
        needs={Need.FEATURES, Need.PROBABILITIES},
        fidelity=Fidelity.CHECKED,
        departures="The default is CDAN+E, and `certainty=0` gives plain CDAN. The entropy "
        "weights are normalized in each domain as by the authors, and carry no gradient as in "
        "TLlib. The discriminator is that of dann.",
    )
    feature_projection: Tensor
    class_projection: Tensor

    class Options(Method.Options):
        weight: float = option(1.0, search=(0.01, 3))
        certainty: float = option(1.0, search=(0, 1))

    options: Options

    def build(self, network: Network) -> None:
        product_dim = network.feature_dim * network.output_count
        self.uses_projection = product_dim > MAX_OUTER_PRODUCT_DIM
        if self.uses_projection:
            self.register_buffer(
                "feature_projection", torch.randn(network.feature_dim, PROJECTION_DIM)
            )
            self.register_buffer(
                "class_projection", torch.randn(network.output_count, PROJECTION_DIM)
            )
        hidden_dim = get_discriminator_width(network.feature_dim)
        self.discriminator = DomainDiscriminator(
            PROJECTION_DIM if self.uses_projection else product_dim, hidden_dim
        )

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        source_units = self.condition_features(subsample_units(source.units))
        target_units = self.condition_features(subsample_units(target.units))
        strength = compute_sigmoid_ramp(self.progress)
        return {
            "task": self.kind.loss(source, batch.labels),
            "domain": self.options.weight
            * self.discriminator.compute_loss(source_units, target_units, strength),
        }

    def condition_features(self, units: Units) -> Units:
        """Return units with class-conditioned features, and entropy weights in `valid`."""
        logits = units.logits.detach()
        if self.uses_projection:
            projected_features = units.features @ self.feature_projection
            projected_classes = logits.softmax(1) @ self.class_projection
            conditioned = projected_features * projected_classes / PROJECTION_DIM**0.5
        else:
            conditioned = (logits.softmax(1)[:, :, None] * units.features[:, None]).flatten(1)
        weights = 1 + self.options.certainty * (-entropy(logits)).exp()
        return Units(conditioned, logits, units.valid * weights)
