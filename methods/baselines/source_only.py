"""Supervised training on the source, which is also a stage of many other methods."""

from dataclasses import replace

from geoshift.methods import Batch, Card, Family, Losses, Method, Network
from geoshift.tasks.kinds.classification import SklearnNetwork


class SourceOnly(Method):
    """Train on the source without target data: the baseline from which gains are measured."""

    card = Card(
        name="source-only",
        paper="none",
        family=Family.BASELINE,
        settings={"closed", "generalization", "source-free", "test-time"},
        shallow=True,
    )
    traits = replace(Method.traits, uses_target=False, reusable=True)

    def build(self, network: Network) -> None:
        if isinstance(network, SklearnNetwork):
            network.fit(self.source.load_samples(), self.source.get_labels())

    def losses(self, batch: Batch) -> Losses:
        return {"task": self.kind.loss(self.network(batch.source.images), batch.labels)}
