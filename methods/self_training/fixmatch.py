"""Implements FixMatch with the target as the unlabeled data."""

from torch import Tensor

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, option
from geoshift.methods.blocks.augmentation import apply_strong_augmentation
from geoshift.methods.blocks.pseudo_labels import (
    SelfLabelingMethod,
    compute_pseudo_label_loss,
    select_confident,
)
from geoshift.methods.blocks.teachers import TeacherStudentMethod
from geoshift.tasks.kinds.outputs import Prediction


class FixMatch(TeacherStudentMethod, SelfLabelingMethod):
    """Use confident predictions on a weakly augmented view to label a strongly augmented one."""

    card = Card(
        name="fixmatch",
        paper="Sohn et al., 2020, NeurIPS, as in the authors' code",
        family=Family.SELF_TRAINING,
        needs={Need.IMAGES, Need.PROBABILITIES},
        departures="The strong view is color jitter, blur and cutout, which suit any bands and "
        "move no label, instead of RandAugment. Both domains have the track's batch size; the "
        "authors sample seven unlabeled images for each labeled one. The moving average used for "
        "prediction spans a thousandth of the budget, as the authors' does, so on small budgets "
        "it equals the network.",
    )

    class Options(Method.Options):
        weight: float = option(1.0, search=(0.1, 3))
        threshold: float = option(0.95, search=(0.7, 0.99), le=1)
        colour: float = option(0.4, search=(0, 0.8))
        cutout: float = option(0.5, search=(0, 0.5))
        horizon: float = option(0.001, search=(0.001, 0.1))

    options: Options

    def losses(self, batch: Batch) -> Losses:
        options, images = self.options, batch.target.images
        augmented_images = apply_strong_augmentation(
            self.network, images, color=options.colour, blur=True, cutout=options.cutout
        )
        source, weak_output, strong_output = self.forward_joint(
            batch.source.images, images, augmented_images
        )
        guess = select_confident(self.kind.predict(weak_output), options.threshold)
        return {
            "task": self.kind.loss(source, batch.labels),
            "pseudo": options.weight * compute_pseudo_label_loss(self.kind, strong_output, guess),
        }

    def predict(self, images: Tensor) -> Prediction:
        return self.kind.predict(self.teacher(images))
