"""DAMC: adversarial open-set adaptation with multiple classifiers."""

from math import log

import torch.nn.functional as F
from torch import Tensor

from geoshift.methods import Batch, Card, Family, Fidelity, Losses, Method, Need, Network, option
from geoshift.methods.blocks.discriminators import DomainDiscriminator
from geoshift.methods.blocks.open_set import (
    OpenSetMethod,
    compute_one_vs_rest_loss,
    compute_unknown_log_odds,
)
from geoshift.methods.blocks.unit_sampling import encode_one_hot
from geoshift.tasks.kinds.outputs import Output


class DAMC(OpenSetMethod):
    """OSBP with a per-sample boundary from a second classifier that is trained on the source."""

    card = Card(
        name="damc",
        paper="Shermin et al., 2021, IEEE TMM: its abstract and the authors' code",
        family=Family.OPEN_SET,
        needs={Need.ONE_CLASS},
        settings={"open"},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="In the authors' code the weight cancels out of the target's loss, which "
        "leaves OSBP. Here it is the boundary, as their abstract says. The three updates are one.",
    )

    class Options(Method.Options):
        weight: float = option(1.0, search=(0.1, 3))

    options: Options

    def build(self, network: Network) -> None:
        super().build(network)
        self.supplementary_classifier = DomainDiscriminator(
            network.feature_dim, outputs=network.output_count
        )

    def compute_source_similarity(self, output: Output) -> tuple[Tensor, Tensor]:
        """Return the second classifier's leaky softmax [N, C], and each sample's similarity [N]."""
        logits = F.pad(
            self.supplementary_classifier(output.features.detach()),
            (0, 1),
            value=log(self.kind.class_count),
        )
        leaky_softmax = logits.softmax(1)[:, :-1].clamp(1e-6, 1 - 1e-6)
        known_probability = (-compute_unknown_log_odds(output.logits.detach())).sigmoid()
        return leaky_softmax, (leaky_softmax.sum(1) * known_probability).clamp(1e-6, 1 - 1e-6)

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        (leaky_softmax, source_similarity), (_, target_similarity) = (
            self.compute_source_similarity(source),
            self.compute_source_similarity(target),
        )
        one_hot = encode_one_hot(batch.labels, source.valid, self.kind.class_count)
        return {
            "task": self.kind.loss(source, batch.labels),
            "second": compute_one_vs_rest_loss(source.units, leaky_softmax.logit(), one_hot),
            "domain": -source.units.mean(source_similarity.log())
            - target.units.mean((-target_similarity).log1p()),
            "boundary": self.options.weight
            * self.compute_boundary_loss(target, target_similarity.detach()),
        }
