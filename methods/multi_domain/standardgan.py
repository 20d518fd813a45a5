"""StandardGAN: multi-source adaptation by style standardization."""

from dataclasses import replace
from typing import Any

from torch import Tensor

from geoshift.methods import Card, Family, Fidelity, Method, Need, Stage, option
from geoshift.methods.baselines.source_only import SourceOnly
from geoshift.methods.blocks.style_transfer import (
    StyleTransferNetwork,
    StyleTransferStage,
    apply_mean_style,
)
from geoshift.tasks.kinds.outputs import Prediction


class StandardGAN(SourceOnly):
    """Transfer every source and the target to their mean style, and train and predict in it."""

    card = Card(
        name="standardgan",
        paper="Tasar et al., 2020, arXiv 2004.06402: its abstract, and Xu et al., 2022",
        family=Family.MULTI_DOMAIN,
        needs={Need.IMAGES, Need.TRANSLATOR, Need.PROBABILITIES},
        settings={"multi-source"},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The autoencoder is the track's, with AdaIN at every level. A style encoder is "
        "one layer on the statistics of the first maps, and a translation takes its domain's "
        "moving average.",
    )
    traits = replace(SourceOnly.traits, reusable=False, exports_network=False)
    translator: StyleTransferNetwork

    class Options(Method.Options):
        cycle: float = option(10.0, search=(1, 30))
        identity: float = option(10.0, search=(1, 30))

    @classmethod
    def stages(cls, options: Any) -> list[Stage]:
        stage_options = StyleTransferStage.Options(encodes=True, **options.model_dump())
        return [Stage(StyleTransferStage, stage_options, translates=True), Stage(cls, options)]

    def predict(self, images: Tensor) -> Prediction:
        return super().predict(apply_mean_style(self.translator, images))

    def previews(self, source: Tensor, target: Tensor) -> dict[str, Tensor]:
        return {"target, translated": apply_mean_style(self.translator, target)}
