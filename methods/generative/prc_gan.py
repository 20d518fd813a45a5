"""Implements DualGAN translation with pseudo-label and rotation consistency constraints."""

from geoshift.methods import Batch, Card, Family, Fidelity, Guess, Losses, Need, View, option
from geoshift.methods.blocks.pseudo_labels import compute_pseudo_label_loss, select_confident
from geoshift.methods.blocks.schedules import compute_gaussian_ramp
from geoshift.methods.blocks.translation_losses import compute_rotation_loss, rotate_images
from geoshift.methods.generative.ust_dg import USTDG


class PRCGAN(USTDG):
    """Train on DualGAN's outputs, with target pseudo-labels and a rotation consistency loss."""

    card = Card(
        name="prc-gan",
        paper="Li et al., 2021, ISPRS Journal 175: its abstract, and Xu et al., 2022",
        family=Family.GENERATIVE,
        needs={Need.IMAGES, Need.TRANSLATOR, Need.PIXELS, Need.PROBABILITIES},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The sources name the three constraints and their changing weights, but give "
        "no formula. Here the pseudo-labels are the confident pixels of each step, the rotation "
        "loss is a squared error, and both follow a Gaussian ramp. The translator is that of "
        "ust-dg.",
    )

    class Options(USTDG.Options):
        pseudo: float = option(1.0, search=(0.1, 2))
        rotation: float = option(1.0, search=(0.1, 10))
        threshold: float = option(0.9, search=(0.7, 0.99), le=1)

    options: Options

    def guess(self, view: View) -> Guess:
        return select_confident(self.predict(view.images), self.options.threshold)

    def losses(self, batch: Batch) -> Losses:
        options, quarter_turns, images = self.options, 1 + self.iteration % 3, batch.target.images
        source, target, rotated = self.forward_joint(
            batch.source.images, images, rotate_images(images, quarter_turns)
        )
        guess = select_confident(self.kind.predict(target), options.threshold)
        ramp_weight = compute_gaussian_ramp(self.progress)
        return {
            "task": self.kind.loss(source, batch.labels),
            "pseudo": ramp_weight
            * options.pseudo
            * compute_pseudo_label_loss(self.kind, target, guess),
            "rotation": ramp_weight
            * options.rotation
            * compute_rotation_loss(self.kind, target, rotated, quarter_turns, 2),
        }
