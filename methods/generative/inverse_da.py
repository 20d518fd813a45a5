"""Implements inverse domain adaptation, which translates the target at inference time."""

from typing import Any

from torch import Tensor

from geoshift.methods import Card, Family, Fidelity, Method, Need, Stage, option
from geoshift.methods.baselines.source_only import SourceOnly
from geoshift.methods.blocks.translators import Translator
from geoshift.methods.generative.semi2i import SemI2I
from geoshift.tasks.kinds.outputs import Prediction


class InverseDA(SemI2I):
    """Translate each target image to the source style, and predict with the source network."""

    card = Card(
        name="inverse-da",
        paper="Inverse domain adaptation, as Xu et al., 2022 describe it",
        family=Family.GENERATIVE,
        # Dehazing is excluded: the restored image would have the source's colors.
        needs={Need.IMAGES, Need.TRANSLATOR, Need.PROBABILITIES},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The survey states only that CycleGAN and AdaIN perform the translation. Here "
        "it is the translator of semi2i, which has both.",
    )
    translator: Translator

    class Options(Method.Options):
        cycle: float = option(20.0, search=(1, 30))
        identity: float = option(10.0, search=(1, 20))
        edges: float = option(25.0, search=(1, 50))

    @classmethod
    def stages(cls, options: Any) -> list[Stage]:
        return [
            Stage(SourceOnly),
            cls.build_translation_stage(options, False),
            Stage(cls, options, share=0),
        ]

    def predict(self, images: Tensor) -> Prediction:
        return super().predict(self.translator(images, to_source=True))

    def previews(self, source: Tensor, target: Tensor) -> dict[str, Tensor]:
        return {"target, translated": self.translator(target, to_source=True)}
