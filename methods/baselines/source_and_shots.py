"""The few-shot baseline that pools the labeled samples of both domains."""

from dataclasses import replace

from torch import Tensor

from geoshift.methods import Card, Family, Method, Need, Stage
from geoshift.methods.baselines.source_only import SourceOnly
from geoshift.methods.pool import LabelledPool


class SourceAndShots(Method):
    """Train on the union of the source and the few labeled target samples."""

    card = Card(
        name="source-and-shots",
        paper="none",
        family=Family.BASELINE,
        needs={Need.SHOTS},
        settings={"few-shot"},
        shallow=True,
    )
    traits = replace(Method.traits, trains_network=False)

    @classmethod
    def stages(cls, options: Method.Options) -> list[Stage]:
        return [Stage(cls, options, share=0, translates=True), Stage(SourceOnly)]

    def translate(self, images: Tensor) -> Tensor:
        return images

    def training_pool(self, translated: LabelledPool) -> LabelledPool:
        assert self.context.shots
        return translated.concatenate(self.context.shots)
