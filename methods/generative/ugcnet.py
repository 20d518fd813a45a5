"""Implements UGCNet, which applies geometry consistency to translation and segmentation."""

from geoshift.methods import Batch, Card, Family, Fidelity, Losses, Need, option
from geoshift.methods.blocks.translation_losses import compute_rotation_loss, rotate_images
from geoshift.methods.generative.gcgan import GcGAN


class UGCNet(GcGAN):
    """GcGAN, with a loss that makes the network's output maps equivariant to rotation."""

    card = Card(
        name="ugcnet",
        paper="Zhao et al., 2022, IEEE GRSL 19: its abstract, and Xu et al., 2022",
        family=Family.GENERATIVE,
        needs={Need.IMAGES, Need.TRANSLATOR, Need.PIXELS},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The sources give the constraint for the translator only. The network's "
        "constraint has the same L1 form here, on the translated source. The translator is that "
        "of gcgan.",
    )

    class Options(GcGAN.Options):
        weight: float = option(1.0, search=(0.1, 10))

    options: Options

    def losses(self, batch: Batch) -> Losses:
        unrotated, rotated = self.forward_joint(
            batch.source.images, rotate_images(batch.source.images)
        )
        return {
            "task": self.kind.loss(unrotated, batch.labels),
            "geometry": self.options.weight
            * compute_rotation_loss(self.kind, unrotated, rotated, 1, 1),
        }
