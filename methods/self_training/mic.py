"""Implements masked image consistency (MIC)."""

from geoshift.methods import Batch, Card, Family, Need, option
from geoshift.methods.self_training.dacs import StudentBatch
from geoshift.methods.self_training.daformer import DAFormer


class MIC(DAFormer):
    """DAFormer, with a loss on the teacher's pseudo-labels for a mostly masked target image."""

    card = Card(
        name="mic",
        paper="Hoyer et al., 2023, CVPR, as in the authors' code",
        family=Family.SELF_TRAINING,
        needs={Need.IMAGES, Need.PIXELS, Need.PROBABILITIES},
        departures="The paper's variant on DAFormer, whose departures apply. Its variants for "
        "classification and detection build on other base methods; aldi masks its target in this "
        "way. The mask has 16 patches along a side, whatever the tile's size.",
        revision=2,
    )

    class Options(DAFormer.Options):
        masked: float = option(0.7, search=(0.3, 0.8), le=1)

    options: Options

    def build_student_batches(self, batch: Batch, target: StudentBatch) -> dict[str, StudentBatch]:
        masked = target._replace(images=self.augment_images(target.images, self.options.masked))
        return super().build_student_batches(batch, target) | {"masked": masked}
