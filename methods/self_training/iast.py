"""Implements instance adaptive self-training (IAST)."""

from collections.abc import Iterator

import numpy as np

from geoshift.methods import (
    Batch,
    Card,
    Family,
    Guess,
    Losses,
    Method,
    Need,
    Network,
    Stage,
    View,
    option,
)
from geoshift.methods.adversarial.adaptsegnet import AdaptSegNet
from geoshift.methods.blocks.entropy import entropy
from geoshift.methods.blocks.feature_maps import to_pixel_output
from geoshift.methods.blocks.pseudo_labels import PseudoLabelStore, select_confident
from geoshift.methods.blocks.staging import RoundBasedMethod
from geoshift.tasks.core.arrays import IGNORE
from geoshift.tasks.kinds.outputs import Prediction

INITIAL_THRESHOLD = 0.9
IMAGES_PER_UPDATE = 2  # the class thresholds are updated after this many images


class IAST(RoundBasedMethod):
    """Self-train with instance-adaptive class thresholds and region-guided regularization."""

    card = Card(
        name="iast",
        paper="Mei et al., 2020, ECCV, as in the authors' code",
        family=Family.SELF_TRAINING,
        needs={Need.PIXELS, Need.PROBABILITIES},
        departures="The warm-up is single-level adaptsegnet with least squares, at the authors' "
        "weight for GTA5, and each round pseudo-labels with the latest weights. As in the authors' "
        "code, the rounds use no source label, and both regularizers are divided by the number of "
        "classes.",
        revision=2,
    )

    class Options(Method.Options):
        warm_up: float = option(0.5, search=(0.3, 0.8), lt=1)
        rounds: int = option(3, search=(1, 5), ge=1)
        portion: float = option(0.2, search=(0.1, 0.5), le=1)
        portion_step: float = option(0.05, search=(0, 0.1))
        momentum: float = option(0.9, search=(0, 0.99), le=1)
        decay: float = option(8.0, search=(0, 16))  # higher selects less of a hard class
        smoothing: float = option(0.1, search=(0, 1))
        sharpening: float = option(3.0, search=(0, 5))
        adversarial: float = option(0.05, search=(0.001, 0.1))  # the weight in the warm-up

    options: Options

    @classmethod
    def stages(cls, options: Options) -> list[Stage]:
        warm_up_options = AdaptSegNet.Options(
            weight=options.adversarial, auxiliary_task=0, auxiliary_weight=0, loss="least-squares"
        )
        return [
            Stage(AdaptSegNet, warm_up_options, options.warm_up),
            Stage(cls, options, 1 - options.warm_up),
        ]

    def build(self, network: Network) -> None:
        self.pseudo_labels = PseudoLabelStore()

    def refresh(self, round_: int) -> None:
        self.pseudo_labels.store_labels(
            self.kind, self.select_pseudo_labels(map(self.predict, self.target.iterate_chunks()))
        )

    def select_pseudo_labels(self, predictions: Iterator[Prediction]) -> Iterator[Guess]:
        """Yield pseudo-labels, updating the class thresholds every `IMAGES_PER_UPDATE` images."""
        options, thresholds = self.options, np.full(self.kind.class_count, INITIAL_THRESHOLD)
        fraction = min(options.portion + self.round_index * options.portion_step, 1)
        groups = (group for chunk in predictions for group in chunk.values.split(IMAGES_PER_UPDATE))
        for values in groups:
            unfiltered = select_confident(Prediction(values))
            confidence = unfiltered.confidence.cpu().numpy()
            classes = unfiltered.classes.cpu().numpy()
            for label, threshold in enumerate(thresholds):
                class_confidence = np.append(confidence[classes == label], threshold)
                quantile = np.quantile(class_confidence, 1 - fraction * threshold**options.decay)
                thresholds[label] = options.momentum * threshold + (1 - options.momentum) * quantile
            thresholds[thresholds >= 1] = 0.999
            yield select_confident(Prediction(values), values.new_tensor(thresholds))

    def guess(self, view: View) -> Guess:
        return Guess(
            self.predict(view.images), self.pseudo_labels.get_labels(self.kind, view).long()
        )

    def losses(self, batch: Batch) -> Losses:
        output = self.network(batch.target.images)
        labels = self.pseudo_labels.get_labels(self.kind, batch.target)
        units, selected_mask = to_pixel_output(output).units, labels.flatten() != IGNORE
        selected_units, ignored_units = (
            units.with_weights(mask) for mask in (selected_mask, ~selected_mask)
        )
        uniform_cross_entropy = selected_units.mean(-units.logits.log_softmax(1).mean(1))
        mean_entropy = ignored_units.mean(entropy(units.logits))
        return {
            "pseudo": self.kind.loss(output, labels),
            "smoothing": self.options.smoothing * uniform_cross_entropy / self.kind.class_count,
            "sharpening": self.options.sharpening * mean_entropy / self.kind.class_count,
        }
