"""Implements ColorMapGAN, whose generator is a color lookup table."""

from geoshift.methods import Card, Family, Fidelity, Method, Need, option
from geoshift.methods.blocks.translation import Translating
from geoshift.methods.blocks.translators import Design


class ColorMapGAN(Translating):
    """Learn a scale and a shift for each color adversarially, and fine-tune on the translations."""

    card = Card(
        name="colormapgan",
        paper="Tasar et al., 2020, IEEE TGRS 58: its abstract, Xu et al., 2022 and an open port",
        family=Family.GENERATIVE,
        needs={Need.IMAGES, Need.TRANSLATOR},
        fidelity=Fidelity.FROM_SUMMARY,
        departures="The paper's table has a row for each 24-bit color. Here each pixel uses the "
        "row of the nearest of 256 colors, which suits any bands and a short budget. The "
        "discriminator is that of cyclegan.",
    )

    class Options(Method.Options):
        warm_up: float = option(0.5, search=(0, 0.7), lt=1)

    @classmethod
    def design(cls, options: Options) -> Design:
        return Design(generator="colours")
