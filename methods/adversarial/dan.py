"""Implements the deep adaptation network (DAN)."""

from geoshift.methods import Batch, Card, Family, Fidelity, Losses, Method, Need, option
from geoshift.methods.blocks.kernels import compute_domain_kernels, compute_mmd
from geoshift.methods.blocks.unit_sampling import sample_units


class DAN(Method):
    """Match the distributions of the last two layers by MMD with several Gaussian kernels."""

    card = Card(
        name="dan",
        paper="Long et al., 2015, ICML, as in the authors' code",
        family=Family.ADVERSARIAL,
        needs={Need.FEATURES},
        fidelity=Fidelity.CHECKED,
        departures="Two layers are matched, as in the authors' Caffe model. As in their PyTorch "
        "code, five kernels have equal weights and the estimate uses all pairs. The paper learns "
        "the weights and uses a linear-time estimate, as dsdanet does here. TLlib adds a constant "
        "and counts the diagonal in its bandwidth; skada takes a biased estimate with other "
        "kernels.",
    )

    class Options(Method.Options):
        weight: float = option(1.0, search=(0.1, 3))

    options: Options

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        source_units, target_units = sample_units(source.units), sample_units(target.units)
        kernel = (
            compute_domain_kernels(source_units, target_units)
            + compute_domain_kernels(source_units, target_units, "logits")
        ).sum(0)
        return {
            "task": self.kind.loss(source, batch.labels),
            "mmd": self.options.weight
            * compute_mmd(kernel, source_units.valid, target_units.valid),
        }
