"""Implements BiFDANet, bidirectional domain adaptation for segmentation."""

from torch import Tensor

from geoshift.methods import Card, Family, Fidelity, Method, Need, Stage, option
from geoshift.methods.blocks.translation import Translating
from geoshift.methods.blocks.translators import Translator
from geoshift.tasks.kinds.outputs import Prediction


class BiFDANet(Translating):
    """Fuse a target network's prediction on an image with a source network's on its translation."""

    card = Card(
        name="bifdanet",
        paper="Cai et al., 2022, Remote Sensing 14: its abstract, and Xu et al., 2022",
        family=Family.GENERATIVE,
        # Two networks' proposals cannot be averaged.
        needs={Need.IMAGES, Need.TRANSLATOR, Need.PIXELS, Need.PROBABILITIES},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The sources give no formula or weight. The translator and its semantic loss "
        "are those of cycada, and the target network is initialized from the source network, "
        "which stays frozen.",
    )
    translator: Translator

    class Options(Method.Options):
        warm_up: float = option(0.5, search=(0.3, 0.7), gt=0, lt=1)
        cycle: float = option(10.0, search=(1, 20))
        identity: float = option(5.0, search=(0, 10))
        semantic: float = option(1.0, search=(0.1, 3), gt=0)
        fusion: float = option(0.5, search=(0, 1), le=1)  # the source network's weight

    options: Options

    @classmethod
    def stages(cls, options: Options) -> list[Stage]:
        return [*super().stages(options), Stage(cls, options, share=0)]

    def predict(self, images: Tensor) -> Prediction:
        translated = self.translator(images, to_source=True)
        source_values = self.kind.predict(self.translator.source_network(translated)).values
        return Prediction(super().predict(images).values.lerp(source_values, self.options.fusion))

    def previews(self, source: Tensor, target: Tensor) -> dict[str, Tensor]:
        return {"target, translated": self.translator(target, to_source=True)}
