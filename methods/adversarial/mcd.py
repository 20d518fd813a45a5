"""Implements maximum classifier discrepancy (MCD)."""

from torch import Tensor

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, Network, Phase, option
from geoshift.tasks.kinds.outputs import Output, Prediction


class MCD(Method):
    """Train two heads to maximize their target discrepancy, and the features to minimize it."""

    card = Card(
        name="mcd",
        paper="Saito et al., 2018, CVPR",
        family=Family.ADVERSARIAL,
        needs={Need.PROBABILITIES},
        departures="The heads are the track's, which are linear. Each step forwards both domains, "
        "so that BatchNorm tracks the same statistics in all of them.",
    )

    class Options(Method.Options):
        weight: float = option(1.0, search=(0.1, 3))
        feature_steps: int = option(4, search=(1, 4), ge=1)

    options: Options

    def build(self, network: Network) -> None:
        self.second_head = network.build_head()

    def phases(self) -> list[Phase]:
        heads = [self.network.head, self.second_head]
        body_modules = self.network.get_body_modules()
        feature_phase = Phase(self.compute_feature_losses, body_modules)
        feature_phases = [feature_phase] * self.options.feature_steps
        return [Phase(self.losses, [self]), Phase(self.compute_head_losses, heads), *feature_phases]

    def losses(self, batch: Batch) -> Losses:
        source, _ = self.forward_domains(batch)
        return {"task": self._compute_supervised_loss(source, batch.labels)}

    def compute_head_losses(self, batch: Batch) -> Losses:
        """Return the heads' objective: fit the source and maximize the target discrepancy."""
        source, target = self.forward_domains(batch)
        return {
            "heads": self._compute_supervised_loss(source, batch.labels)
            - self._compute_discrepancy(target)
        }

    def compute_feature_losses(self, batch: Batch) -> Losses:
        """Return the feature extractor's objective: minimize the target discrepancy."""
        _, target = self.forward_domains(batch)
        return {"discrepancy": self._compute_discrepancy(target)}

    def predict(self, images: Tensor) -> Prediction:
        output = self.network(images)
        return self.kind.predict(
            output.with_head(
                lambda features: self.network.head(features) + self.second_head(features)
            )
        )

    def _compute_supervised_loss(self, output: Output, labels: Tensor) -> Tensor:
        first_loss = self.kind.loss(output, labels)
        return first_loss + self.kind.loss(output.with_head(self.second_head), labels)

    def _compute_discrepancy(self, output: Output) -> Tensor:
        first, second = output.units, output.with_head(self.second_head).units
        difference = first.logits.softmax(-1) - second.logits.softmax(-1)
        return self.options.weight * first.mean(difference.abs().mean(-1))
