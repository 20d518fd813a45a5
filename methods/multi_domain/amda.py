"""AMDA: multi-source adaptation with class-balanced sample weights."""

from dataclasses import replace

from torch import Tensor

from geoshift.methods import Batch, Card, Family, Fidelity, Losses, Method, Need, Network, option
from geoshift.methods.blocks.multi_source import MultiSourceMethod


class AMDA(MultiSourceMethod):
    """One model for all sources, where each class of each source has the same total weight."""

    card = Card(
        name="amda",
        paper="Elshamli, Taylor and Areibi, 2020, IEEE TGRS 58: its abstract, and Xu et al., 2022",
        family=Family.MULTI_DOMAIN,
        needs={Need.ONE_CLASS},
        settings={"multi-source", "generalization"},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The summaries say only that weights counter the sources' imbalance. Here they "
        "are inverse counts, raised to the power `balance`.",
    )
    traits = replace(MultiSourceMethod.traits, uses_target=False)
    weights: Tensor

    class Options(Method.Options):
        balance: float = option(1.0, search=(0.25, 1))

    options: Options

    def build(self, network: Network) -> None:
        weights = (
            self.count_source_class_samples()[self.source_ids, self.source.get_labels()]
            ** -self.options.balance
        )
        self.register_buffer("weights", weights / weights.mean())

    def losses(self, batch: Batch) -> Losses:
        output, weights = self.network(batch.source.images), self.weights[batch.source.index]
        return {"task": self.kind.loss(output, batch.labels, weights)}
