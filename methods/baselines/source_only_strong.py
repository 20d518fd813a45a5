"""A source-only baseline with the augmentation and weight averaging of self-training methods."""

from dataclasses import replace

from torch import Tensor

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, option
from geoshift.methods.blocks.augmentation import apply_strong_augmentation
from geoshift.methods.blocks.teachers import TeacherStudentMethod
from geoshift.tasks.kinds.outputs import Prediction


class SourceOnlyStrong(TeacherStudentMethod):
    """Train on the source with strong augmentation, and predict with an EMA of the weights."""

    card = Card(
        name="source-only-strong",
        paper="The burn-in of Kay et al., 2025, TMLR, as in the authors' code",
        family=Family.BASELINE,
        # Excludes restoration, where color jitter would change the correct output.
        needs={Need.IMAGES, Need.PROBABILITIES},
        settings={"closed", "generalization", "source-free", "test-time"},
        departures="Color jitter operates on z-scores, for any bands: it adds a tint and never "
        "converts to grayscale. The blur is weaker. Cutout masks one square, whereas the authors "
        "fill up to three rectangles with noise.",
    )
    traits = replace(TeacherStudentMethod.traits, uses_target=False)

    class Options(Method.Options):
        colour: float = option(0.4, search=(0, 0.8))
        cutout: float = option(0.35, search=(0, 0.5))
        horizon: float = option(0.1, search=(0.005, 0.3))

    options: Options

    def augment_images(self, images: Tensor) -> Tensor:
        """Apply color jitter, blur and cutout."""
        color, cutout = self.options.colour, self.options.cutout
        return apply_strong_augmentation(
            self.network, images, color=color, blur=True, cutout=cutout
        )

    def losses(self, batch: Batch) -> Losses:
        output = self.network(self.augment_images(batch.source.images))
        return {"task": self.kind.loss(output, batch.labels)}

    def after_step(self) -> None:
        super().after_step()
        if self.iteration + 1 == self.context.steps.stop:  # the next stage starts from the EMA
            self.network.load_state_dict(self.teacher.network.state_dict())

    def predict(self, images: Tensor) -> Prediction:
        return self.kind.predict(self.teacher(images))
