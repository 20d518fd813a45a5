"""Implements category-sensitive domain adaptation (CsDA)."""

from geoshift.methods import Card, Family, Fidelity, Need, Stage
from geoshift.methods.adversarial.clan import CLAN
from geoshift.methods.blocks.staging import extract_options
from geoshift.methods.generative.gcgan import GcGAN


class CsDA(GcGAN):
    """Translate the source with GcGAN, then co-train with a category-level adversarial loss."""

    card = Card(
        name="csda",
        paper="Fang et al., 2019, Remote Sensing 11: its abstract, and Xu et al., 2022",
        family=Family.ADVERSARIAL,
        needs={Need.IMAGES, Need.TRANSLATOR, Need.PIXELS, Need.PROBABILITIES},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The sources give no formula. Here gcgan's translator trains first and "
        "separately, and the co-training adversarial network is clan.",
    )

    class Options(GcGAN.Options, CLAN.Options):
        pass

    @classmethod
    def then(cls, options: Options, share: float) -> Stage:
        return Stage(CLAN, extract_options(options, CLAN), share)
