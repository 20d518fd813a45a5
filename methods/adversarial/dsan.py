"""Implements the deep subdomain adaptation network (DSAN)."""

from torch import Tensor

from geoshift.methods import Batch, Card, Family, Fidelity, Losses, Method, Need, option
from geoshift.methods.blocks.kernels import compute_domain_kernels, compute_weighted_mmd
from geoshift.methods.blocks.schedules import compute_sigmoid_ramp
from geoshift.methods.blocks.unit_sampling import SampledUnits, normalize_columns, sample_domains


class DSAN(Method):
    """Match each class's features, weighting target units by their predicted probability."""

    card = Card(
        name="dsan",
        paper="Zhu et al., 2021, IEEE TNNLS 32, as in the authors' code",
        family=Family.ADVERSARIAL,
        needs={Need.FEATURES, Need.PROBABILITIES},
        fidelity=Fidelity.CHECKED,
        departures="As in the authors' code, the mean is over the classes that a batch has in the "
        "source and predicts in the target.",
    )

    class Options(Method.Options):
        weight: float = option(0.5, search=(0.1, 3))

    options: Options

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        distance = compute_local_mmd(*sample_domains(self.kind, source, target, batch))
        return {
            "task": self.kind.loss(source, batch.labels),
            "mmd": self.options.weight * compute_sigmoid_ramp(self.progress) * distance,
        }


def compute_local_mmd(source: SampledUnits, target: SampledUnits) -> Tensor:
    """Return the mean of the class-wise MMDs, over the classes that occur in both domains."""
    target_probabilities = target.logits.detach().softmax(1) * target.valid[:, None]
    class_distances = compute_weighted_mmd(
        compute_domain_kernels(source, target).sum(0), source.one_hot, target_probabilities
    )
    in_both_domains = source.one_hot.any(0) & target.one_hot.any(0)
    return class_distances @ normalize_columns(in_both_domains.float())
