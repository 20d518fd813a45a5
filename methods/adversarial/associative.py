"""Implements associative domain adaptation, with its walker and visit losses."""

from torch import Tensor

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, option
from geoshift.methods.blocks.unit_sampling import SampledUnits, normalize_columns, sample_domains


class Associative(Method):
    """Make source-target-source random walks preserve the class and visit the target uniformly."""

    card = Card(
        name="associative",
        paper="Haeusser et al., 2017, ICCV, as in the authors' code",
        family=Family.ADVERSARIAL,
        needs={Need.FEATURES, Need.PROBABILITIES},
        departures="Batches are the track's. The authors sample 100 source examples of each class "
        "and 1000 target examples. The weights are those for SVHN to MNIST.",
    )

    class Options(Method.Options):
        walker: float = option(1.0, search=(0.1, 3))
        visit: float = option(0.2, search=(0, 1))
        delay: float = option(0.04, search=(0, 0.3), le=1)

    options: Options

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        walker_loss, visit_loss = compute_association_losses(
            *sample_domains(self.kind, source, target, batch)
        )
        is_active = self.progress >= self.options.delay
        return {
            "task": self.kind.loss(source, batch.labels),
            "walker": (self.options.walker if is_active else 0.0) * walker_loss,
            "visit": (self.options.visit if is_active else 0.0) * visit_loss,
        }


def compute_association_losses(source: SampledUnits, target: SampledUnits) -> tuple[Tensor, Tensor]:
    """Return the walker loss and the visit loss.

    The walker loss is the cross-entropy of the round-trip probabilities against a uniform
    distribution over the start unit's class. The visit loss is that of the probabilities of
    visiting each target unit against a uniform distribution.
    """
    similarity = source.features @ target.features.T
    to_target = similarity.masked_fill(target.valid == 0, -1e30).softmax(1)
    to_source = similarity.T.masked_fill(source.valid == 0, -1e30).softmax(1)
    same_class = source.one_hot @ normalize_columns(source.one_hot).T
    walker_loss = -source.weights @ (same_class * (to_target @ to_source + 1e-8).log()).sum(1)
    return walker_loss, -target.weights @ (source.weights @ to_target + 1e-8).log()
