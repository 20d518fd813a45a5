"""MCSN: a multi-source compensation network for sources with incomplete classes."""

from torch import Tensor

from geoshift.methods import (
    Batch,
    Card,
    Family,
    Fidelity,
    Guess,
    Losses,
    Method,
    Need,
    View,
    option,
)
from geoshift.methods.blocks.multi_source import MultiHeadMethod, average_present_sources
from geoshift.methods.blocks.pseudo_labels import compute_pseudo_label_loss, select_confident
from geoshift.methods.blocks.schedules import compute_sigmoid_ramp
from geoshift.tasks.kinds.outputs import Prediction


class MCSN(MultiHeadMethod):
    """Align each source, and train a target head on the fused predictions of the sources' heads."""

    card = Card(
        name="mcsn",
        paper="Lu, Gong and Zheng, 2020, IEEE TGRS 58: its abstract, and Xu et al., 2022",
        family=Family.MULTI_DOMAIN,
        needs={Need.ONE_CLASS},
        settings={"multi-source"},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The summaries give no losses. Here alignment matches each source's mean to "
        "that of the target samples of its classes. The target's head learns from the confident "
        "pseudo-labels and from all sources.",
    )

    class Options(Method.Options):
        weight: float = option(1.0, search=(0.1, 10))
        pseudo: float = option(1.0, search=(0.1, 1))
        threshold: float = option(0.8, search=(0.5, 0.99), le=1)

    options: Options

    def guess(self, view: View) -> Guess:
        return select_confident(super().predict(view.images), self.options.threshold)

    def losses(self, batch: Batch) -> Losses:
        source, target = self.forward_domains(batch)
        fused_probabilities, source_units = (
            self.predict_probabilities(target.features).detach(),
            self.split_by_source(source.units, batch),
        )
        target_units = [
            target.units.with_weights(weights)
            for weights in self.class_mask.float() @ fused_probabilities.T
        ]
        mean_distances = [
            (first.mean(first.features) - second.mean(second.features)).square().mean()
            for first, second in zip(source_units, target_units, strict=True)
        ]
        pseudo_labels, ramp = (
            select_confident(Prediction(fused_probabilities), self.options.threshold),
            compute_sigmoid_ramp(self.progress),
        )
        return {
            "task": (
                self.compute_supervised_loss(source, batch) + self.kind.loss(source, batch.labels)
            )
            / 2,
            "domain": self.options.weight * average_present_sources(mean_distances, source_units),
            "pseudo": ramp
            * self.options.pseudo
            * compute_pseudo_label_loss(self.kind, target, pseudo_labels),
        }

    def predict(self, images: Tensor) -> Prediction:
        return self.kind.predict(self.network(images))
