"""Implements Pseudo-Label with the target as the unlabeled data."""

from geoshift.methods import Batch, Card, Family, Fidelity, Losses, Method, Need, option
from geoshift.methods.blocks.pseudo_labels import (
    SelfLabelingMethod,
    compute_pseudo_label_loss,
    select_confident,
)
from geoshift.methods.blocks.schedules import compute_linear_ramp


class PseudoLabel(SelfLabelingMethod):
    """Train on the network's most probable target classes, with a linearly increasing weight."""

    card = Card(
        name="pseudo-label",
        paper="Lee, 2013, ICML workshops, as summaries and Li et al., 2023 describe it",
        family=Family.SELF_TRAINING,
        needs={Need.PROBABILITIES},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="Softmax outputs, and no denoising pre-training. The ramp from epoch 100 to "
        "600 is converted to fractions of 1000 epochs. As in the paper there is no threshold; "
        "TLlib's is 0.95, with a constant weight.",
    )

    class Options(Method.Options):
        weight: float = option(3.0, search=(0.1, 3))
        threshold: float = option(0.0, search=(0, 0.99), le=1)
        ramp_start: float = option(0.1, search=(0, 0.4), le=1)
        ramp_end: float = option(0.6, search=(0.4, 1), le=1)

    options: Options

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        options = self.options
        guess = select_confident(self.kind.predict(target), options.threshold)
        weight = options.weight * compute_linear_ramp(
            self.progress, options.ramp_start, options.ramp_end
        )
        return {
            "task": self.kind.loss(source, batch.labels),
            "pseudo": weight * compute_pseudo_label_loss(self.kind, target, guess),
        }
