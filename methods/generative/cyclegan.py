"""Implements training on source images that CycleGAN has translated."""

import torch

from geoshift.methods import Batch, Card, Family, Losses, Method, Need, Stage, option
from geoshift.methods.blocks.translation import (
    JointTranslationMethod,
    Translating,
    build_translator,
)
from geoshift.methods.blocks.translators import Design


class OnlineFineTuning(JointTranslationMethod):
    """A stage that fine-tunes the network on the current translations while the translator trains.

    The task loss does not backpropagate into the translator.
    """

    class Options(Design):
        pass

    def prepare(self) -> None:
        self.translator = build_translator(self, self.options)

    def losses(self, batch: Batch) -> Losses:
        with torch.no_grad():
            images = self.translator(batch.source.images)
        return {"task": self.kind.loss(self.network(images), batch.labels)}


class CycleGAN(Translating):
    """Learn an unpaired translation in both directions, then train on the translated source."""

    card = Card(
        name="cyclegan",
        paper="Zhu et al., 2017, ICCV",
        family=Family.GENERATIVE,
        needs={Need.IMAGES, Need.TRANSLATOR},
        departures="The track sets the networks' size and budget. Generators have skip "
        "connections and a residual output, and discriminators have spectral normalization. "
        "`warm_up` and `online` select the two fine-tuning procedures that Xu et al. (2022) "
        "describe; online, the translator has the network's steps and schedule.",
        revision=2,
    )

    class Options(Method.Options):
        cycle: float = option(10.0, search=(1, 20))
        # Disabled by default: it preserves color, which is often the domain shift.
        identity: float = option(0.0, search=(0, 5))
        warm_up: float = option(0.0, search=(0, 0.7), lt=1)
        online: int = option(0, search=(0, 1), le=1)  # fine-tune while the translator trains

    @classmethod
    def stages(cls, options: Options) -> list[Stage]:
        *warm_up_stages, _, last_stage = stages = super().stages(options)
        online_stage = Stage(OnlineFineTuning, cls.design(options), last_stage.share)
        return [*warm_up_stages, online_stage] if options.online else stages
